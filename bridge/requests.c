#include "bridge/requests.h"

#include "client/fresh.h"
#include "client/proxy.h"
#include "common/direct_calls.h"
#include "common/fatal.h"

#include <limits.h>
#include <stdlib.h>

/* Returns a descriptor if the path leads to the file with that key. Otherwise it returns -ESTALE if the file
 * system is the right one, since one of the two nodes may only have a stale view, and -EXDEV if it is not. */
static int look_for(struct client *client, const struct looking *looking, const struct file_key *key)
{
    char folder[PATH_MAX];
    struct file_key found = {0};
    const int fd = direct_open(AT_FDCWD, looking->path, O_PATH, 0);

    if (fd >= 0 && file_describe(fd, &found, NULL) == 0 && file_key_equal(&found, key) &&
        client_catch_up(client, fd, NULL, false) == 0)
        return fd;
    path_folder(looking->path, folder);
    const int near = fd >= 0 ? fd : direct_open(AT_FDCWD, folder, O_PATH, 0);
    if (near < 0)
        return near == -EMFILE || near == -ENFILE ? near : -EXDEV;
    file_describe(near, &found, NULL);
    close(near);
    return found.system == key->system ? -ESTALE : -EXDEV;
}

/* Returns a descriptor of the file that the guest has open. */
static int find_file(struct client *client, const char *path, const struct file_key *key)
{
    struct looking looking = {.folder = AT_FDCWD, .path = path};
    char host[HOST_NAME_MAX + 1] = "";
    int fd = look_for(client, &looking, key);
    const int held = fd < 0 ? guests_find_open_file(key) : -1; /* It may have been deleted or renamed. */

    if (held >= 0)
        return held;
    while (fd == -ESTALE && look_again(&looking))
        fd = look_for(client, &looking, key);
    if (fd != -ESTALE && fd != -EXDEV)
        return fd;
    gethostname(host, sizeof host);
    return explain(fd,
                   "%s names another file, or none, on %s, where the cache's bridge runs. Put it on a file "
                   "system that both nodes mount at the same path",
                   path, host);
}

static void reply_about(const struct client_file *file, uint64_t value, struct response *response)
{
    response->fields.reply = (struct remote_reply){value, file ? proxy_flags(file) : 0};
    response->size = sizeof response->fields.reply;
}

static int pass_on(struct client *client, struct call call, const int *fd, struct response *response)
{
    struct answer answer = {.wants_tail = true};
    const int error = fd ? link_call_about(proxy_link(client), call, *fd, true, &answer)
                         : link_call(proxy_link(client), call, &answer);

    response->tail = response->owned = answer.tail;
    response->tail_length = answer.tail_length;
    return error;
}

static int lead(struct client *client, const struct remote_request *request, int fd,
                struct client_file **file)
{
    const struct remote_open_message *message = request->fields;
    const struct open_terms *terms = &message->terms;
    struct settings settings = {.flush = terms->flush,
                                .consistency = terms->consistency,
                                .tier = message->tier,
                                .laminate = terms->laminate,
                                .copies = terms->wants_copy ? 2 : 1};

    settings.source.flush = settings.source.consistency = settings.source.tier = SOURCE_HINT;
    settings.source.laminate = settings.source.copies = SOURCE_HINT;
    /* This node cannot tell whether the guest's node uses the disk's copy, so a demoted file stays
     * demoted. */
    return client_open(
        client,
        &(struct open_request){.path = request->path,
                               .flags = terms->flags,
                               .settings = &settings,
                               .stripes = terms->stripes,
                               .servers = message->server_count > 0 ? (const uint16_t *)request->tail : NULL,
                               .server_count = message->server_count,
                               .kind = terms->kind,
                               .stays_demoted = true,
                               .found = &fd,
                               .coupled = terms->coupled},
        file);
}

static int open_file(struct guest *guest, const struct remote_request *request, int fd,
                     struct response *response)
{
    struct client *client = guest_client(guest);
    struct client_file *file;
    const int error = request->type == MESSAGE_remote_open
                          ? lead(client, request, fd, &file)
                          : client_join(client, request->path, request->tail, request->tail_length, &file);

