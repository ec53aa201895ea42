/* univistor-bridge: serves remote processes as a client of its node's first server. That server starts it,
 * with the listening socket as its standard input, and sees its death at its standard output. It ends when
 * that server does. */
#include "bridge/connections.h"
#include "client/link.h"
#include "common/clock.h"
#include "common/fatal.h"
#include "common/inherited.h"

#include <signal.h>

#define LIST_SECONDS 70 /* NFS may remember for a minute that the list of bridges did not exist. */
#define LIST_PAUSE 0.05

static _Noreturn void give_up(int error)
{
    log_warning("the bridge cannot start: %s.", explanation(error));
    exit(EXIT_FAILURE);
}

static void *end_with_server(void *link)
{
    link_await_end(link);
    connections_await_replies();
    _exit(EXIT_SUCCESS);
}

/* Waits for the list of bridges that belongs to `run`, since this node may still see that of an earlier
 * run. */
static struct bridge_list *await_list(const struct settings *settings, uint64_t run)
{
    struct bridge_list *list = NULL;

    for (const double deadline = seconds_now() + LIST_SECONDS;; sleep_seconds(LIST_PAUSE)) {
        const int error = bridge_list_get(settings, &list);

        if (!error && list->run == run)
            return list;
        if (!error)
            free(list);
        if (seconds_now() > deadline)
            give_up(explain(
                -ENOENT,
                "it does not find its secret in %s. Set UNIVISTOR_STATE_DIR to a folder that all nodes share",
                settings->state_dir));
    }
}

int main(int argc, char **argv)
{
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
    static struct settings settings;
    static struct link link;
    pthread_t thread;

    if (argc != 2 || argv[1][0] != '/') {
        log_warning("univistor-bridge is started by the servers. Set UNIVISTOR_BRIDGE to have them do so.");
        return 2;
    }
    close_all_but(-1, -1); /* MPI leaves its sockets to the server's children. */
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    const int error = link_open(&link, NULL, argv[1], &(struct hello_message){.role = ROLE_TOOL}, &settings);
    if (error)
        return EXIT_FAILURE; /* The servers have failed to start, and say why. */
    if (pthread_create(&thread, NULL, end_with_server, &link) != 0)
        give_up(-EAGAIN);
    connections_serve(STDIN_FILENO, &settings, await_list(&settings, link.server.run)->secret);
}
