#include "tests/world/aftermath.h"

#include "flush/target.h"
#include "recovery/board.h"
#include "recovery/recovery.h"
#include "recovery/step.h"
#include "store/names.h"
#include "tests/world/tally.h"

#include <stdio.h>
#include <sys/stat.h>

#define TROUBLED_TRIES 4
#define LONGEST_FAULT (100 * SECONDS)

/* One `univistor recover`. */
struct attempt {
    const struct aftermath *aftermath;
    bool is_troubled;
    char lost_hosts[16];
    bool gives_up_silent_hosts;
    FILE *out;
    bool is_whole;
};

static struct attempt *current;

static struct process *make_recovery(int node)
{
    struct process *process = process_make(node, "recovery");

    if (current->is_troubled && one_in(current->aftermath->nodes + 1))
        process->fuse = 1 + pick(one_in(2) ? 400 : 100);
    return process;
}

static bool end_recovery(struct process *process, struct thread *thread)
{
    const bool has_ended = thread_join(thread);

    if (!has_ended)
        tally(RECOVERIES_KILLED);
    process_exit(process);
    return has_ended;
}

static void take_step(void *run)
{
    struct step_result result;
    const int error = recovery_step(&(struct step_terms){.settings = current->aftermath->settings},
                                    *(uint64_t *)run, &result);

    trace("its step ends: %s", error ? explanation(error) : result.waiting_for ? result.waiting_for : "done");
    free(result.waiting_for);
}

/* If the recovery that launched them is killed, the steps go on beside the next one. */
static void reach(const struct settings *settings, const struct errand *errand)
{
    struct process *processes[MOST_NODES];
    struct thread *threads[MOST_NODES];
    size_t count = 0;

    (void)settings;
    for (const char *host = errand->hosts; (host = strchr(host, 'n')); host++) {
        const int node = (int)strtol(host + 1, NULL, 10);

        if (node == current->aftermath->lost_node || host[1] < '0' || host[1] > '9')
            continue;
        processes[count] = make_recovery(node);
        threads[count] =
            thread_start(processes[count], take_step, must_copy(&errand->run, sizeof errand->run));
        count++;
    }
    process_take_step();
    for (size_t i = 0; i < count; i++)
        end_recovery(processes[i], threads[i]);
}

static void recover(void *arg)
{
    struct attempt *attempt = arg;
    const struct recovery_terms terms = {attempt->aftermath->settings,
                                         attempt->out,
                                         *attempt->lost_hosts ? attempt->lost_hosts : NULL,
                                         reach,
                                         NULL,
                                         attempt->gives_up_silent_hosts,
                                         NULL};

    attempt->is_whole = recover_runs(&terms, true);
}

static bool is_gone(const struct aftermath *aftermath, const struct user *user)
{
    return !user->inode || (user->home_node >= 0 && user->home_node == aftermath->lost_node);
}

static void require_whole(const struct user *user, const char *claim)
{
    if (inode_is_behind(user->inode))
        fail("%s, but %s still has its mark", claim, user->path);
    model_require_on_disk(&user->model, user->inode, ALL_CHANGES, claim);
}

/* A file that was deleted after the servers died has no name, but its inode shows what had been flushed. The
 * saved copy must have the rest. */
static void require_saved(const struct user *user)
{
    const struct name *name = place_find(user->home_node, user->folder).inode->names;
    const char *suffix;

    /* Files of the same name that the user deleted earlier may have been saved too. This one's id is in its
     * mark.
     */
    struct mark mark = {0};
    char wanted[PATH_MAX];
    mark_parse(user->inode->mark, user->inode->mark_length, &mark);
    target_name_beside(wanted, "", mark.run, mark.file, RECOVERED_SUFFIX);
    while (name && !((suffix = strstr(name->text, ".univistor-")) && strcmp(suffix, wanted) == 0))
        name = name->next;
    for (const struct cell *cell = user->model.cells; cell < user->model.cells + user->model.cell_count;
         cell++) {
        const uint64_t length = cell->range.end - cell->range.start;
        const char *flushed = inode_durable_bytes(user->inode) + cell->range.start;

        /* The inode may still have bytes that a truncation had yet to cut off. */
        if (name && cell_first_wrong(cell, inode_durable_bytes(name->inode) + cell->range.start, length) ==
                        OFFSET_LIMIT)
            continue;
        char *bytes = must_copy(flushed, length);
        for (uint64_t i = 0; name && i < length; i++) {
            const char saved = inode_durable_bytes(name->inode)[cell->range.start + i];
            bytes[i] = (char)(saved ? saved : bytes[i]);
        }
        if (cell_first_wrong(cell, bytes, length) != OFFSET_LIMIT)
            fail("the bytes of %s from %ju on are not in its saved copy", user->path,
                 (uintmax_t)cell->range.start);
        free(bytes);
    }
    if (name)
        tally(FILES_SAVED_BESIDE);
}

void require_all_whole(const struct aftermath *aftermath, const char *claim)
{
    for (const struct user *user = aftermath->users; user < aftermath->users + aftermath->user_count;
         user++) {
        if (is_gone(aftermath, user))
            continue;
        if (user->inode->links > 0)
            require_whole(user, claim);
        else
            require_saved(user);
    }
}

static void check_words(const struct aftermath *aftermath, const char *words)
{
    char line[PATH_MAX];

    trace("recovery says: %s", words);
    for (const struct user *user = aftermath->users; user < aftermath->users + aftermath->user_count;
         user++) {
        snprintf(line, sizeof line, "finished %s (", user->path);
        if (is_gone(aftermath, user) || !strstr(words, line))
            continue;
        /* The words may be about a file that was finished, and that the user has deleted since. */
        if (inode_is_behind(user->inode) || user->inode->links > 0)
            require_whole(user, "recovery calls a file finished");
        tally(FILES_RECOVERED);
        if (aftermath->lost_node >= 0 && user->has_rank_on >> aftermath->lost_node & 1)
            tally(FILES_RECOVERED_FROM_COPIES);
    }
}

