/* The settings in force: defaults, under the settings file, under the environment, under flags and hints. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These four are stored and sent: never renumber them. */
enum tier { TIER_DRAM, TIER_SSD, TIER_BB, TIER_PFS, TIER_COUNT };
enum flush_mode { FLUSH_ASYNC, FLUSH_SYNC, FLUSH_MANUAL, FLUSH_OFF };
enum consistency { CONSISTENCY_POSIX, CONSISTENCY_SYNC, CONSISTENCY_CLOSE };
enum scheduler_mode { SCHEDULER_AUTO, SCHEDULER_ON, SCHEDULER_OFF };

enum striping { STRIPING_AUTO, STRIPING_OFF };

enum setting_source { SOURCE_DEFAULT, SOURCE_FILE, SOURCE_ENVIRONMENT, SOURCE_FLAG, SOURCE_HINT };

typedef char setting_TEXT[1024];
typedef bool setting_BOOL;
typedef uint64_t setting_SIZE;
typedef uint64_t setting_COUNT;
typedef double setting_SECONDS;
typedef enum tier setting_TIER;
typedef enum flush_mode setting_FLUSH;
typedef enum consistency setting_CONSISTENCY;
typedef enum scheduler_mode setting_SCHEDULER;
typedef enum striping setting_STRIPING;

/* `univistor env` and `univistor run` set this variable to their own name. If both are in use, it says `run`.
 */
#define ENTRY_VARIABLE "UNIVISTOR_INTERNAL_ENTRY"

/* The preloaded library looks only here for whether to capture files, so `env` and `run` set it from the
 * setting. */
#define POSIX_VARIABLE "UNIVISTOR_POSIX"

/* `env` and `run` tell the preloaded libraries of the deferred folders here. Colons part the paths. Each is a
 * way to spell such a folder, and is followed by that folder's real path. */
#define DEFERRED_VARIABLE "UNIVISTOR_INTERNAL_DEFERRED"
#define MOST_DEFERRED 8

/* For the servers: on how many nodes they were launched, if that is known. */
#define NODES_VARIABLE "UNIVISTOR_INTERNAL_NODES"

/* Plain data: copy it to give one file its own hints. */
struct settings {
#define OPTION(name, kind, fallback, help) setting_##kind name;
#include "common/options.def"
#undef OPTION
    struct {
#define OPTION(name, kind, fallback, help) enum setting_source name;
#include "common/options.def"
#undef OPTION
    } source;
    double dram_fraction; /* Of the memory limit, if `dram_size` was given in percent; else 0. */
};

/* Reads the settings file and the environment. `instance`, `state_dir` and `dram_size` always come back with
 * a value. A bad value gives -EINVAL, explained by name. With `warn`, unknown UNIVISTOR_* variables draw a
 * warning; names that start with UNIVISTOR_TEST_ or UNIVISTOR_INTERNAL_ never do. */
int settings_load(struct settings *settings, bool warn);

/* Sets one option from text as people type it. -ENOENT for an unknown name, -EINVAL for a bad value; both
 * are explained. */
int settings_set(struct settings *settings, const char *name, const char *text, enum setting_source source);

/* Whether a file with these settings may begin as a draft, which is in one node's memory and has no inode. */
bool settings_allow_drafts(const struct settings *settings);

/* Whether an entry of the environment, NAME=VALUE, has a bearing on the settings. */
bool is_setting_variable(const char *entry);

const char *tier_name(enum tier tier);
const char *flush_mode_name(enum flush_mode mode);
const char *consistency_name(enum consistency consistency);

/* Whether `path`, which is absolute, matches one of the shell patterns in a list separated by commas or
 * colons. A pattern without a slash is held against the last part of the path. */
bool pattern_list_matches(const char *patterns, const char *path);

/* The same for the name of a host, with or without its domain. It also takes one of Slurm's ranges in a
 * pattern. */
bool pattern_list_matches_host(const char *patterns, const char *host);

/* The same for a path as a program gives it. Tries it made absolute, and then with its folder's links and
 * dots resolved. */
bool pattern_list_matches_file(const char *patterns, const char *path);
