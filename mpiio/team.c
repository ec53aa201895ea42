#include "mpiio/team.h"

#include "common/log.h"

struct team team_of(MPI_Comm comm)
{
    struct team team = {.comm = comm};

    PMPI_Comm_rank(comm, &team.rank);
    PMPI_Comm_size(comm, &team.size);
    return team;
}

static int spread_error(const struct team *team, int error, int from)
{
    struct held_error held = {0};

    if (team->rank == from)
        error_hold(&held, error);
    PMPI_Bcast(&held, sizeof held, MPI_BYTE, from, team->comm);
    return error_restore(&held);
}

int team_agree(const struct team *team, int error)
{
    int64_t from_last = error ? team->size - team->rank : 0;

    if (team->size == 1)
        return error;
    team_most(team, &from_last, 1);
    return from_last ? spread_error(team, error, team->size - (int)from_last) : 0;
}

void team_most(const struct team *team, int64_t *values, int count)
{
    if (team->size > 1) /* NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE. */
        PMPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, team->comm);
}

void team_broadcast(const struct team *team, void *bytes, size_t length)
{
    if (team->size > 1)
        PMPI_Bcast(bytes, (int)length, MPI_BYTE, 0, team->comm);
}

bool team_all_have(const struct team *team, int64_t value)
{
    int64_t bounds[2] = {value, -value};

    team_most(team, bounds, 2);
    return bounds[0] == -bounds[1];
}
