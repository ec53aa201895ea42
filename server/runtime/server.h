/* A server: who it is, and a pointer to each of its parts. Each part's state is private to the file of its
 * name. One thread, the event thread, owns it all. docs/architecture.md has the map of the parts. */
#pragma once

#include "common/settings.h"
#include "common/stamp.h"

#include <limits.h>
#include <stddef.h>

struct request;

/* What applications are doing and when they last did it, so that the flush can keep out of their way. */
struct activity {
    unsigned applications;
    double asked_at;
    double written_at;
    /* Until then a process waits for its node to forget a file, and that does not count as a rest. */
    double stale_until;
    double spilled_at;        /* When a tier last had no room. */
    unsigned waiting_writers; /* They wait for a flush to make room, and so are not at rest. */
    double waited_seconds;    /* The total time that writers have waited for room. */
};

struct server {
    struct settings settings;
    uint64_t run;
    int rank;
    int count;
    int local_index; /* Among the servers of this node. */
    int local_count;
    int node_first; /* The rank of the node's first server. */
    char host[HOST_NAME_MAX + 1];
    char folder[PATH_MAX]; /* The instance's folder on this node. */
    int place_lock;        /* The descriptor that locks this server's place in that folder. */

    uint64_t last_number;
    uint64_t bulk_count;
    bool is_stopping; /* It takes no more opens or writes. */
    struct activity activity;
    struct control *control;

    /* Runs a request's handler. */
    int (*dispatch)(struct request *request);

    /* runtime/ */
    struct peers *peers;
    struct calls *calls;
    struct disks *disks;
    struct orders *orders;
    struct roles *roles;

    /* hosts/ */
    struct placement *placement;
    struct workflow_service *workflow;
    struct on_flush *on_flush;
    struct bridge_socket *bridge;

    /* rounds/ */
    struct cutter *cutters;
    struct notes *notes;
    struct keeping *keeping;

    /* member/ */
    struct logs *logs;
    struct rings *rings;
    struct members *members;
    struct catalog_writer *catalog_writer;
    struct pages *pages;
    struct metadata *metadata;
    struct slots *slots;
    struct descriptors *descriptors;
    struct delegations *delegations;
    struct eviction *eviction;
    struct shares *shares;
    struct views *views;
    struct loans *loans;
    struct mirror *mirror;
    struct copies *copies;

    /* space/ */
    struct tiers *tiers;
    struct growth *growth;
    struct compactors *compactors;
    struct allocator *allocator;
    struct lender *lender;
    struct catalog_copy *catalog_copies;
    struct overflow *overflow;

    /* home/ */
    struct homes *homes;

    /* deferred/ */
    struct deferral *deferral;

    /* api/ */
    struct bypassed *bypassed;
    struct turn *turns;
    struct known_disk *known_disks;
    struct handles *handles;
    struct sessions *sessions;
    struct relayed *relayed;
    struct stop *stop;
    struct roll *roll;
};

/* Never 0, and never the same twice on one server. */
static inline uint64_t server_new_number(struct server *server)
{
    return ++server->last_number;
}

/* Unique in the run. */
static inline uint64_t server_new_id(struct server *server)
{
    return (uint64_t)server->rank << ID_NUMBER_BITS | server_new_number(server);
}

/* A file's id is given by its home. */
static inline int file_home(uint64_t file)
{
    return (int)(file >> ID_NUMBER_BITS);
}
