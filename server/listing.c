/* The list of cached files. Each file's name and state come from its home, and its bytes from its members. */
#include "server/home.h"
#include "server/member.h"

#include "workflow/states.h"

#include <stdio.h>

void listing_count_dirty(const struct server *server, uint64_t *bytes, uint64_t *files)
{
    *bytes = *files = 0;
    for (const struct member *member = server->holding; member; member = member->next)
        *bytes += member->dirty;
    for (const struct home_file *file = server->flushes.marked; file; file = file->marked_next)
        *files += !file->unlinked;
}

static enum workflow_state state_of(const struct home_file *file)
{
    if (file->writers > 0)
        return STATE_WRITING;
    if (file->opens)
        return STATE_READING;
    if (file->flush.running)
        return STATE_FLUSHING;
    if (!file->marked)
        return STATE_FLUSH_DONE;
    return file->was_read ? STATE_READ_DONE : STATE_WRITE_DONE;
}

static void put_entry(FILE *out, struct list_entry entry, const char *path, const char *error)
{
    static const char zeros[8];
    size_t texts = strlen(path) + 1 + strlen(error) + 1;

    entry.length = (uint32_t)(sizeof entry + round_up(texts, 8));
    fwrite_unlocked(&entry, sizeof entry, 1, out);
    fwrite_unlocked(path, strlen(path) + 1, 1, out);
    fwrite_unlocked(error, strlen(error) + 1, 1, out);
    fwrite_unlocked(zeros, 1, round_up(texts, 8) - texts, out);
}

/* A member's entry has no path. */
int on_entries(struct request *request, const struct entries_message *message)
{
    struct server *server = request->server;
    char *bytes = NULL;
    size_t length = 0;
    FILE *out = must_have(open_memstream(&bytes, &length));

    (void)message;
    settle(server);
    for (const struct home_file *file = server->homes; file; file = file->hh.next) {
        struct list_entry entry = {.file = file->id,
                                   .size = file->all_ours && file->marked ? 0 : file->disk.size};

        snprintf(entry.state, sizeof entry.state, "%s", state_name(state_of(file)));
        if (!file->unlinked && file->path)
            put_entry(out, entry, file->path, file->marked && file->flush.why ? file->flush.why : "");
    }
    for (const struct member *member = server->members; member; member = member->hh.next) {
        struct list_entry entry = {
            .file = member->id, .size = member->size, .dirty = member->marked ? member->dirty : 0};

        memcpy(entry.bytes, member->bytes, sizeof entry.bytes);
        put_entry(out, entry, "", "");
    }
    if (ferror(out) | fclose(out))
        fatal(-ENOMEM);
    reply_with(request, bytes, length);
    free(bytes);
    return 0;
}

static int by_file(const void *left, const void *right)
{
    const struct list_entry *a = *(struct list_entry *const *)left;
    const struct list_entry *b = *(struct list_entry *const *)right;

    if (a->file != b->file)
        return a->file > b->file ? 1 : -1;
    return (*list_entry_path(b) != '\0') - (*list_entry_path(a) != '\0');
}

static void add_member(struct list_entry *file, const struct list_entry *member)
{
    file->size = max_u64(file->size, member->size);
    file->dirty += member->dirty;
    for (int tier = 0; tier < TIER_COUNT; tier++)
        file->bytes[tier] += member->bytes[tier];
}

struct packet *listing_make(struct server *server)
{
    struct packet **replies = peer_call_all(server, TO_PEER(entries, 0));
    struct list_entry **entries = NULL;
    size_t count = 0;
    size_t length = 0;

    for (int rank = 0; rank < server->count; rank++) {
        for (size_t at = 0; at < replies[rank]->header.length; at += entries[count - 1]->length) {
            APPEND(entries, count, (struct list_entry *)(replies[rank]->body + at));
            length += *list_entry_path(entries[count - 1]) ? entries[count - 1]->length : 0;
        }
    }
    if (count > 0)
        qsort(entries, count, sizeof *entries, by_file); /* NOLINT(bugprone-sizeof-expression) */

    struct packet *listing = packet_make(MESSAGE_list, length);
    struct list_entry *file = NULL;
    for (size_t i = 0, at = 0; i < count; i++) {
        if (*list_entry_path(entries[i])) {
            file = memcpy(listing->body + at, entries[i], entries[i]->length);
            at += file->length;
        } else if (file && file->file == entries[i]->file) {
            add_member(file, entries[i]);
        }
    }
    free(entries);
    replies_free(server, replies);
    return listing;
}

int on_list(struct request *request, const struct list_message *message)
{
    (void)message;
    request->reply = listing_make(request->server);
    return 0;
}
