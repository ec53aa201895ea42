/* Where an instance's bridges listen, and the secret that they ask for: STATE_DIR/bridges-1/INSTANCE, which
 * only its user can read. See docs/formats.md. */
#pragma once

#include "common/settings.h"

#include <netinet/in.h>

#define SECRET_BYTES 32

union bridge_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct bridge_list {
    uint64_t run;
    unsigned char secret[SECRET_BYTES];
    uint64_t count;
    union bridge_address addresses[];
};

static inline size_t bridge_list_size(uint64_t count)
{
    return sizeof(struct bridge_list) + count * sizeof(union bridge_address);
}

/* As "10.0.0.1:4000" or "[::1]:4000". */
struct address_text {
    char text[INET6_ADDRSTRLEN + 8];
};
struct address_text bridge_address_text(const union bridge_address *address);

/* Errors are explained, but for -ENOENT. The second refuses a file that others could read or write, and the
 * caller frees its list. */
int bridge_list_put(const struct settings *settings, const struct bridge_list *list);
int bridge_list_get(const struct settings *settings, struct bridge_list **list);

/* Removes the instance's list, unless it is another run's by now. */
void bridge_list_remove(const char *state_dir, const char *instance, uint64_t run);
