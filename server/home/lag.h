/* The lag: how long ago the oldest data that is not on disk was closed or synced. No call waits. */
#pragma once

#include "server/home/private.h"

/* A close or a sync has left the file behind. */
void lag_note_behind(struct home_file *file);

/* The first notes that a flush, or a spare, takes the file as it is now. The second notes that what it took
 * is on disk. */
void lag_note_snapshot(struct home_file *file);
void lag_note_arrival(struct home_file *file);

/* The file is not behind any more: it has arrived, or nobody wants it. */
void lag_forget(struct home_file *file);

/* Data that the disk has lacked since that time has arrived. */
void lag_note_peak(struct homes *homes, double since);

/* A closed version is retired before it has arrived, and no round wants it. */
void lag_note_skip(struct home_file *file);

/* A version is closed. It is late if an earlier checkpoint is still on its way. */
void lag_note_close(struct home_file *file);

void lag_note_cut(struct home_rounds *rounds);
void lag_note_round_end(struct home_rounds *rounds, bool has_landed);

/* Fills in the lags, and asks for the flush of what is older than `hurry_from`. */
void lag_survey(struct home_rounds *rounds, double hurry_from, struct survey *survey);

struct lag_totals lag_totals_of(const struct homes *homes);
