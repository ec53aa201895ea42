/* Views, and places in them. */
#include "common/log.h"
#include "mpiio/datatype.h"
#include "mpiio/file.h"

struct view byte_view(void)
{
    return (struct view){.etype = MPI_BYTE, .filetype = MPI_BYTE, .etype_size = 1, .pattern = &byte_pattern};
}

/* The program may free its types once the view is set. */
static int copy_type(const struct open_file *file, MPI_Datatype type, const char *role, MPI_Datatype *copy)
{
    static const char *const faults[] = {
        [ORDER_OVERLAPPING] = "its blocks overlap, and the file is open for writing",
        [ORDER_DESCENDING] = "its displacements must not decrease",
        [ORDER_NEGATIVE] = "its displacements must not be negative",
    };

    *copy = datatype_copy(type);
    const struct pattern *pattern = datatype_pattern(*copy);
    if (!pattern)
        return error_code_of(-ENOMEM, true);

    enum pattern_order order = pattern_order(pattern);
    if (order == ORDER_ASCENDING || (order == ORDER_OVERLAPPING && file->mode & MPI_MODE_RDONLY))
        return MPI_SUCCESS;
    return error_code_of(explain(-EINVAL, "bad %s for %s: %s.", role, file->path, faults[order]), false);
}

int view_make(const struct open_file *file, int64_t displacement, MPI_Datatype etype, MPI_Datatype filetype,
              struct view *view)
{
    *view = (struct view){.displacement = displacement, .filetype = MPI_BYTE};

    int error_code = copy_type(file, etype, "etype", &view->etype);
    if (error_code == MPI_SUCCESS)
        error_code = copy_type(file, filetype, "filetype", &view->filetype);
    if (error_code != MPI_SUCCESS) {
        view_clear(view);
        return error_code;
    }
    view->etype_size = (int64_t)datatype_pattern(view->etype)->size;
    view->pattern = datatype_pattern(view->filetype);
    return MPI_SUCCESS;
}

void view_clear(struct view *view)
{
    datatype_release(&view->etype);
    datatype_release(&view->filetype);
    *view = byte_view();
}

void view_adopt(struct open_file *file, const struct view *view)
{
    view_clear(&file->view);
    file->view = *view;
    file->position = 0;
}

static bool is_empty(const struct view *view)
{
    return view->pattern->size == 0 || view->etype_size == 0;
}

uint64_t view_position(const struct view *view, int64_t offset)
{
    int64_t position = 0;

    return __builtin_mul_overflow(offset, view->etype_size, &position) ? INT64_MAX : (uint64_t)position;
}

int64_t view_offset(const struct view *view, uint64_t position)
{
    return is_empty(view) ? 0 : (int64_t)position / view->etype_size;
}

int64_t view_byte(const struct view *view, uint64_t position)
{
    return view->displacement + (is_empty(view) ? 0 : pattern_offset(view->pattern, position));
}

int file_end(struct open_file *file, int64_t *offset)
{
    const struct view *view = &file->view;
    int64_t size = 0;
    const int error_code = file_size(file, &size);

    *offset = 0;
    if (!is_empty(view))
        *offset = view_offset(view, pattern_position(view->pattern, size - view->displacement) +
                                        (uint64_t)view->etype_size - 1);
    return error_code;
}
