/* Views, and the two file pointers. A bad argument goes to the placeholder, so that the MPI reports it in its
 * own words. */
#include "common/log.h"
#include "mpiio/datatype.h"
#include "pmpi/handles.h"
#include "pmpi/info.h"
#include "pmpi/native.h"

#include <stdio.h>
#include <strings.h>

static bool is_known_representation(const char *name)
{
    return name &&
           (!strcasecmp(name, "native") || !strcasecmp(name, "internal") || !strcasecmp(name, "external32"));
}

/* Collective, and the ranks meet. Gives the byte at which the shared pointer stands, and leaves that pointer
 * at 0 unless no rank `has_view`. */
static int rewind_shared_pointer(struct cached_handle *cached, MPI_Info info, bool has_view, int64_t *byte)
{
    struct open_file *file = &cached->file;
    int64_t any_view = has_view;
    int64_t result[2] = {0};

    if (info_update(cached, info, file->moved_pointer)) {
        team_most(&file->team, &any_view, 1);
        if (file->team.rank == 0 && any_view) {
            result[0] = file_pointer_add(file, 0, &result[1]);
            result[0] = result[0] ? result[0] : file_pointer_set(file, 0);
        }
        team_broadcast(&file->team, result, sizeof result);
        file->moved_pointer = !any_view;
    }
    *byte = view_byte(&file->view, (uint64_t)result[1]);
    return (int)result[0];
}

/* A view with gaps is refused if its types are narrower in external32, since the gaps would have to shrink
 * with them. */
static int fit_to_external32(const struct open_file *file, struct view *view)
{
    view->etype_size = (int64_t)datatype_external_size(view->etype);
    if (pattern_is_dense(view->pattern) || datatype_external_size(view->filetype) == view->pattern->size)
        return MPI_SUCCESS;
    log_warning("cannot give %s a view with gaps, of types that are narrower in external32. Add it to "
                "UNIVISTOR_EXCLUDE.",
                file->path);
    return MPI_ERR_UNSUPPORTED_DATAREP;
}

/* Returns an error code that has been raised. */
static int make_view(const struct cached_handle *cached, int64_t displacement, MPI_Datatype etype,
                     MPI_Datatype filetype, const char *representation, struct view *view)
{
    const bool is_negative = displacement < 0 && displacement != MPI_DISPLACEMENT_CURRENT;
    int error_code = MPI_SUCCESS;

    if (is_negative && INTERFACE_IS_OPEN_MPI)
        return native_raise(cached->handle, MPI_ERR_ARG);
    if (is_negative || !datatype_is_given(etype) || !datatype_is_given(filetype) ||
        !is_known_representation(representation)) {
        error_code =
            NATIVE(set_view)(cached->handle, displacement, etype, filetype, representation, MPI_INFO_NULL);
        return error_code ? error_code : MPI_ERR_ARG;
    }
    error_code = view_make(&cached->file, displacement, etype, filetype, view);
    if (error_code != MPI_SUCCESS)
        return native_raise(cached->handle, error_code);
    if (!INTERFACE_IS_OPEN_MPI && view->etype_size > 0 &&
        view->pattern->size % (uint64_t)view->etype_size != 0)
        error_code = MPI_ERR_ARG;
    else if (!strcasecmp(representation, "external32"))
        error_code = fit_to_external32(&cached->file, view);
    if (error_code != MPI_SUCCESS)
        view_clear(view);
    return native_raise(cached->handle, error_code);
}

SERVE(set_view, MPI_File handle, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
      const char *representation, MPI_Info info)
{
    struct cached_handle *cached = handle_find(handle);
    struct view view;
    int64_t current = 0;

    if (!cached)
        return NATIVE(set_view)(handle, displacement, etype, filetype, representation, info);

    const int refusal = make_view(cached, displacement, etype, filetype, representation, &view);
    const int error_code = rewind_shared_pointer(cached, info, refusal == MPI_SUCCESS, &current);

    if (refusal != MPI_SUCCESS)
        return refusal;
    if (displacement == MPI_DISPLACEMENT_CURRENT)
        view.displacement = current;
    view_adopt(&cached->file, &view);
    cached->is_external32 = !strcasecmp(representation, "external32");
    snprintf(cached->representation, sizeof cached->representation, "%s", representation);
    return native_raise(handle, error_code);
}

SERVE(get_view, MPI_File handle, MPI_Offset *displacement, MPI_Datatype *etype, MPI_Datatype *filetype,
      char *representation)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached || !displacement || !etype || !filetype || !representation)
        return NATIVE(get_view)(handle, displacement, etype, filetype, representation);
    *displacement = cached->file.view.displacement;
    *etype = datatype_copy(cached->file.view.etype);
    *filetype = datatype_copy(cached->file.view.filetype);
    snprintf(representation, MPI_MAX_DATAREP_STRING, "%s", cached->representation);
    return MPI_SUCCESS;
}

