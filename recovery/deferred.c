#include "recovery/deferred.h"

#include "common/mark.h"
#include "recovery/drafts.h"

/* A posting has the flaws, and then the text. */
static int restore_here(const struct dead_run *run, const struct part *part, char **posting, size_t *length)
{
    FILE *out = must_have(open_memstream(posting, length));
    uint64_t flaws = 0;

    fwrite(&flaws, sizeof flaws, 1, out);
    const int error = drafts_restore(part, run->parts, run->count, out, &flaws);
    if (ferror(out) | fclose(out))
        fatal(-ENOMEM);
    memcpy(*posting, &flaws, sizeof flaws);
    if (error)
        fwrite(*posting + sizeof flaws, 1, *length - sizeof flaws, stderr);
    return error || run->is_all_here ? error
                                     : board_put(&run->board, POSTING_DRAFTS, part->rank, *posting, *length);
}

int deferred_restore(const struct dead_run *run, const struct part *part, struct deferred_report *report)
{
    char *posting = NULL;
    size_t length = 0;
    uint64_t flaws;

    if (!part->deferred[0])
        return 0;
    int error =
        run->is_all_here ? -ENOENT : board_get(&run->board, POSTING_DRAFTS, part->rank, &posting, &length);
    if (error == -ENOENT && (part->is_given_up || !part->folder)) {
        report->flaws |= part->is_given_up ? RESTORED_DAMAGED : 0;
        return !part->is_given_up;
    }
    if (error == -ENOENT)
        error = restore_here(run, part, &posting, &length);
    if (!error && length >= sizeof flaws) {
        memcpy(&flaws, posting, sizeof flaws);
        report->flaws |= flaws;
        report->text = must_have(realloc(report->text, report->length + length));
        memcpy(report->text + report->length, posting + sizeof flaws, length - sizeof flaws);
        report->length += length - sizeof flaws;
    }
    free(posting);
    return error;
}

static int finish_folder(const struct dead_run *run, const char *path, bool may_have_lost, FILE *out)
{
    struct mark mark;
    int error = folder_mark_read(path, &mark);

    if (error == -ENODATA || error == -ERR_LATER_FORMAT || (!error && mark.run != run->id))
        return 0;
    if (!error && may_have_lost) {
        fprintf(out, "Deferred files of %s may be lost, and their names with them. It keeps its mark.\n",
                path);
        return 1;
    }
    error = error ? error : folder_mark_remove(path);
    return error ? explain(error, "cannot take the mark off %s: %s", path, error_text(error)) : 0;
}

int deferred_finish(const struct dead_run *run, const struct deferred_report *report, FILE *out)
{
    const struct part *knowing = run->parts;
    bool may_have_lost = report->flaws & RESTORED_DAMAGED;
    int result = (report->flaws & RESTORED_BESIDE) != 0;

    for (const struct part *part = run->parts; part < run->parts + run->count; part++) {
        may_have_lost |= part->flaws != 0;
        knowing = part->deferred[0] ? part : knowing;
    }
    if (report->length > 0)
        fwrite(report->text, 1, report->length, out);
    for (unsigned tree = 0; result >= 0 && tree < MOST_DEFERRED && knowing->deferred[tree]; tree++)
        result = finish_folder(run, knowing->deferred[tree], may_have_lost, out) ?: result;
    return result;
}