/* Returns whether it ran to its end and said that all was whole. */
static bool try_recovery(struct aftermath *aftermath, bool is_troubled)
{
    struct attempt *attempt = current = NEW(struct attempt);
    char *words = NULL;
    size_t length = 0;
    /* One more node than the servers had: a login node. */
    int node = (int)pick((uint64_t)aftermath->nodes + 1);

    *attempt = (struct attempt){.aftermath = aftermath,
                                .is_troubled = is_troubled,
                                .out = must_have(open_memstream(&words, &length))};
    /* As `univistor run` does. A step that is killed would pass for a lost node's. */
    if (aftermath->is_loss_silent && !is_troubled && !aftermath->has_named_loss)
        attempt->gives_up_silent_hosts = true;
    else if (aftermath->lost_node >= 0 && (!is_troubled || one_in(2)))
        snprintf(attempt->lost_hosts, sizeof attempt->lost_hosts, "n%d", aftermath->lost_node);
    aftermath->has_named_loss |= *attempt->lost_hosts;
    struct process *process = make_recovery(node == aftermath->lost_node ? aftermath->nodes : node);
    if (is_troubled && one_in(3))
        process->fuse = 1 + pick(100 + 60 * (uint64_t)aftermath->nodes);
    const bool has_ended = end_recovery(process, thread_start(process, recover, attempt));

    fclose(attempt->out);
    check_words(aftermath, words);
    aftermath->has_told_of_loss |= strstr(words, " is lost") || strstr(words, "NOT WHOLE");
    free(words);
    if (has_ended && attempt->is_whole && !aftermath->has_told_of_loss)
        require_all_whole(aftermath, "recovery has succeeded");
    if (has_ended && !attempt->is_whole)
        tally(RECOVERIES_FAILED);
    return has_ended && attempt->is_whole;
}

/* Only while it has its mark, and where the servers knew it to be: so its copy is saved in its own folder. */
static void delete_unseen(struct user *user)
{
    const struct place place = place_find(user->home_node, user->path);

    if (!place.inode || !inode_is_behind(place.inode) || user->has_moved_unseen)
        return;
    trace("%s is deleted", user->path);
    place_unlink(&place, user->home_node, user->path);
    user->has_moved_unseen = true;
}

static void meddle(struct aftermath *aftermath)
{
    struct user *user = &aftermath->users[pick(aftermath->user_count)];

    if (is_gone(aftermath, user))
        return;
    if (one_in(3))
        user_move_unseen(user);
    else if (one_in(4))
        delete_unseen(user);
}

static void require_no_logs(const struct aftermath *aftermath)
{
    uint64_t run;
    int rank;

    for (int node = 0; node < aftermath->nodes; node++) {
        for (const struct name *folder = disk_of(node, DISK_SHM)->root->names; folder;
             folder = folder->next) {
            for (const struct name *name = folder->inode->names; name; name = name->next) {
                if (run_file_parse(name->text, RUN_CATALOG, &run, &rank))
                    fail("all is finished, but n%d still has %s", node, name->text);
            }
        }
    }
}

static void require_no_last_logs(const char *folder)
{
    for (const struct name *name = place_find(-1, folder).inode->names; name; name = name->next) {
        if (strstr(name->text, ".pfs"))
            fail("all is finished, but %s still has %s", folder, name->text);
    }
}

static bool has_roster(void)
{
    const struct inode *runs = place_find(-1, "/home/state/runs").inode;

    for (const struct name *board = runs ? runs->names : NULL; board; board = board->next) {
        char path[PATH_MAX];

        snprintf(path, sizeof path, "/home/state/runs/%s/manifest", board->text);
        if (!strstr(board->text, BOARD_OVER) && place_find(-1, path).inode)
            return true;
    }
    return false;
}

static void recover_as_a_server_does(void *arg)
{
    recover_without_others(((const struct aftermath *)arg)->settings);
}

void aftermath_run(struct aftermath *aftermath)
{
    /* Servers that die at the very end of a stop leave logs that only their own nodes know of. */
    const bool are_nodes_known = has_roster();

    for (uint64_t tries = pick(TROUBLED_TRIES + 1); tries > 0; tries--) {
        meddle(aftermath);
        if (one_in(2))
            aftermath->make_trouble();
        try_recovery(aftermath, true);
    }
    thread_sleep(LONGEST_FAULT);
    meddle(aftermath);
    if (!try_recovery(aftermath, false) && aftermath->lost_node < 0)
        fail("no node is lost and the disks are sound, but recovery fails");
    for (int node = 0; !are_nodes_known && node < aftermath->nodes; node++) {
        struct process *process = process_make(node, "next server");

        end_recovery(process, thread_start(process, recover_as_a_server_does, aftermath));
    }
    require_no_logs(aftermath);
    if (aftermath->lost_node < 0)
        require_no_last_logs(aftermath->settings->pfs_dir);

    /* A lost node takes bytes with it, but then the file must not pass for whole. */
    for (struct user *user = aftermath->users; user < aftermath->users + aftermath->user_count; user++) {
        if (is_gone(aftermath, user) || user->inode->links == 0)
            continue;
        if (user->is_secured)
            require_whole(user, "its close had returned with two copies");
        else if (!inode_is_behind(user->inode))
            require_whole(user, "a file has no mark");
        else
            tally(FILES_NOT_WHOLE);
    }
}
