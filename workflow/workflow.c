/* The service's life, and the passing of notes between its parts. */
#include "workflow/internal.h"

#include "common/hash.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static note_handler *const handlers[NOTE_TYPE_COUNT] = {
    [NOTE_CLAIM] = home_on_claim,    [NOTE_LOOK] = home_on_look,         [NOTE_RELEASE] = home_on_release,
    [NOTE_NOTICE] = home_on_notice,  [NOTE_VERDICT] = origin_on_verdict, [NOTE_RECORD] = ledger_on_record,
    [NOTE_ERASE] = ledger_on_erase,  [NOTE_REFUSE] = home_on_refuse,     [NOTE_PASS] = home_on_pass,
    [NOTE_GATE_WAIT] = gate_on_wait, [NOTE_GATE_OPEN] = gate_on_open,
};

struct workflow *workflow_create(const struct workflow_host *host)
{
    struct workflow *workflow = calloc(1, sizeof *workflow);
    if (!workflow)
        return NULL;
    workflow->host = *host;
    workflow->home.publish_at = INFINITY;
    workflow->ledger.judge_at = INFINITY;
    workflow->ledger.mirror_at = INFINITY;
    return workflow;
}

void workflow_destroy(struct workflow *workflow)
{
    if (!workflow)
        return;
    origin_destroy(workflow);
    gates_destroy(workflow);
    home_destroy(workflow);
    ledger_destroy(workflow);
    free(workflow);
}

double workflow_tick(struct workflow *workflow)
{
    double now = workflow_now(workflow);
    double next = origin_tick(workflow, now);
    next = fmin(next, home_tick(workflow, now));
    return fmin(next, ledger_tick(workflow, now));
}

void workflow_forget(struct workflow *workflow, void *owner, bool is_normal)
{
    origin_forget(workflow, owner, is_normal);
    gates_forget(workflow, owner);
}

double workflow_now(const struct workflow *workflow)
{
    return workflow->host.now(workflow->host.arg);
}

uint64_t workflow_new_id(struct workflow *workflow)
{
    return (uint64_t)workflow->host.self << SERIAL_BITS | ++workflow->serial;
}

int id_origin(uint64_t id)
{
    return (int)(id >> SERIAL_BITS);
}

int key_home(const struct workflow *workflow, const char *key)
{
    const uint64_t hash = hash_name(key);

    /* The hash is folded because its low bits mix poorly. */
    return (int)((hash ^ hash >> 32) % (uint64_t)workflow->host.servers);
}

FILE *text_open(char *text)
{
    text[0] = text[TEXT_MAX - 1] = '\0';
    return fmemopen(text, TEXT_MAX - 1, "w");
}

static char *put_string(char *at, const char *text)
{
    if (text)
        at = mempcpy(at, text, strnlen(text, TEXT_MAX - 1));
    *at = '\0';
    return at + 1;
}

int note_send(struct workflow *workflow, int to, const struct note *note)
{
    char room[sizeof note->head + TEXT_MAX + TEXT_MAX];
    char *bytes = note->body ? malloc(sizeof room + note->body_length) : room;
    if (!bytes)
        return -ENOMEM;

    char *end = mempcpy(bytes, &note->head, sizeof note->head);
    end = put_string(put_string(end, note->key), note->text);
    if (note->body)
        end = mempcpy(end, note->body, note->body_length);
    workflow->host.send(workflow->host.arg, to, bytes, (size_t)(end - bytes));
    if (bytes != room)
        free(bytes);
    return 0;
}

static const char *take_string(const char **at, const char *end)
{
    const char *text = *at;
    const char *terminator = memchr(text, '\0', (size_t)(end - text));
    if (!terminator || terminator - text >= TEXT_MAX)
        return NULL;
    *at = terminator + 1;
    return text;
}

int workflow_receive(struct workflow *workflow, int from, const void *bytes, size_t length)
{
    struct note note;
    if (length < sizeof note.head)
        return -EPROTO;
    memcpy(&note.head, bytes, sizeof note.head);

    const char *at = (const char *)bytes + sizeof note.head;
    const char *end = (const char *)bytes + length;
    note.key = take_string(&at, end);
    note.text = take_string(&at, end);
    note.body = at;
    note.body_length = (size_t)(end - at);
    if (!note.key || !note.text || note.head.type >= NOTE_TYPE_COUNT ||
        id_origin(note.head.id) >= workflow->host.servers)
        return -EPROTO;
    return handlers[note.head.type](workflow, from, &note);
}
