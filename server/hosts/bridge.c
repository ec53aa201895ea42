#include "server/hosts/bridge.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "protocol/sealed.h"
#include "recovery/liveness.h"
#include "server/runtime/disk.h"
#include "server/runtime/loop.h"
#include "server/runtime/peers.h"
#include "server/runtime/sibling.h"
#include "server/runtime/task.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/wait.h>

#define MOST_RESTARTS 5

struct bridge_socket {
    int fd; /* -1 once the bridge has been given up. */
    union bridge_address address;
    pid_t pid;
    int lifeline; /* A pipe that only the bridge can write to. */
    struct watch *watch;
    int restarts;
};

bool bridge_is_wanted(const struct server *server)
{
    return *server->settings.bridge && strcmp(server->settings.bridge, "off") != 0;
}

const union bridge_address *bridge_address(const struct server *server)
{
    return server->bridge && server->bridge->fd >= 0 ? &server->bridge->address : NULL;
}

static bool is_usable(const union bridge_address *address)
{
    return address && (address->any.sa_family == AF_INET || (address->any.sa_family == AF_INET6 &&
                                                             !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr)));
}

/* Finds the interface's first usable address. IPv4 addresses are listed first. */
static int find_address(const struct server *server, union bridge_address *found)
{
    struct ifaddrs *all;
    char others[256] = "";

    if (getifaddrs(&all) != 0)
        return explain(-errno, "cannot list the network interfaces of %s: %s.", server->host,
                       strerror(errno));
    for (const struct ifaddrs *one = all; one && !found->any.sa_family; one = one->ifa_next) {
        if (!is_usable((const union bridge_address *)one->ifa_addr))
            continue;
        if (strcmp(one->ifa_name, server->settings.bridge) == 0)
            memcpy(found, one->ifa_addr,
                   one->ifa_addr->sa_family == AF_INET ? sizeof found->v4 : sizeof found->v6);
        else if (!pattern_list_matches(others, one->ifa_name))
            snprintf(others + strlen(others), sizeof others - strlen(others), "%s%s", *others ? ", " : "",
                     one->ifa_name);
    }
    freeifaddrs(all);
    if (found->any.sa_family)
        return 0;
    return explain(
        -ENODEV,
        "UNIVISTOR_BRIDGE is '%s', but %s has no such network interface with an address. Give one of: %s.",
        server->settings.bridge, server->host, others);
}

int bridge_listen(struct server *server)
{
    const char *name = server->settings.bridge;
    union bridge_address address = {0};

    if (server->local_index != 0)
        return 0;
    int error = find_address(server, &address);
    error = error ? error : sealed_load();
    if (error)
        return error;
    const int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Before Linux 5.7 this takes privileges. The address alone can then be reached through other interfaces
     * too. */
    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, (socklen_t)strlen(name));
    if (fd < 0 || bind(fd, &address.any, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) != 0)
        return explain(-errno, "cannot listen on %s of %s: %s.", name, server->host, strerror(errno));
    server->bridge =
        must_copy(&(struct bridge_socket){.fd = fd, .address = address}, sizeof(struct bridge_socket));
    return 0;
}

static int check_name_is_free(const struct settings *settings)
{
    struct bridge_list *list = NULL;

    if (bridge_list_get(settings, &list) != 0)
        return 0;
    const struct board board = board_of(settings->state_dir, list->run);
    const struct address_text first = bridge_address_text(list->addresses);
    free(list);
    return liveness_of(&board) != LIVENESS_ALIVE
               ? 0
               : explain(-EBUSY,
                         "instance '%s' is running elsewhere already, with a bridge at %s. Stop it, or set "
                         "another UNIVISTOR_INSTANCE.",
                         settings->instance, first.text);
}

int bridge_announce(struct server *server)
{
    struct bridge_list *list = must_have(calloc(1, bridge_list_size((uint64_t)server->count)));
    const union bridge_address none = {0};
    int error = 0;

    peers_gather(server, server->bridge ? &server->bridge->address : &none, sizeof none, list->addresses);
    for (int rank = 0; rank < server->count; rank++) {
        if (list->addresses[rank].any.sa_family)
            list->addresses[list->count++] = list->addresses[rank];
    }
    list->run = server->run;
    if (server->rank == 0 && (error = check_name_is_free(&server->settings)) == 0)
        error = getrandom(list->secret, SECRET_BYTES, 0) == SECRET_BYTES
                    ? bridge_list_put(&server->settings, list)
                    : -errno;
    free(list);
    return error;
}

static int spawn(void *arg)
{
    struct server *server = arg;
    struct bridge_socket *bridge = server->bridge;
    char *const words[] = {"univistor-bridge", server->folder, NULL};
    int ends[2];

    if (bridge->pid > 0)
        waitpid(bridge->pid, NULL, 0);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    const int error =
        sibling_start((struct sibling){words, bridge->fd, ends[1], STDOUT_FILENO}, &bridge->pid);
    close(ends[1]);
    bridge->lifeline = ends[0];
    if (error)
        close(ends[0]);
    return error;
}

static void on_bridge_end(void *arg, unsigned readiness);

/* The listening socket stays open here, so the new bridge has the old one's address. */
static void restart(void *arg)
{
    struct server *server = arg;
    struct bridge_socket *bridge = server->bridge;
    const bool tries_again = bridge->restarts++ < MOST_RESTARTS;

    log_warning("the bridge on %s has died, and its connections with it. %s", server->host,
                tries_again ? "It is started again." : "That has happened too often to start it again.");
    const int error = tries_again ? disk_run(server, LANE_PROGRAMS, spawn, server) : 0;
    if (error)
        log_warning("%s", explanation(error));
    if (tries_again && !error) {
        bridge->watch = loop_watch(bridge->lifeline, on_bridge_end, server);
    } else {
        close(bridge->fd);
        bridge->fd = -1;
    }
}

static void on_bridge_end(void *arg, unsigned readiness)
{
    struct server *server = arg;

    (void)readiness;
    loop_unwatch(server->bridge->watch);
    close(server->bridge->lifeline);
    if (!server->is_stopping)
        task_start(restart, server);
}

int bridge_spawn(struct server *server)
{
    const int error = server->bridge ? spawn(server) : 0;

    if (server->bridge && !error)
        server->bridge->watch = loop_watch(server->bridge->lifeline, on_bridge_end, server);
    return error;
}
