#include "recovery/dead_run.h"

#include "recovery/leftovers.h"
#include "recovery/liveness.h"
#include "recovery/summary.h"

#include <stdio.h>

const char *dead_run_host(const struct dead_run *run, size_t rank)
{
    return run->roster ? run->roster[rank].host : run->parts[rank].folder ? run->host : UNKNOWN_HOST;
}

bool dead_run_is_here(const struct dead_run *run, size_t rank)
{
    return strcmp(dead_run_host(run, rank), run->host) == 0;
}

bool dead_run_is_among(const struct dead_run *run, size_t rank, const char *hosts)
{
    return hosts && pattern_list_matches_host(hosts, dead_run_host(run, rank));
}

bool dead_run_has_other_hosts(const struct dead_run *run)
{
    for (size_t rank = 0; rank < run->count; rank++) {
        if (!dead_run_is_here(run, rank))
            return true;
    }
    return false;
}

const char *dead_run_live_folder(const struct dead_run *run)
{
    for (size_t rank = 0; run->roster && rank < run->count; rank++) {
        if (dead_run_is_here(run, rank) &&
            leftover_is_alive(&(struct leftover){run->id, (int)rank, run->roster[rank].folder}))
            return run->roster[rank].folder;
    }
    return NULL;
}

static void make_parts(struct dead_run *run, size_t count)
{
    run->count = count;
    run->parts = must_have(calloc(count, sizeof *run->parts));
    for (size_t rank = 0; rank < count; rank++)
        run->parts[rank] = (struct part){.rank = (int)rank, .run = run->id};
}

static int load_leftover(struct dead_run *run, const struct leftover *leftover)
{
    struct part part;
    int error = leftover_load(leftover, &part);

    if (error)
        return error == -ENOENT ? 0 : error;
    if (!run->parts && part.server_count > 0)
        make_parts(run, part.server_count);
    if (run->parts && (size_t)part.rank < run->count) {
        run->parts[part.rank] = part;
        return 0;
    }
    /* Its server died before it had written a word. */
    if (!part.flaws)
        leftover_remove(&part);
    error = part.flaws ? -ERR_DAMAGED : 0;
    part_free(&part);
    return error;
}

static int load_local_parts(struct dead_run *run)
{
    struct leftovers leftovers = {0};
    int error = 0;

    leftovers_add_run_dir(&leftovers, run->settings->run_dir);
    for (size_t rank = 0; run->roster && rank < run->count; rank++) {
        if (dead_run_is_here(run, rank))
            leftovers_add_folder(&leftovers, run->roster[rank].folder);
    }
    error = leftovers.error;
    for (size_t i = 0; i < leftovers.count; i++)
        run->is_alive |= leftovers.all[i].run == run->id && leftover_is_alive(&leftovers.all[i]);
    for (size_t i = 0; !error && !run->is_alive && i < leftovers.count; i++)
        error = leftovers.all[i].run == run->id ? load_leftover(run, &leftovers.all[i]) : 0;
    leftovers_free(&leftovers);
    return error;
}

static void free_parts(struct dead_run *run)
{
    for (size_t rank = 0; rank < run->count; rank++)
        part_free(&run->parts[rank]);
    free(run->parts);
    run->parts = NULL;
    run->count = 0;
}

static bool has_dead_server_here(const struct dead_run *run)
{
    struct leftovers leftovers = {0};
    bool found = false;

    leftovers_add_run_dir(&leftovers, run->settings->run_dir);
    for (size_t i = 0; i < leftovers.count; i++)
        found |= leftovers.all[i].run == run->id &&
                 (leftover_is_dying(&leftovers.all[i]) || !leftover_is_alive(&leftovers.all[i]));
    leftovers_free(&leftovers);
    return found;
}

/* A run ends with any of its servers. Whether one lives is known on its node, and to a user who has given
 * that up. */
static bool has_word_of_a_server(const struct dead_run *run, const char *lost_hosts)
{
    size_t lost = 0;

    for (size_t rank = 0; rank < run->count; rank++) {
        if (dead_run_is_here(run, rank))
            return true;
        lost += dead_run_is_among(run, rank, lost_hosts);
    }
    return lost == run->count;
}

