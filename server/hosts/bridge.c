#include "server/hosts/bridge.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "protocol/sealed.h"
#include "server/runtime/peers.h"

#include <ifaddrs.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/random.h>

struct bridge_socket {
    int fd;
    union bridge_address address;
};

bool bridge_is_wanted(const struct server *server)
{
    return *server->settings.bridge && strcmp(server->settings.bridge, "off") != 0;
}

const union bridge_address *bridge_address(const struct server *server)
{
    return server->bridge ? &server->bridge->address : NULL;
}

static bool is_usable(const union bridge_address *address)
{
    return address && (address->any.sa_family == AF_INET || (address->any.sa_family == AF_INET6 &&
                                                             !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr)));
}

/* The interface's first, and IPv4 addresses are listed first. */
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
    server->bridge = must_copy(&(struct bridge_socket){fd, address}, sizeof(struct bridge_socket));
    return 0;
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
    if (server->rank == 0)
        error = getrandom(list->secret, SECRET_BYTES, 0) == SECRET_BYTES
                    ? bridge_list_put(&server->settings, list)
                    : -errno;
    free(list);
    return error;
}

int bridge_spawn(struct server *server)
{
    char program[PATH_MAX + 32];
    posix_spawn_file_actions_t actions;
    pid_t pid;

    if (!server->bridge)
        return 0;
    if (!realpath("/proc/self/exe", program))
        return -errno;
    memcpy(strrchr(program, '/'), "/univistor-bridge", sizeof "/univistor-bridge");
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, server->bridge->fd, STDIN_FILENO);
    error = error ? error
                  : posix_spawn(&pid, program, &actions, NULL, (char *[]){program, server->folder, NULL},
                                environ);
    posix_spawn_file_actions_destroy(&actions);
    close(server->bridge->fd);
    return error ? explain(-error, "cannot run %s: %s. Run scripts/setup or `make install`.", program,
                           strerror(error))
                 : 0;
}
