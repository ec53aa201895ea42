#include "bridge/guest.h"

#include "client/proxy.h"
#include "common/direct_calls.h"
#include "common/fatal.h"

struct guest_file {
    uint64_t number;
    struct client_file *file;
    struct file_key key;
    unsigned users;
    UT_hash_handle hh;
};

struct guest {
    uint64_t session;
    struct client *client;
    unsigned connections;
    unsigned stranded;
    uint64_t last_number;
    struct guest_file *files;
    UT_hash_handle hh;
};

/* This lock protects the table of guests, and all fields of guests and their files that change. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct guest *guests;

static int rejoin(uint64_t session, struct guest **result)
{
    struct guest *guest;

    pthread_mutex_lock(&lock);
    HASH_FIND(hh, guests, &session, sizeof session, guest);
    if (guest)
        guest->connections++;
    pthread_mutex_unlock(&lock);
    *result = guest;
    return guest ? 0 : explain(-EIO, "the connection to the cache's bridge has broken");
}

int guest_enter(const struct settings *settings, const struct hello_message *hello, struct guest **result)
{
    const struct client_identity identity = {hello->role,      hello->job, hello->rank,      hello->node_rank,
                                             hello->node_size, NULL,       hello->origin | 1};
    struct client *client;

    if (hello->session)
        return rejoin(hello->session, result);
    const int error = client_connect(settings, &identity, 0, &client);
    if (error)
        return error;
    struct guest *guest = *result = NEW(struct guest);
    *guest =
        (struct guest){.session = proxy_link(client)->server.session, .client = client, .connections = 1};
    pthread_mutex_lock(&lock);
    HASH_ADD(hh, guests, session, sizeof guest->session, guest);
    pthread_mutex_unlock(&lock);
    return 0;
}

static void cut_if_gone(const struct guest *guest)
{
    if (guest->connections > 0 && guest->stranded == guest->connections)
        link_cut(proxy_link(guest->client));
}

void guest_leave(struct guest *guest)
{
    pthread_mutex_lock(&lock);
    const bool is_last = --guest->connections == 0;
    if (is_last)
        HASH_DEL(guests, guest);
    cut_if_gone(guest);
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    struct guest_file *file = guest->files;
    HASH_CLEAR(hh, guest->files);
    for (struct guest_file *next; file; file = next) {
        next = file->hh.next;
        proxy_forget(file->file);
        free(file);
    }
    client_disconnect(guest->client);
    free(guest);
}

void guest_strand(struct guest *guest)
{
    pthread_mutex_lock(&lock);
    guest->stranded++;
    cut_if_gone(guest);
    pthread_mutex_unlock(&lock);
}

void guest_unstrand(struct guest *guest)
{
    pthread_mutex_lock(&lock);
    guest->stranded--;
    pthread_mutex_unlock(&lock);
}

struct client *guest_client(const struct guest *guest)
{
    return guest->client;
}

uint64_t guest_add_file(struct guest *guest, struct client_file *file, const struct file_key *key)
{
    struct guest_file *entry = NEW(struct guest_file);

    pthread_mutex_lock(&lock);
    const uint64_t number = ++guest->last_number;
    *entry = (struct guest_file){.number = number, .file = file, .key = *key};
    HASH_ADD(hh, guest->files, number, sizeof entry->number, entry);
    pthread_mutex_unlock(&lock);
    return number;
}

int guests_find_open_file(const struct file_key *key)
{
    int fd = -ENOENT;

    pthread_mutex_lock(&lock);
    for (const struct guest *guest = guests; fd < 0 && guest; guest = guest->hh.next) {
        for (const struct guest_file *entry = guest->files; fd < 0 && entry; entry = entry->hh.next) {
            if (file_key_equal(&entry->key, key))
                fd = direct_result(fcntl(client_descriptor(entry->file), F_DUPFD_CLOEXEC, 0));
        }
    }
    pthread_mutex_unlock(&lock);
    return fd;
}

struct client_file *guest_get_file(struct guest *guest, uint64_t number, bool is_taken)
{
    struct guest_file *entry;

    pthread_mutex_lock(&lock);
    HASH_FIND(hh, guest->files, &number, sizeof number, entry);
    struct client_file *file = entry && (!is_taken || entry->users == 0) ? entry->file : NULL;
    if (file && is_taken) {
        HASH_DEL(guest->files, entry);
        free(entry);
    } else if (file) {
        entry->users++;
    }
    pthread_mutex_unlock(&lock);
    return file;
}

void guest_put_file(struct guest *guest, uint64_t number)
{
    struct guest_file *entry;

    pthread_mutex_lock(&lock);
    HASH_FIND(hh, guest->files, &number, sizeof number, entry);
    INVARIANT(entry);
    entry->users--;
    pthread_mutex_unlock(&lock);
}
