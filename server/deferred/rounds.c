#include "server/deferred/rounds.h"

#include "common/clock.h"
#include "server/deferred/flusher.h"
#include "server/home/guests.h"

static void survey(void *arg, struct survey *survey)
{
    const struct tree *tree = arg;
    const double now = seconds_now();
    const double lag = tree->due ? fmax(now - tree->due->closed_at, 1e-6) : 0;

    survey->lag = fmax(survey->lag, lag);
    survey->failed_lag = fmax(survey->failed_lag, tree->failure ? lag : 0);
    survey->since_rewrite =
        fmin(survey->since_rewrite, tree->rewrites > 0 ? now - tree->rewritten_at : INFINITY);
    survey->has_successor |= tree->successors > 0;
    survey->has_manual |= tree->manual > 0;
    survey->is_flushing |= tree->flushes > 0;
}

static void land(void *arg)
{
    struct tree *tree = arg;
    const int error = tree->root ? drafts_flush(tree, tree->root->facts.id, CHOOSE_DUE) : 0;

    guest_settle(&tree->guest, !error);
}

static bool cut(void *arg)
{
    struct tree *tree = arg;

    tree->cut_at = seconds_now();
    tree->successors = 0;
    for (struct draft *draft = tree->due; draft; draft = draft->due_next)
        draft->is_owed = true;
    if (tree->due)
        task_start(land, tree);
    return tree->due != NULL;
}

void tree_join_rounds(struct tree *tree)
{
    tree->guest = (struct round_guest){.survey = survey, .cut = cut, .arg = tree};
    guest_join(tree->server, tree->system, &tree->guest);
}
