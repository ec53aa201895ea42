/* Requests about files that need not be open, and about the whole instance. */
#include "client/fresh.h"
#include "client/listing.h"
#include "client/staging.h"
#include "client/state.h"

#include "common/direct_calls.h"
#include "common/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define QUIET_WAIT_SECONDS 2
#define ROLL_CALL_SECONDS 20

int client_make_read_only(int fd)
{
    struct disk_state disk;
    char path[PATH_MAX];
    int error = file_describe(fd, NULL, &disk);

    file_link_path(fd, path);
    if (!error && chmod(path, disk.mode & ALLPERMS & ~(mode_t)(S_IWUSR | S_IWGRP | S_IWOTH)) != 0)
        error = -errno;
    if (!error)
        return 0;
    file_current_path(fd, path);
    return explain(error, "cannot make %s read-only: %s", path, error_text(error));
}

int client_act(struct client *client, int fd, enum file_action action, uint64_t argument,
               struct cached_file *state)
{
    struct act_message message = {.argument = argument, .action = action};
    struct act_reply reply = {0};
    int error = file_examine(fd, &message.facts);

    if (!error && S_ISREG(message.facts.disk.mode)) {
        error = link_call_about(&client->link, (struct call){MESSAGE_act, &message, NULL, 0, NULL}, fd, false,
                                ANSWER(reply));
        if (!error && action == FILE_LAMINATE)
            error = client_make_read_only(fd);
        if (!error && !(action == FILE_QUERY && reply.marked))
            error = client_catch_up(client, fd, NULL, false);
        /* A flush may have ended since the first look at the disk. */
        if (!error && action == FILE_QUERY && !reply.marked) {
            error = file_describe(fd, NULL, &message.facts.disk);
            reply.size = message.facts.disk.size;
        }
    }
    if (!error && state)
        *state = (struct cached_file){.known = reply.known,
                                      .marked = reply.marked,
                                      .is_version = reply.is_version,
                                      .has_time = reply.has_time,
                                      .size = reply.size,
                                      .mtime_ns = reply.mtime_ns};
    return error;
}

void client_note_bypassed(struct client *client, const char *path, uint64_t size, const char *call)
{
    char tail[2 * PATH_MAX];
    struct call note = CALL(bypassed, size);

    note.tail = tail;
    note.tail_length = (size_t)snprintf(tail, sizeof tail, "%s%c%s", path, '\0', call);
    link_call(&client->link, note, NULL);
}

void client_end_normally(struct client *client, enum file_kind kind)
{
    link_call(&client->link, CALL(depart, .closes = 1U << kind), NULL);
}

void client_end_in_failure(struct client *client)
{
    link_call(&client->link, CALL(depart, .closes = 0), NULL);
}

void client_await_own_files(struct client *client, bool is_failing)
{
    if (!client->settings.wait_at_exit || !(client->has_written || is_failing))
        return;
    int error = link_call(&client->link, CALL(depart, .patience = QUIET_WAIT_SECONDS, .waits = true), NULL);
    if (error == -ERR_WOULD_WAIT) {
        log_warning("%s waits until its files are on disk. UNIVISTOR_WAIT_AT_EXIT=off lets it end sooner.",
                    program_invocation_short_name);
        error = link_call(&client->link, CALL(depart, .patience = INFINITY, .waits = true), NULL);
    }
    if (error)
        log_warning(
            "%s\n           %s ends before all its files are on disk. `univistor wait` tells when they are.",
            explanation(error), program_invocation_short_name);
}

int client_flush_all(struct client *client, bool start)
{
    return link_call(&client->link, CALL(flush_all, start), NULL);
}

int client_stop(struct client *client, bool discard, bool leave)
{
    return link_call(&client->link, CALL(stop, .discard = discard, .leave = leave), NULL);
}

static int limit_waits(int socket)
{
    if (socket >= 0)
        setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = ROLL_CALL_SECONDS},
                   sizeof(struct timeval));
    return socket;
}

/* The wait for the reply is limited, since the server that is asked may be silent itself. */
int client_call_roll(const char *folder)
{
    static const struct keeper keeper = {calloc, free, limit_waits, close};
    struct link link;
    uint64_t silent = 0;
    int error =
        link_open(&link, &keeper, folder, &(struct hello_message){.role = ROLE_TOOL}, &(struct settings){0});

    if (error)
        return error;
    error = link_call(&link, CALL(roll_call, 0), ANSWER(silent));
    link_close(&link);
    return error ? error : (int)silent;
}

void client_await_end(struct client *client)
{
    link_await_end(&client->link);
}

int client_status(struct client *client, bool files, char **json)
{
    struct answer answer = {.wants_tail = true};
    int error = link_call(&client->link, CALL(status, files), &answer);

    if (error == 0)
        *json = answer.tail;
    return error;
}

int client_stage_on(struct client *client, int server, const char *list, size_t length)
{
    struct call call = CALL(stage, (uint32_t)server);

    call.tail = list;
    call.tail_length = length;
    return link_call(&client->link, call, NULL);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct listed_file *)left)->path, ((const struct listed_file *)right)->path);
}

int client_list(struct client *client, struct listing *listing)
{
    struct answer answer = {.wants_tail = true};
    int error = link_call(&client->link, CALL(list, 0), &answer);

    if (error)
        return error;
    *listing = (struct listing){.storage = answer.tail};
    listing->files = calloc(answer.tail_length / sizeof(struct list_entry) + 1, sizeof *listing->files);
    if (!listing->files) {
        listing_free(listing);
        return -ENOMEM;
    }
    for (size_t at = 0; at < answer.tail_length;) {
        const struct list_entry *entry = (const void *)(listing->storage + at);
        struct listed_file *file = &listing->files[listing->count++];

        *file = (struct listed_file){list_entry_path(entry), entry->state, entry->size, entry->dirty, {0}};
        memcpy(file->bytes, entry->bytes, sizeof file->bytes);
        at += entry->length;
    }
    qsort(listing->files, listing->count, sizeof *listing->files, by_path);
    return 0;
}

void listing_free(struct listing *listing)
{
    free(listing->files);
    free(listing->storage);
    *listing = (struct listing){0};
}
