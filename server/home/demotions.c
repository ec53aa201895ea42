#include "server/home/demotions.h"

#define SEVERAL_USERS (-1)

struct demotion {
    struct file_key key;
    uint64_t number;
    int user;
    UT_hash_handle hh;
};

static struct demotion *find(const struct server *server, const struct file_key *key)
{
    struct demotion *demotion;

    HASH_FIND(hh, server->homes->demotions, key, sizeof *key, demotion);
    return demotion;
}

bool demotions_have(const struct server *server, const struct file_key *key)
{
    return find(server, key) != NULL;
}

uint64_t demotions_add(struct server *server, const struct file_key *key, int user)
{
    struct demotion *demotion = find(server, key);

    if (!demotion) {
        demotion = must_copy(&(struct demotion){.key = *key, .user = user}, sizeof *demotion);
        HASH_ADD(hh, server->homes->demotions, key, sizeof *key, demotion);
    }
    if (demotion->user != user)
        demotion->user = SEVERAL_USERS;
    demotion->number = server_new_number(server);
    return demotion->number;
}

void demotions_lift(struct server *server, const struct file_key *key, int user, uint64_t number)
{
    const struct demotion *demotion = find(server, key);

    if (demotion && demotion->user == user && demotion->number == number)
        demotions_forget(server, key);
}

void demotions_forget(struct server *server, const struct file_key *key)
{
    struct demotion *demotion = find(server, key);

    if (demotion)
        HASH_DEL(server->homes->demotions, demotion);
    free(demotion);
}
