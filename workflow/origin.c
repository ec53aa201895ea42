/* The claims of this server's clients: takes them to their homes, and brings the verdicts back. */
#include "workflow/internal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* A waiter looks for its file this often, in seconds: a tenth of the time it has waited, within bounds. */
#define LOOK_SOONEST 0.05
#define LOOK_LATEST 1.0

struct local_claim {
    uint64_t id;
    void *owner;
    void *request; /* NULL between two calls. */
    double since;
    double answer_at;
    enum outcome at_exit; /* What a normal end of its owner means. */

    int32_t verdict; /* The home's latest, or -errno. */
    uint64_t version;
    char *text;
    bool news; /* The program has not heard the latest verdict. */
    uint64_t heard_version;

    struct local_claim *prev, *next; /* In `polling`. */
    UT_hash_handle hh;
    char key[];
};

static struct local_claim *find_local_claim(const struct workflow *workflow, uint64_t id)
{
    struct local_claim *local;
    HASH_FIND(hh, workflow->local_claims, &id, sizeof id, local);
    return local;
}

static void drop_local_claim(struct workflow *workflow, struct local_claim *local)
{
    HASH_DEL(workflow->local_claims, local); // NOLINT(clang-analyzer-unix.Malloc): it cannot follow uthash.
    free(local->text);
    free(local);
}

static void tell_home(struct workflow *workflow, const struct local_claim *local, enum note_type type,
                      int value)
{
    struct note note = {
        .head = {.type = type, .value = value, .id = local->id, .version = local->heard_version},
        .key = local->key,
    };
    note_send(workflow, key_home(workflow, local->key), &note);
}

static void answer(struct workflow *workflow, struct local_claim *local, int32_t verdict)
{
    struct workflow_answer answer = {
        .status = verdict < 0 ? verdict : 0,
        .verdict = verdict < 0 ? VERDICT_WAIT : (enum verdict)verdict,
        .claim = local->id,
        .text = local->text ? local->text : "",
    };
    workflow->host.answer(workflow->host.arg, local->request, &answer);
    local->request = NULL;
    if (local->prev) {
        DL_DELETE(workflow->polling, local);
        local->prev = NULL;
    }
}

static void deliver(struct workflow *workflow, struct local_claim *local)
{
    answer(workflow, local, local->verdict);
    local->news = false;
    local->heard_version = local->version;
    if (local->verdict < 0)
        drop_local_claim(workflow, local);
}

int workflow_claim(struct workflow *workflow, void *owner, void *request, const char *key, const char *path,
                   const struct claim_terms *terms)
{
    size_t length = strlen(key);
    if (length == 0 || length >= TEXT_MAX || terms->mode >= CLAIM_MODE_COUNT || !(terms->timeout >= 0))
        return -EINVAL;
    struct local_claim *local = calloc(1, sizeof *local + length + 1);
    if (!local)
        return -ENOMEM;
    memcpy(local->key, key, length + 1);
    local->id = workflow_new_id(workflow);
    local->owner = owner;
    local->request = request;
    local->at_exit = !terms->closes_at_exit       ? OUTCOME_DIED
                     : terms->mode == CLAIM_WRITE ? OUTCOME_WROTE
                                                  : OUTCOME_READ;
    local->since = workflow_now(workflow);
    HASH_ADD(hh, workflow->local_claims, id, sizeof local->id, local);
    if (!local->hh.tbl) {
        free(local);
        return -ENOMEM;
    }

    struct note note = {
        .head = {.type = NOTE_CLAIM, .id = local->id, .terms = *terms}, .key = key, .text = path};
    return note_send(workflow, key_home(workflow, key), &note);
}

int workflow_wait(struct workflow *workflow, void *owner, void *request, uint64_t claim, bool exists)
{
    struct local_claim *local = find_local_claim(workflow, claim);
    if (!local || local->owner != owner)
        return -ENOENT;
    if (local->request)
        return -EBUSY;

    local->request = request;
    if (local->news || local->verdict != VERDICT_WAIT) {
        deliver(workflow, local);
        return 0;
    }
    double now = workflow_now(workflow);
    local->answer_at = now + fmin(fmax((now - local->since) / 10, LOOK_SOONEST), LOOK_LATEST);
    DL_APPEND(workflow->polling, local);
    tell_home(workflow, local, NOTE_LOOK, exists);
    return 0;
}

static void release(struct workflow *workflow, struct local_claim *local, enum outcome outcome)
{
    /* A program that never heard of its grant has not touched the file. */
    bool used = local->verdict > VERDICT_WAIT && !local->news;
    if (local->request)
        answer(workflow, local, -ECANCELED);
    tell_home(workflow, local, NOTE_RELEASE, (int)(used ? outcome : OUTCOME_NOTHING));
    drop_local_claim(workflow, local);
}

int workflow_release(struct workflow *workflow, void *owner, uint64_t claim, enum outcome outcome)
{
    struct local_claim *local = find_local_claim(workflow, claim);
    if (!local || local->owner != owner)
        return -ENOENT;
    if ((unsigned)outcome >= OUTCOME_COUNT)
        return -EINVAL;
    release(workflow, local, outcome);
    return 0;
}

void workflow_notice(struct workflow *workflow, const char *path, enum notice notice,
                     const struct program *program)
{
    struct note note = {.head = {.type = NOTE_NOTICE, .value = (int32_t)notice}, .key = path};
    if (program)
        note.head.terms.program = *program;
    note_send(workflow, key_home(workflow, path), &note);
}

int origin_on_verdict(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    if (note->head.value > VERDICT_GRANTED_ABSENT)
        return -EPROTO;
    struct local_claim *local = find_local_claim(workflow, note->head.id);
    if (!local)
        return 0;

    free(local->text);
    local->text = strdup(note->text);
    local->verdict = note->head.value;
    local->version = note->head.version;
    local->news = true;
    if (local->request)
        deliver(workflow, local);
    return 0;
}

double origin_tick(struct workflow *workflow, double now)
{
    double next = INFINITY;
    for (struct local_claim *local = workflow->polling, *after; local; local = after) {
        after = local->next;
        if (local->answer_at <= now)
            answer(workflow, local, VERDICT_WAIT);
        else
            next = fmin(next, local->answer_at);
    }
    return next;
}

void origin_forget(struct workflow *workflow, void *owner, bool is_normal)
{
    for (struct local_claim *local = workflow->local_claims, *next; local; local = next) {
        next = local->hh.next;
        if (local->owner == owner)
            release(workflow, local, is_normal ? local->at_exit : OUTCOME_DIED);
    }
}

void origin_destroy(struct workflow *workflow)
{
    for (struct local_claim *local = workflow->local_claims, *next; local; local = next) {
        next = local->hh.next;
        drop_local_claim(workflow, local);
    }
}
