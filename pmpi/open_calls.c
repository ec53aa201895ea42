/* Open, close and delete. */
#include "common/log.h"
#include "mpiio/process.h"
#include "pmpi/handles.h"
#include "pmpi/info.h"
#include "pmpi/native.h"

#include <stdlib.h>
#include <string.h>

/* Returns whether the arguments are valid and the name is for the cache. Any other call goes to the MPI's own
 * open, which reports bad arguments. */
static bool can_open(MPI_Comm comm, const char *name, int mode, const MPI_File *handle)
{
    const int access = mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
    int is_inter = 0;

    if (!name || !handle || !comm || comm == MPI_COMM_NULL || __builtin_popcount((unsigned)access) != 1)
        return false;
    if ((access == MPI_MODE_RDONLY && mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)) ||
        (access == MPI_MODE_RDWR && mode & MPI_MODE_SEQUENTIAL))
        return false;
    return name_is_for_cache(name) && PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS && !is_inter;
}

static void discard(struct cached_handle *cached)
{
    handle_unbind(cached);
    if (cached->hints != MPI_INFO_NULL)
        PMPI_Info_free(&cached->hints);
    if (cached->file.team.comm != MPI_COMM_SELF)
        PMPI_Comm_free(&cached->file.team.comm);
    free(cached);
}

/* Collective. Gives a file that mpiio/ has opened its handle and its shared pointer. */
static int complete_open(struct cached_handle *cached)
{
    struct open_file *file = &cached->file;
    int error = handle_bind(cached);

    if (!error && file->team.rank == 0 && file->position > 0) {
        file->moved_pointer = true;
        error = client_pointer_set(file->cached, (int64_t)file->position);
    }
    if (!info_update(cached, MPI_INFO_NULL, error != 0))
        return MPI_SUCCESS;

    const int error_code = file_error_agreed(file, team_agree(&file->team, error));
    file_close(file);
    return error_code;
}

/* Collective. Leaves `*opened` NULL if the file bypasses the cache. */
static int open_cached(MPI_Comm comm, const char *path, int mode, MPI_Info info,
                       struct cached_handle **opened)
{
    struct team team = team_of(comm);
    const size_t length = strlen(path) + 1;
    struct cached_handle *cached = malloc(sizeof *cached + length);
    int error_code = team.size > 1 ? PMPI_Comm_dup(comm, &team.comm) : MPI_SUCCESS;

    if (error_code != MPI_SUCCESS || !cached) {
        free(cached);
        return error_code ? error_code : error_code_of(-ENOMEM, true);
    }
    if (team.size == 1)
        team.comm = MPI_COMM_SELF;
    *cached = (struct cached_handle){.file = {.team = team, .path = cached->path, .mode = mode},
                                     .handle = MPI_FILE_NULL,
                                     .hints = info_for_open(info),
                                     .representation = "native"};
    memcpy(cached->path, path, length);
    if (team.rank == 0)
        hints_warn_of_unknown(cached->hints);
    error_code = file_open(&cached->file, cached->hints);
    if (error_code == MPI_SUCCESS && cached->file.cached)
        error_code = complete_open(cached);
    if (error_code == MPI_SUCCESS && cached->file.cached)
        *opened = cached;
    else
        discard(cached);
    return error_code;
}

SERVE(open, MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *handle)
{
    struct cached_handle *cached = NULL;

    if (!can_open(comm, name, mode, handle))
        return NATIVE(open)(comm, name, mode, info, handle);

    const int error_code = open_cached(comm, name_as_path(name), mode, info, &cached);
    if (error_code == MPI_SUCCESS && !cached)
        return NATIVE(open)(comm, name_without_own_prefix(name), mode, info, handle);
    *handle = cached ? cached->handle : MPI_FILE_NULL;
    return raise_without_file(error_code);
}

SERVE(close, MPI_File *handle)
{
    struct cached_handle *cached = handle ? handle_find(*handle) : NULL;

    if (!cached)
        return NATIVE(close)(handle);

    struct open_file *file = &cached->file;
    const int error_code = file_close(file);
    /* No MPI reports that the file was gone already. */
    if (file->mode & MPI_MODE_DELETE_ON_CLOSE) {
        if (file->team.rank == 0)
            file_delete(file->path);
        team_broadcast(&file->team, &(char){0}, 1);
    }
    native_raise(*handle, error_code);
    discard(cached);
    *handle = MPI_FILE_NULL;
    return error_code;
}

SERVE(delete, const char *name, MPI_Info info)
{
    if (!name || !name_is_for_cache(name))
        return NATIVE(delete)(name, info);
    if (!process_client())
        return NATIVE(delete)(name_without_own_prefix(name), info);
    return raise_without_file(file_delete(name_as_path(name)));
}