int dead_run_open(struct dead_run *run, const struct settings *settings, uint64_t id, const char *lost_hosts)
{
    size_t count = 0;

    *run = (struct dead_run){.settings = settings, .id = id, .board = board_of(settings->state_dir, id)};
    board_renew(&run->board);
    const int liveness = liveness_of(&run->board);
    if (liveness < 0 && liveness != -ENOENT)
        return liveness;
    gethostname(run->host, sizeof run->host);
    int error = board_read_roster(&run->board, &run->roster, &count, &run->board_format);
    if (!error)
        make_parts(run, count);
    run->is_alive = liveness == LIVENESS_ALIVE;
    if (run->is_alive) {
        run->is_dying = has_dead_server_here(run);
        return 0;
    }
    if (!error && liveness == LIVENESS_UNKNOWN && !has_word_of_a_server(run, lost_hosts))
        return explain(
            -ERR_IN_USE,
            "run %016" PRIx64
            " may still be running: the state folder has no locks that would tell. It is left alone.\n"
            "           If it has died, run `univistor recover` on one of its nodes, such as %s.",
            id, dead_run_host(run, 0));
    if (!error || error == -ENOENT)
        error = load_local_parts(run);
    /* Servers that were stopping, or another recovery, may have removed it all meanwhile. */
    const int is_left = error || !run->roster ? 1 : board_has(&run->board, POSTING_ROSTER, 0);
    run->is_dying = run->is_alive && has_dead_server_here(run);
    if (is_left == 0)
        free_parts(run);
    run->is_all_here = !dead_run_has_other_hosts(run);
    return is_left < 0 ? is_left : error;
}

void dead_run_close(struct dead_run *run)
{
    free_parts(run);
    free(run->roster);
}

/* 0 with no bytes if there is none. */
static int get_summary(const struct dead_run *run, int rank, char **bytes, size_t *length)
{
    int error = run->is_all_here ? -ENOENT : board_get(&run->board, POSTING_SUMMARY, rank, bytes, length);

    return error == -ENOENT ? 0 : error;
}

int dead_run_learn(struct dead_run *run, struct part *part, const char *lost_hosts)
{
    const bool is_named_lost = dead_run_is_among(run, (size_t)part->rank, lost_hosts);
    const bool is_lost = !part->folder && (is_named_lost || dead_run_is_here(run, (size_t)part->rank));
    char *summary = NULL;
    size_t length = 0;
    int error = get_summary(run, part->rank, &summary, &length);

    if (error)
        return error;
    if (!summary) {
        part->flaws |= is_lost ? PART_LOST : 0;
        part->known |= is_lost;
        part->is_given_up = is_lost;
        error = part->folder ? part_scan_logs(part, is_named_lost) : 0;
        return error || !part->known || run->is_all_here ? error : summary_put(part, &run->board);
    }
    /* Even this node goes by its summary from now on, so that all make the same plan. */
    error = summary_parse(part, summary, length);
    const int is_posted_lost = error ? error : board_has(&run->board, POSTING_GIVEN_UP, part->rank);
    if (is_posted_lost < 0)
        return is_posted_lost;
    part->is_given_up = is_posted_lost || part->flaws & PART_LOST;
    if (part->is_given_up || !(is_lost || part->folder))
        return 0;
    if (part->folder && ((error = part_open_logs(part)) != -ENOENT || !is_named_lost))
        return error;
    part->is_given_up = true;
    return board_put(&run->board, POSTING_GIVEN_UP, part->rank, "", 0);
}

int dead_run_use_copies(struct dead_run *run)
{
    int error = 0;

    for (const struct part *partner = run->parts; partner < run->parts + run->count; partner++) {
        for (size_t i = 0; !error && i < partner->borrower_count; i++) {
            const struct borrower *borrower = &partner->borrowers[i];
            struct part *part = (size_t)borrower->rank < run->count ? &run->parts[borrower->rank] : NULL;

            if (!part || !borrower->catalog || part->flaws != PART_LOST || part->folder ||
                part->server_count > 0)
                continue;
            free(part->catalog);
            error =
                part_parse_catalog(part, must_copy(borrower->catalog, borrower->length), borrower->length);
            part->copied_by = part->flaws == PART_LOST && part->server_count > 0 ? partner : NULL;
        }
    }
    return error;
}
