#include "recovery/board.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "common/stamp.h"
#include "common/whole_io.h"
#include "store/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct posting_header {
    char magic[8];
    uint64_t format;
    uint64_t length;
    uint64_t check; /* Of the bytes that follow. */
};

static const char magic[8] = "UVNOTICE";

struct board board_of(const char *state_dir, uint64_t run)
{
    struct board board;

    snprintf(board.path, sizeof board.path, BOARD_FOLDER, state_dir, run);
    return board;
}

static void posting_path(char path[PATH_MAX], const struct board *board, enum posting kind, int rank)
{
    /* Format 1 also had "replayed". That does not say which file was written to, so the bytes go again. */
    static const char *const names[] = {
        [POSTING_ROSTER] = BOARD_ROSTER, [POSTING_FINISHED] = BOARD_FINISHED,
        [POSTING_SUMMARY] = "summary",   [POSTING_DECISIONS] = "decisions",
        [POSTING_REPLAYS] = "replays",   [POSTING_GIVEN_UP] = "given-up",
        [POSTING_REMOVED] = "removed",   [POSTING_UNLOCKED] = "unlocked",
        [POSTING_SILENT] = "silent",     [POSTING_DRAFTS] = "drafts",
    };

    if (kind < POSTING_SUMMARY)
        snprintf(path, PATH_MAX, "%s/%s", board->path, names[kind]);
    else
        snprintf(path, PATH_MAX, "%s/%d.%s", board->path, rank, names[kind]);
}

int board_put(const struct board *board, enum posting kind, int rank, const void *bytes, size_t length)
{
    struct posting_header header = {
        .format = BOARD_FORMAT, .length = length, .check = checksum(bytes, length)};
    char path[PATH_MAX];
    char fresh[PATH_MAX + 32];

    memcpy(header.magic, magic, sizeof magic);
    posting_path(path, board, kind, rank);
    snprintf(fresh, sizeof fresh, "%s.%d", path, getpid());
    make_parents_of(path);
    int fd = direct_open(AT_FDCWD, fresh, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return fd;
    int error = write_fully(fd, &header, sizeof header, 0);
    if (!error)
        error = write_fully(fd, bytes, length, sizeof header);
    if (!error)
        error = direct_result(fsync(fd));
    close(fd);
    if (!error)
        error = direct_rename(AT_FDCWD, fresh, AT_FDCWD, path, 0);
    if (error)
        direct_unlink(AT_FDCWD, fresh, 0);
    return error;
}

int read_whole_file(int fd, char **bytes, size_t *length)
{
    struct stat status;
    int error = direct_fstat(fd, &status);

    if (error)
        return error;
    char *content = malloc((size_t)status.st_size + 1);
    int64_t got = content ? read_fully(fd, content, (uint64_t)status.st_size, 0) : -ENOMEM;
    if (got < 0) {
        free(content);
        return (int)got;
    }
    *bytes = content;
    *length = (size_t)got;
    return 0;
}

int board_check(const char *stored, size_t length)
{
    struct posting_header header;

    if (length < sizeof header)
        return -ERR_DAMAGED;
    memcpy(&header, stored, sizeof header);
    if (memcmp(header.magic, magic, sizeof magic) != 0)
        return -ERR_DAMAGED;
    if (header.format > BOARD_FORMAT)
        return -ERR_LATER_FORMAT;
    if (header.length != length - sizeof header ||
        header.check != checksum(stored + sizeof header, header.length))
        return -ERR_DAMAGED;
    return sizeof header;
}

static int get_with_format(const struct board *board, enum posting kind, int rank, char **bytes,
                           size_t *length, uint64_t *format)
{
    char path[PATH_MAX];
    char *stored = NULL;
    size_t stored_length = 0;

    posting_path(path, board, kind, rank);
    int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);
    if (fd < 0)
        return fd == -ENOTDIR ? -ENOENT : fd;
    int error = read_whole_file(fd, &stored, &stored_length);
    close(fd);
    int start = error ? error : board_check(stored, stored_length);
    if (start < 0 || !stored) {
        free(stored);
        return start < 0 ? start : -EIO;
    }
    memcpy(format, stored + offsetof(struct posting_header, format), sizeof *format);
    *length = stored_length - (size_t)start;
    *bytes = memmove(stored, stored + start, *length);
    return 0;
}

int board_get(const struct board *board, enum posting kind, int rank, char **bytes, size_t *length)
{
    return get_with_format(board, kind, rank, bytes, length, &(uint64_t){0});
}

int board_has(const struct board *board, enum posting kind, int rank)
{
    char path[PATH_MAX];

    posting_path(path, board, kind, rank);
    return access(path, F_OK) == 0 ? 1 : errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
}

int board_open_roster(const struct board *board)
{
    char path[PATH_MAX];

    posting_path(path, board, POSTING_ROSTER, 0);
    return direct_open(AT_FDCWD, path, O_RDWR, 0);
}

enum coherence board_renew(const struct board *board)
{
    char path[PATH_MAX];

    posting_path(path, board, POSTING_ROSTER, 0);
    return folder_renew(AT_FDCWD, path);
}

/* The rename takes all its postings down in one step. */
bool board_remove(const struct board *board)
{
    char over[PATH_MAX];

    snprintf(over, sizeof over, "%s" BOARD_OVER, board->path);
    remove_flat_folder(direct_rename(AT_FDCWD, board->path, AT_FDCWD, over, 0) == 0 ? over : board->path);
    return board_has(board, POSTING_ROSTER, 0) == 0;
}

int board_read_roster(const struct board *board, struct roster_entry **roster, size_t *count,
                      uint64_t *format)
{
    size_t length;
    int error = get_with_format(board, POSTING_ROSTER, 0, (char **)roster, &length, format);

    if (error)
        return error;
    *count = length / sizeof **roster;
    for (struct roster_entry *entry = *roster; entry < *roster + *count; entry++)
        entry->host[sizeof entry->host - 1] = entry->folder[sizeof entry->folder - 1] = '\0';
    return *count > 0 && *count <= MAX_SERVERS ? 0 : -ERR_DAMAGED;
}
