#include "server/space/catalog_copies.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/whole_io.h"
#include "server/member/catalog_writer.h"
#include "server/runtime/roles.h"
#include "store/names.h"

struct catalog_copy {
    int borrower;
    struct catalog catalog; /* Its descriptor is -1 while there is no copy. */
    struct catalog_copy *next;
};

static struct catalog_copy *copy_of(struct server *server, int borrower)
{
    struct catalog_copy *copy;

    LL_SEARCH_SCALAR(server->catalog_copies, copy, borrower, borrower);
    if (!copy) {
        copy = must_copy(&(struct catalog_copy){.borrower = borrower, .catalog.fd = -1}, sizeof *copy);
        LL_PREPEND(server->catalog_copies, copy);
    }
    return copy;
}

static int remove_copy(const struct server *server, const struct catalog_copy *copy)
{
    char path[PATH_MAX];

    catalog_copy_path(path, server->folder, server->run, server->rank, copy->borrower);
    const int error = direct_unlink(AT_FDCWD, path, 0);
    return error == -ENOENT ? 0 : error;
}

void catalog_copies_remove(struct server *server)
{
    for (const struct catalog_copy *copy = server->catalog_copies; copy; copy = copy->next)
        remove_copy(server, copy);
}

static int give_up(const struct server *server, struct catalog_copy *copy, int error)
{
    must(remove_copy(server, copy));
    if (copy->catalog.fd >= 0)
        close(copy->catalog.fd);
    copy->catalog.fd = -1;
    log_warning("cannot keep the copy of %s's catalog in %s on %s: %s. Its files have one copy until they "
                "are flushed.",
                role_of(server, copy->borrower)->host, server->folder, server->host, error_text(error));
    return error;
}

static int fill(void *arg, struct catalog *fresh)
{
    const struct request *request = arg;

    fresh->length = request->tail_length;
    return request->tail_length == 0 ? -EIO : write_fully(fresh->fd, request->tail, request->tail_length, 0);
}

int on_copy_catalog(struct request *request, const struct copy_catalog_message *message)
{
    struct server *server = request->server;
    struct catalog_copy *copy = copy_of(server, request->peer);
    char path[PATH_MAX];
    int error = catalog_note_borrower(server, request->peer);

    (void)message;
    catalog_copy_path(path, server->folder, server->run, server->rank, request->peer);
    error = error ? error : catalog_rewrite(&copy->catalog, path, fill, request);
    return error ? give_up(server, copy, error) : 0;
}

int on_copy_entry(struct request *request, const struct copy_entry_message *message)
{
    struct catalog_copy *copy = copy_of(request->server, request->peer);
    const int error =
        copy->catalog.fd < 0 ? 0 : catalog_append(&copy->catalog, &message->entry, request->tail);

    return error ? give_up(request->server, copy, error) : 0;
}

int on_copy_check(struct request *request, const struct copy_check_message *message)
{
    (void)message;
    return copy_of(request->server, request->peer)->catalog.fd < 0 ? -ERR_NO_COPY : 0;
}
