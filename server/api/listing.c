#include "server/api/listing.h"

#include "common/fatal.h"
#include "server/deferred/deferral.h"
#include "server/home/homes.h"
#include "server/member/drain.h"
#include "server/member/member.h"
#include "server/runtime/calls.h"

#include <stdio.h>

static void put_entry(void *out, struct list_entry entry, const char *path, const char *error)
{
    static const char zeros[8];
    size_t texts = strlen(path) + 1 + strlen(error) + 1;

    entry.length = (uint32_t)(sizeof entry + round_up(texts, 8));
    fwrite_unlocked(&entry, sizeof entry, 1, out);
    fwrite_unlocked(path, strlen(path) + 1, 1, out);
    fwrite_unlocked(error, strlen(error) + 1, 1, out);
    fwrite_unlocked(zeros, 1, round_up(texts, 8) - texts, out);
}

static void put_home_entry(void *out, const struct home_facts *file)
{
    struct list_entry entry = {.file = file->id, .size = file->disk_size};

    snprintf(entry.state, sizeof entry.state, "%s", state_name(file->state));
    put_entry(out, entry, file->path, file->failure ? file->failure : "");
}

/* A member's entry has no path. */
int on_entries(struct request *request, const struct entries_message *message)
{
    struct server *server = request->server;
    char *bytes = NULL;
    size_t length = 0;
    FILE *out = must_have(open_memstream(&bytes, &length));

    (void)message;
    drain(server);
    homes_each(server, put_home_entry, out);
    deferral_each(server, put_entry, out);
    for (const struct member *member = NULL; (member = member_next(server, member));) {
        const struct member_facts facts = member_facts(member);
        struct list_entry entry = {
            .file = facts.id, .size = facts.size, .dirty = facts.dirty, .overflow = facts.overflow};

        memcpy(entry.bytes, facts.bytes, sizeof entry.bytes);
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
    file->overflow += member->overflow;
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