SERVE(get_byte_offset, MPI_File handle, MPI_Offset offset, MPI_Offset *byte)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached || offset < 0 || !byte)
        return NATIVE(get_byte_offset)(handle, offset, byte);
    *byte = view_byte(&cached->file.view, view_position(&cached->file.view, offset));
    return MPI_SUCCESS;
}

SERVE(get_type_extent, MPI_File handle, MPI_Datatype type, MPI_Aint *extent)
{
    const struct cached_handle *cached = handle_find(handle);
    const int error_code = NATIVE(get_type_extent)(handle, type, extent);
    const struct pattern *pattern =
        cached && cached->is_external32 && !error_code ? datatype_pattern(type) : NULL;

    if (pattern && pattern_is_dense(pattern))
        *extent = (MPI_Aint)datatype_external_size(type);
    return error_code;
}

/* A program may find this function here even if its MPI lacks it. */
SERVE(get_type_extent_c, MPI_File handle, MPI_Datatype type, MPI_Count *extent)
{
    _Static_assert(sizeof(MPI_Count) == sizeof(MPI_Aint), "one call serves both");
    return PMPI_File_get_type_extent(handle, type, (MPI_Aint *)extent);
}

/* Works out where a seek leads from the position `now`. */
static int resolve_seek(struct open_file *file, uint64_t now, int64_t offset, int whence, uint64_t *position)
{
    int64_t base = whence == MPI_SEEK_CUR ? view_offset(&file->view, now) : 0;
    const int error_code = whence == MPI_SEEK_END ? file_end(file, &base) : MPI_SUCCESS;

    if (error_code != MPI_SUCCESS)
        return error_code;
    if ((whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END) ||
        __builtin_add_overflow(base, offset, &offset) || offset < 0)
        return MPI_ERR_ARG;
    *position = view_position(&file->view, offset);
    return MPI_SUCCESS;
}

SERVE(seek, MPI_File handle, MPI_Offset offset, int whence)
{
    struct cached_handle *cached = handle_find(handle);
    uint64_t position = 0;

    if (!cached)
        return NATIVE(seek)(handle, offset, whence);
    const int error_code = resolve_seek(&cached->file, cached->file.position, offset, whence, &position);
    if (error_code == MPI_SUCCESS)
        cached->file.position = position;
    return native_raise(handle, error_code);
}

SERVE(get_position, MPI_File handle, MPI_Offset *offset)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached || !offset)
        return NATIVE(get_position)(handle, offset);
    *offset = view_offset(&cached->file.view, cached->file.position);
    return MPI_SUCCESS;
}

static int move_shared_pointer(struct open_file *file, int64_t offset, int whence)
{
    int64_t now = 0;
    uint64_t position = 0;
    int error_code = whence == MPI_SEEK_CUR ? file_pointer_add(file, 0, &now) : MPI_SUCCESS;

    if (error_code == MPI_SUCCESS)
        error_code = resolve_seek(file, (uint64_t)now, offset, whence, &position);
    return error_code ? error_code : file_pointer_set(file, (int64_t)position);
}

/* Comparing the offsets makes the seek follow all ranks' earlier calls, and the broadcast makes their later
 * calls follow the seek. */
SERVE(seek_shared, MPI_File handle, MPI_Offset offset, int whence)
{
    struct cached_handle *cached = handle_find(handle);

    if (!cached)
        return NATIVE(seek_shared)(handle, offset, whence);

    struct open_file *file = &cached->file;
    const bool is_same = team_all_have(&file->team, offset > INT64_MIN ? offset : -1);
    int error_code = is_same || INTERFACE_IS_OPEN_MPI ? MPI_SUCCESS : MPI_ERR_ARG;

    if (error_code == MPI_SUCCESS && file->team.rank == 0)
        error_code = move_shared_pointer(file, offset, whence);
    team_broadcast(&file->team, &error_code, sizeof error_code);
    return native_raise(handle, error_code);
}

SERVE(get_position_shared, MPI_File handle, MPI_Offset *offset)
{
    struct cached_handle *cached = handle_find(handle);
    int64_t position = 0;

    if (!cached || !offset)
        return NATIVE(get_position_shared)(handle, offset);
    const int error_code = file_pointer_add(&cached->file, 0, &position);
    *offset = view_offset(&cached->file.view, (uint64_t)position);
    return native_raise(handle, error_code);
}
