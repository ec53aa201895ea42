#include "client/fresh.h"

#include "client/remote.h"
#include "client/state.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/whole_io.h"

#include <string.h>
#include <sys/stat.h>

#define PAUSE_SECONDS 0.02
#define SHORT_READ_SECONDS 10

uint64_t name_of(int fd)
{
    char path[PATH_MAX];

    return file_current_path(fd, path) == 0 ? hash_name(path) : 0;
}

int client_catch_up(struct client *client, int fd, const struct looking *looking, bool always)
{
    struct catch_up_message message = {.always = always};

    if ((!always && client_is_alone(client)) || traits_of(fd).coherence == COHERENT)
        return 0;
    if (link_is_remote(&client->link))
        return remote_catch_up(client, fd, looking);
    const int error = file_examine(fd, &message.facts);
    if (error || !S_ISREG(message.facts.disk.mode))
        return error == -ENOENT ? -ESTALE : error;
    char path[PATH_MAX];
    const size_t length = looking && !looking->is_last && file_current_path(fd, path) == 0 ? strlen(path) : 0;
    return link_call_about(&client->link, (struct call){MESSAGE_catch_up, &message, path, length, NULL}, fd,
                           always, NULL);
}

int client_renew_view(struct client_file *file)
{
    const bool is_stale = file->slot && atomic_load(&file->slot->flags) & SLOT_STALE;

    if (!is_stale && !file->is_unrenewed)
        return 0;
    const int error = client_catch_up(file->client, file->fd, NULL, file->is_unrenewed);
    if (!error)
        file->is_unrenewed = false;
    return error;
}

/* A short read may also come from a truncation that the slot does not show yet. */
int64_t client_read_disk(struct client_file *file, char *into, uint64_t length, uint64_t offset)
{
    for (double deadline = 0;; sleep_seconds(PAUSE_SECONDS)) {
        const uint64_t known = atomic_load(&file->slot->disk_size);
        const uint64_t limit = atomic_load(&file->slot->disk_limit);
        const uint64_t wanted = offset < limit ? min_u64(length, limit - offset) : 0;
        const int error = wanted > 0 ? client_renew_view(file) : 0;
        const int64_t got = error ? error : read_fully(file->fd, into, wanted, offset);

        if (got < 0 || (uint64_t)got == wanted || offset + (uint64_t)got >= known)
            return got;
        if (deadline == 0)
            deadline = seconds_now() + SHORT_READ_SECONDS;
        if (seconds_now() > deadline)
            return -ERR_CHANGED;
        file->is_unrenewed = true;
    }
}

/* GlusterFS renews what it remembers of a folder at each look into it. So the last try comes after a silence.
 */
bool look_again(struct looking *looking)
{
    if (looking->is_last)
        return false;
    if (looking->deadline == 0)
        looking->deadline = seconds_now() + TIMED_SECONDS / 2;
    const bool is_timed = folder_renew(looking->folder, looking->path) == TIMED;
    looking->is_last = !is_timed || seconds_now() > looking->deadline;
    if (is_timed)
        sleep_seconds(looking->is_last ? TIMED_SECONDS : PAUSE_SECONDS);
    return true;
}
