/* A file's size, sync, atomic mode and hints. */
#include "pmpi/handles.h"
#include "pmpi/info.h"
#include "pmpi/native.h"

static int resize(struct cached_handle *cached, MPI_Offset size, bool grow_only)
{
    struct open_file *file = &cached->file;

    if (!team_all_have(&file->team, size < 0 ? -1 : size) || size < 0)
        return MPI_ERR_ARG;
    if (grow_only && size == 0)
        return MPI_SUCCESS;
    return file->mode & MPI_MODE_RDONLY ? MPI_ERR_READ_ONLY : file_resize(file, size, grow_only);
}

SERVE(set_size, MPI_File handle, MPI_Offset size)
{
    struct cached_handle *cached = handle_find(handle);

    return cached ? native_raise(handle, resize(cached, size, false)) : NATIVE(set_size)(handle, size);
}

SERVE(preallocate, MPI_File handle, MPI_Offset size)
{
    struct cached_handle *cached = handle_find(handle);

    return cached ? native_raise(handle, resize(cached, size, true)) : NATIVE(preallocate)(handle, size);
}

SERVE(get_size, MPI_File handle, MPI_Offset *size)
{
    struct cached_handle *cached = handle_find(handle);
    int64_t bytes = 0;

    if (!cached || !size)
        return NATIVE(get_size)(handle, size);
    const int error_code = file_size(&cached->file, &bytes);
    *size = bytes;
    return native_raise(handle, error_code);
}

/* MPIs differ on whether a read-only file may be synced. The placeholder is read-only too, so its sync gives
 * this MPI's answer. */
SERVE(sync, MPI_File handle)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached)
        return NATIVE(sync)(handle);

    const int error_code = cached->file.mode & MPI_MODE_RDONLY ? NATIVE(sync)(handle) : MPI_SUCCESS;
    return error_code ? error_code : native_raise(handle, file_sync(&cached->file, cached->syncs_together));
}

SERVE(set_atomicity, MPI_File handle, int flag)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached)
        return NATIVE(set_atomicity)(handle, flag);
    if (!team_all_have(&cached->file.team, flag != 0))
        return native_raise(handle, MPI_ERR_ARG);
    cached->file.is_atomic = flag != 0;
    return MPI_SUCCESS;
}

SERVE(get_atomicity, MPI_File handle, int *flag)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached || !flag)
        return NATIVE(get_atomicity)(handle, flag);
    *flag = cached->file.is_atomic;
    return MPI_SUCCESS;
}

SERVE(get_amode, MPI_File handle, int *mode)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached || !mode)
        return NATIVE(get_amode)(handle, mode);
    *mode = cached->file.mode;
    return MPI_SUCCESS;
}

SERVE(get_group, MPI_File handle, MPI_Group *group)
{
    struct cached_handle *cached = handle_find(handle);

    return cached && group ? PMPI_Comm_group(cached->file.team.comm, group)
                           : NATIVE(get_group)(handle, group);
}

SERVE(set_info, MPI_File handle, MPI_Info info)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached)
        return NATIVE(set_info)(handle, info);
    info_update(cached, info, false);
    return MPI_SUCCESS;
}

/* The placeholder gives the MPI's own keys, with their defaults. */
SERVE(get_info, MPI_File handle, MPI_Info *info)
{
    const struct cached_handle *cached = handle_find(handle);
    const int error_code = NATIVE(get_info)(handle, info);

    if (cached && error_code == MPI_SUCCESS)
        info_report(cached, *info);
    return error_code;
}
