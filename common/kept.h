/* Versions of files that a program has retired, and that stay on disk until a newer checkpoint has landed.
 * One is kept under a hidden name, or in place: its own file still has it, under a mark that says so.
 *
 * STATE_DIR/kept-2/RUN/ has the notes that lead recovery to them. They are symbolic links, because a file
 * system orders those before a deletion without an fsync. See docs/formats.md. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define KEPT_FORMAT 2

/* The names of the notes: a number in hexadecimal, a dot, and one of these. */
#define NOTE_PATH "was"      /* By id: the path that the version had. */
#define NOTE_HIDDEN "file"   /* By id: its hidden name. Absent if it is kept in place. */
#define NOTE_TERMS "for"     /* By id. Absent in format 1, where every kept file counts. */
#define NOTE_LANDED "landed" /* By file system: the last round that has landed. Absent means 0. */
#define NOTE_SAVED "saved"   /* By file: the hidden name of recovery's copy of what was kept in place. */

#define KEPT_UNFINISHED ".partial" /* Ends a hidden name while its file is being written. */

struct kept_place {
    const char *state_dir;
    uint64_t run;
    int format;
};

/* Which checkpoints a version is part of: those of the rounds from `first` to `last` on its file system. */
struct kept_terms {
    uint64_t system;
    uint64_t first;
    uint64_t last;
    uint64_t file; /* Its id in the run, or 0. */
    int64_t mtime_ns;
};

/* Whether no checkpoint can need that version any more: a later round than its last has landed, or its first
 * round has ended without landing. `landed` and `ended` are the last rounds that have done so. */
static inline bool kept_is_needless(const struct kept_terms *terms, uint64_t landed, uint64_t ended)
{
    return terms->last < landed || (terms->first > landed && terms->first <= ended);
}

/* A search for the folders that could take a hidden name of the file at `path`. */
struct kept_search {
    struct kept_place place;
    uint64_t id; /* Unique in the run. */
    const char *path;
    uint64_t device;
    bool state_is_near; /* The state folder is on that device, and comes first. */
};

/* The device of a folder that we can write to, or else UINT64_MAX. */
uint64_t kept_device_of(const char *folder);

/* Whether the file lies in a folder such as /tmp, in which anybody may make files. */
bool kept_is_temporary(const char *path);

/* Gives the `nth` hidden name, counted from 0, or false if there are no more. This call and the four after it
 * touch only the file's own file system, and the calls about notes only the state folder's. */
bool kept_choose(const struct kept_search *search, unsigned nth, char hidden[PATH_MAX]);

/* Gives the open file its hidden name. */
int kept_link(int fd, const char *hidden);

/* Makes, or opens, the unfinished file of a hidden name. Returns a descriptor that is open for reading, which
 * leaves a Lustre layout to be chosen. */
int kept_open_unfinished(const char *hidden, bool creates, uint32_t permissions);
int kept_finish(const char *hidden);

/* Removes a hidden name, finished or not. Freeing a large file can take a while. */
void kept_unlink(const char *hidden);

/* Notes, or notes anew, a version that is about to be kept. `hidden` is NULL for one that is kept in place.
 */
int kept_note(struct kept_place place, uint64_t id, const char *path, const char *hidden,
              const struct kept_terms *terms);
int kept_note_landed(struct kept_place place, uint64_t system, uint64_t round);
void kept_remove_notes(struct kept_place place, uint64_t id);

/* These work on single notes. The folder of the notes is removed with its last one. */
int kept_notes_folder(struct kept_place place, char folder[PATH_MAX]);
int kept_write_note(struct kept_place place, uint64_t number, const char *kind, const char *text);
bool kept_read_note(struct kept_place place, uint64_t number, const char *kind, char text[PATH_MAX]);
void kept_remove_note(struct kept_place place, uint64_t number, const char *kind);

/* False if the text is not that of a NOTE_TERMS. */
bool kept_parse_terms(const char *text, struct kept_terms *terms);
