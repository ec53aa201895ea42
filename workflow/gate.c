/* Gates. MPI polls while it waits, so the ranks behind a waiting leader sleep in a call to their server.
 * Each server with sleepers asks the gate's origin once, and is told once. */
#include "workflow/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

/* A client of this server or, without a request, another server. */
struct sleeper {
    void *owner;
    void *request;
    int server;
    struct sleeper *next;
};

/* A gate that is not on record at its origin is open. */
struct gate {
    uint64_t id;
    void *owner; /* NULL away from the origin. */
    struct sleeper *sleepers;
    struct gate *next;
};

static struct gate *find_gate(const struct workflow *workflow, uint64_t id)
{
    struct gate *gate = workflow->gates;
    while (gate && gate->id != id)
        gate = gate->next;
    return gate;
}

static struct gate *add_gate(struct workflow *workflow, uint64_t id, void *owner)
{
    struct gate *gate = malloc(sizeof *gate);
    if (gate) {
        *gate = (struct gate){.id = id, .owner = owner, .next = workflow->gates};
        workflow->gates = gate;
    }
    return gate;
}

static int add_sleeper(struct gate *gate, struct sleeper sleeper)
{
    struct sleeper *copy = malloc(sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = sleeper;
    LL_PREPEND(gate->sleepers, copy);
    return 0;
}

static void send_gate_note(struct workflow *workflow, int to, enum note_type type, uint64_t id)
{
    note_send(workflow, to, &(struct note){.head = {.type = type, .id = id}});
}

static void wake(struct workflow *workflow, void *request, int status)
{
    struct workflow_answer answer = {.status = status, .text = ""};
    workflow->host.answer(workflow->host.arg, request, &answer);
}

static void drop_gate(struct workflow *workflow, struct gate *gate)
{
    for (struct sleeper *sleeper = gate->sleepers, *next; sleeper; sleeper = next) {
        next = sleeper->next;
        free(sleeper);
    }
    LL_DELETE(workflow->gates, gate);
    free(gate);
}

static void open_gate(struct workflow *workflow, struct gate *gate)
{
    for (struct sleeper *sleeper = gate->sleepers; sleeper; sleeper = sleeper->next) {
        if (sleeper->request)
            wake(workflow, sleeper->request, 0);
        else
            send_gate_note(workflow, sleeper->server, NOTE_GATE_OPEN, gate->id);
    }
    drop_gate(workflow, gate);
}

int workflow_gate_shut(struct workflow *workflow, void *owner, uint64_t *gate)
{
    *gate = workflow_new_id(workflow);
    return add_gate(workflow, *gate, owner) ? 0 : -ENOMEM;
}

int workflow_gate_wait(struct workflow *workflow, void *owner, void *request, uint64_t gate)
{
    int origin = id_origin(gate);
    if (origin >= workflow->host.servers)
        return -EINVAL;

    struct gate *shut = find_gate(workflow, gate);
    if (!shut && origin == workflow->host.self) {
        wake(workflow, request, 0);
        return 0;
    }
    if (!shut) {
        shut = add_gate(workflow, gate, NULL);
        if (!shut)
            return -ENOMEM;
        send_gate_note(workflow, origin, NOTE_GATE_WAIT, gate);
    }
    return add_sleeper(shut, (struct sleeper){.owner = owner, .request = request});
}

void workflow_gate_open(struct workflow *workflow, void *owner, uint64_t gate)
{
    struct gate *shut = find_gate(workflow, gate);
    if (shut && shut->owner == owner)
        open_gate(workflow, shut);
}

int gate_on_wait(struct workflow *workflow, int from, const struct note *note)
{
    struct gate *gate = find_gate(workflow, note->head.id);
    /* If the sleeper cannot be recorded it is woken at once, which costs only processor time. */
    if (!gate || add_sleeper(gate, (struct sleeper){.server = from}) < 0)
        send_gate_note(workflow, from, NOTE_GATE_OPEN, note->head.id);
    return 0;
}

int gate_on_open(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    struct gate *gate = find_gate(workflow, note->head.id);
    if (gate)
        open_gate(workflow, gate);
    return 0;
}

static void cancel_sleepers(struct workflow *workflow, struct gate *gate, const void *owner)
{
    for (struct sleeper **link = &gate->sleepers, *sleeper; (sleeper = *link);) {
        if (sleeper->owner != owner) {
            link = &sleeper->next;
            continue;
        }
        wake(workflow, sleeper->request, -ECANCELED);
        *link = sleeper->next;
        free(sleeper);
    }
}

void gates_forget(struct workflow *workflow, void *owner)
{
    for (struct gate *gate = workflow->gates, *next; gate; gate = next) {
        next = gate->next;
        cancel_sleepers(workflow, gate, owner);
        if (gate->owner == owner)
            open_gate(workflow, gate);
    }
}

void gates_destroy(struct workflow *workflow)
{
    while (workflow->gates)
        drop_gate(workflow, workflow->gates);
}
