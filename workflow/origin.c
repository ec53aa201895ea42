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

struct ticket {
    uint64_t id;
    void *owner;
    void *request; /* NULL between two calls. */
    double since;
    double answer_at;

    int32_t verdict; /* The home's latest, or -errno. */
    uint64_t version;
    char *text;
    bool news; /* The program has not heard the latest verdict. */
    uint64_t heard_version;

    struct ticket *prev, *next; /* In `polling`. */
    UT_hash_handle hh;
    char key[];
};

static struct ticket *find_ticket(const struct workflow *workflow, uint64_t id)
{
    struct ticket *ticket;
    HASH_FIND(hh, workflow->tickets, &id, sizeof id, ticket);
    return ticket;
}

static void drop_ticket(struct workflow *workflow, struct ticket *ticket)
{
    HASH_DEL(workflow->tickets, ticket); // NOLINT(clang-analyzer-unix.Malloc): it cannot follow uthash.
    free(ticket->text);
    free(ticket);
}

static void tell_home(struct workflow *workflow, const struct ticket *ticket, enum note_type type, int value)
{
    struct note note = {
        .head = {.type = type, .value = value, .id = ticket->id, .version = ticket->heard_version},
        .key = ticket->key,
    };
    note_send(workflow, key_home(workflow, ticket->key), &note);
}

static void answer(struct workflow *workflow, struct ticket *ticket, int32_t verdict)
{
    struct workflow_answer answer = {
        .status = verdict < 0 ? verdict : 0,
        .verdict = verdict < 0 ? VERDICT_WAIT : (enum verdict)verdict,
        .claim = ticket->id,
        .text = ticket->text ? ticket->text : "",
    };
    workflow->host.answer(workflow->host.arg, ticket->request, &answer);
    ticket->request = NULL;
    if (ticket->prev) {
        DL_DELETE(workflow->polling, ticket);
        ticket->prev = NULL;
    }
}

static void deliver(struct workflow *workflow, struct ticket *ticket)
{
    answer(workflow, ticket, ticket->verdict);
    ticket->news = false;
    ticket->heard_version = ticket->version;
    if (ticket->verdict < 0)
        drop_ticket(workflow, ticket);
}

int workflow_claim(struct workflow *workflow, void *owner, void *request, const char *key, const char *path,
                   const struct claim_terms *terms)
{
    size_t length = strlen(key);
    if (length == 0 || length >= TEXT_MAX || terms->mode >= CLAIM_MODE_COUNT || !(terms->timeout >= 0))
        return -EINVAL;
    struct ticket *ticket = calloc(1, sizeof *ticket + length + 1);
    if (!ticket)
        return -ENOMEM;
    memcpy(ticket->key, key, length + 1);
    ticket->id = workflow_new_id(workflow);
    ticket->owner = owner;
    ticket->request = request;
    ticket->since = workflow_now(workflow);
    HASH_ADD(hh, workflow->tickets, id, sizeof ticket->id, ticket);
    if (!ticket->hh.tbl) {
        free(ticket);
        return -ENOMEM;
    }

    struct note note = {
        .head = {.type = NOTE_CLAIM, .id = ticket->id, .terms = *terms}, .key = key, .text = path};
    return note_send(workflow, key_home(workflow, key), &note);
}

int workflow_wait(struct workflow *workflow, void *owner, void *request, uint64_t claim, bool exists)
{
    struct ticket *ticket = find_ticket(workflow, claim);
    if (!ticket || ticket->owner != owner)
        return -ENOENT;
    if (ticket->request)
        return -EBUSY;

    ticket->request = request;
    if (ticket->news || ticket->verdict != VERDICT_WAIT) {
        deliver(workflow, ticket);
        return 0;
    }
    double now = workflow_now(workflow);
    ticket->answer_at = now + fmin(fmax((now - ticket->since) / 10, LOOK_SOONEST), LOOK_LATEST);
    DL_APPEND(workflow->polling, ticket);
    tell_home(workflow, ticket, NOTE_LOOK, exists);
    return 0;
}

static void release(struct workflow *workflow, struct ticket *ticket, enum outcome outcome)
{
    /* A program that never heard of its grant has not touched the file. */
    bool used = ticket->verdict > VERDICT_WAIT && !ticket->news;
    if (ticket->request)
        answer(workflow, ticket, -ECANCELED);
    tell_home(workflow, ticket, NOTE_RELEASE, (int)(used ? outcome : OUTCOME_NOTHING));
    drop_ticket(workflow, ticket);
}

int workflow_release(struct workflow *workflow, void *owner, uint64_t claim, enum outcome outcome)
{
    struct ticket *ticket = find_ticket(workflow, claim);
    if (!ticket || ticket->owner != owner)
        return -ENOENT;
    if ((unsigned)outcome >= OUTCOME_COUNT)
        return -EINVAL;
    release(workflow, ticket, outcome);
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
    struct ticket *ticket = find_ticket(workflow, note->head.id);
    if (!ticket)
        return 0;

    free(ticket->text);
    ticket->text = strdup(note->text);
    ticket->verdict = note->head.value;
    ticket->version = note->head.version;
    ticket->news = true;
    if (ticket->request)
        deliver(workflow, ticket);
    return 0;
}

double origin_tick(struct workflow *workflow, double now)
{
    double next = INFINITY;
    for (struct ticket *ticket = workflow->polling, *after; ticket; ticket = after) {
        after = ticket->next;
        if (ticket->answer_at <= now)
            answer(workflow, ticket, VERDICT_WAIT);
        else
            next = fmin(next, ticket->answer_at);
    }
    return next;
}

void origin_forget(struct workflow *workflow, void *owner)
{
    for (struct ticket *ticket = workflow->tickets, *next; ticket; ticket = next) {
        next = ticket->hh.next;
        if (ticket->owner == owner)
            release(workflow, ticket, OUTCOME_DIED);
    }
}

void origin_destroy(struct workflow *workflow)
{
    for (struct ticket *ticket = workflow->tickets, *next; ticket; ticket = next) {
        next = ticket->hh.next;
        drop_ticket(workflow, ticket);
    }
}