    if (error)
        return error;
    const void *ticket = client_ticket(file, &response->tail_length);
    response->tail = response->owned = must_copy(ticket, response->tail_length);
    reply_about(file, 0, response);
    response->fields.reply.value = guest_add_file(guest, file, request->fields);
    return 0;
}

static int ask_about(struct client *client, const struct remote_request *request, int fd,
                     struct response *response)
{
    const enum message_type type = ((const struct remote_about_message *)request->fields)->type;
    const size_t size = wire_fields_size(type);
    int error = type == MESSAGE_doomed ? client_catch_up(client, fd, NULL, true) : 0;

    error = error ? error : file_examine(fd, (struct file_facts *)request->tail);
    return error ? error
                 : pass_on(client,
                           (struct call){type, request->tail, request->tail + size,
                                         request->tail_length - size, NULL},
                           &fd, response);
}

/* Carries out a request that names a path. The file's key is the first field of each such message. */
static int act_on_path(struct guest *guest, const struct remote_request *request, struct response *response)
{
    const int fd = find_file(guest_client(guest), request->path, request->fields);
    int error;

    if (fd < 0)
        return fd;
    if (request->type == MESSAGE_remote_about) {
        error = ask_about(guest_client(guest), request, fd, response);
    } else if (request->type == MESSAGE_remote_look) {
        error = file_describe(fd, NULL, &response->fields.disk);
        response->size = sizeof response->fields.disk;
    } else {
        error = open_file(guest, request, fd, response);
    }
    close(fd);
    return error;
}

/* Once the guest hears that the file is demoted it uses the disk itself, and has to find these bytes there.
 */
static int write_pieces(struct client_file *file, struct remote_request *request, uint64_t *offset)
{
    const bool is_append = ((const struct remote_write_message *)request->fields)->is_append;
    const int error = is_append ? client_append(file, request->pieces, request->count)
                                : client_write(file, request->pieces, request->count);

    *offset = request->count > 0 ? request->pieces->offset : 0;
    return error || is_append || !client_is_demoted(file) ? error : client_sync(file, 0);
}

static int call_file(struct client_file *file, const struct remote_file_message *message, uint64_t *value)
{
    return message->call == REMOTE_SIZE      ? client_size(file, value)
           : message->call == REMOTE_PUBLISH ? client_publish(file, value)
           : message->call == REMOTE_SYNC    ? client_sync(file, message->clock)
                                             : client_close(file);
}

/* Carries out a request about an open file. The file's number is the first field of each such message. */
static int act_on_file(struct guest *guest, struct remote_request *request, struct response *response)
{
    const uint64_t number = *(const uint64_t *)request->fields;
    const bool closes = request->type == MESSAGE_remote_file &&
                        ((const struct remote_file_message *)request->fields)->call == REMOTE_CLOSE;
    struct client_file *file = guest_get_file(guest, number, closes);
    uint64_t value = 0;
    int error;

    if (!file)
        return explain(-EBADF, "the file is not open at the cache's bridge, or another thread is using it");
    if (request->type == MESSAGE_remote_write) {
        error = write_pieces(file, request, &value);
    } else if (request->type == MESSAGE_remote_read) {
        error = client_read(file, request->pieces, request->count, &value);
        response->tail = request->count > 0 ? request->pieces->memory : NULL;
        response->tail_length = value;
    } else {
        error = call_file(file, request->fields, &value);
        response->tail = response->owned = proxy_take_words(guest_client(guest));
        response->tail_length = response->tail ? strlen(response->tail) : 0;
    }
    reply_about(closes ? NULL : file, value, response);
    if (!closes)
        guest_put_file(guest, number);
    return error;
}

int request_carry_out(struct guest *guest, struct remote_request *request, bool wants_reply,
                      struct response *response)
{
    struct client *client = guest_client(guest);
    const struct call call = {request->type, request->fields, request->tail, request->tail_length, NULL};

    if (request->path)
        return act_on_path(guest, request, response);
    switch (request->type) {
    case MESSAGE_remote_settings:
        proxy_adopt_settings(client, request->fields);
        return 0;
    case MESSAGE_remote_write:
    case MESSAGE_remote_read:
    case MESSAGE_remote_file:
        return act_on_file(guest, request, response);
    default:
        return wants_reply ? pass_on(client, call, NULL, response) : link_post(proxy_link(client), call);
    }
}
