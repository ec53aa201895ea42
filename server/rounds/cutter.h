/* Sees to it that the disk always has a whole checkpoint. A file system's checkpoints reach it in rounds, one
 * at a time. A round begins with a cut, which notes every closed file as it is at one moment; it has landed
 * when all those versions are whole on disk. One server, the file system's cutter, chooses the moments and
 * conducts the rounds. server/home/rounds.h has what each home does. A file system is named by the `system`
 * of its files' keys. */
#pragma once

#include "protocol/survey.h"
#include "server/runtime/request.h"

/* Tells the cutter that something has happened. Does not wait. */
void cutter_stir(struct server *server, uint64_t system, enum stir stir);

/* A version that was closed `age` ago, since the last cut, is about to be retired. Waits while the cutter
 * takes a cut, if the program has not rested for too long. */
void cutter_warn(struct server *server, uint64_t system, double age);

/* Waits for a survey that is at most `staleness` old. The homes first ask for the flush of data that is older
 * than `hurry_from`. */
struct survey cutter_survey(struct server *server, uint64_t system, double staleness, double hurry_from);

HANDLER(stir);
HANDLER(retiring);
HANDLER(ask_survey);

/* Once all servers are frozen: takes a last cut if it is told to, and waits until this server's cutters have
 * nothing more to do. */
HANDLER(end_rounds);
