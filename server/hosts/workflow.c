#include "server/hosts/workflow.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/json_text.h"
#include "common/whole_io.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"
#include "server/runtime/loop.h"
#include "server/runtime/task.h"
#include "workflow/describe.h"
#include "workflow/workflow.h"

#include <math.h>
#include <stdio.h>

#define LEAST_PAUSE 0.001

struct workflow_service {
    struct workflow *workflow;
    double alarm_at; /* When the earliest alarm that is set is due, or INFINITY. */
    char *mirror;    /* The newest content of the state file, if it is not written yet. */
    size_t mirror_length;
    bool is_mirroring;
    char path[PATH_MAX];
};

/* A request that waits for the service's answer. */
struct pending {
    struct request *request;
    struct event answered;
    int status;
};

static double now(void *server)
{
    (void)server;
    return seconds_now();
}

static void send_bytes(void *server, int to, const void *bytes, size_t length)
{
    peer_post(server, to, with_tail(TO_PEER(workflow, 0), bytes, length));
}

static void answer(void *server, void *request, const struct workflow_answer *given)
{
    struct pending *pending = request;
    const char *text = given->text ? given->text : "";
    struct claim_reply *reply = reply_room(pending->request, sizeof *reply + strlen(text));

    (void)server;
    *reply = (struct claim_reply){given->claim, given->verdict};
    memcpy(reply + 1, text, strlen(text) + 1);
    pending->status = given->status;
    event_set(&pending->answered);
}

struct mirroring {
    const char *path;
    char *text;
    size_t length;
};

/* Nothing depends on the state file, so a failure to write it is no error. */
static int write_mirror(void *arg)
{
    const struct mirroring *mirroring = arg;
    char fresh[PATH_MAX + 8];

    snprintf(fresh, sizeof fresh, "%s.new", mirroring->path);
    int fd = direct_open(AT_FDCWD, fresh, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return 0;
    if (write_fully(fd, mirroring->text, mirroring->length, 0) == 0)
        direct_rename(AT_FDCWD, fresh, AT_FDCWD, mirroring->path, 0);
    close(fd);
    return 0;
}

static void keep_mirror(void *arg)
{
    struct server *server = arg;
    struct workflow_service *service = server->workflow;

    while (service->mirror) {
        struct mirroring mirroring = {service->path, service->mirror, service->mirror_length};

        service->mirror = NULL;
        disk_run(server, LANE_STATE_FOLDER, write_mirror, &mirroring);
        free(mirroring.text);
    }
    service->is_mirroring = false;
}

static void mirror(void *server, char *text, size_t length)
{
    struct workflow_service *service = ((struct server *)server)->workflow;

    free(service->mirror);
    service->mirror = text;
    service->mirror_length = length;
    task_start_once(&service->is_mirroring, keep_mirror, server);
}

static void on_alarm(void *arg);

/* Follows each call of the service, and passes its result on. */
static int tick(struct workflow_service *service, int result)
{
    const double due = workflow_tick(service->workflow);

    if (due < service->alarm_at) {
        service->alarm_at = due;
        loop_after(fmax(due - seconds_now(), LEAST_PAUSE), on_alarm, service);
    }
    return result;
}

static void on_alarm(void *arg)
{
    struct workflow_service *service = arg;

    /* An alarm that an earlier one overtook must not start a second series of them. */
    if (seconds_now() >= service->alarm_at - 2 * LEAST_PAUSE)
        service->alarm_at = INFINITY;
    tick(service, 0);
}

void workflow_host_start(struct server *server)
{
    struct workflow_host host = {server->rank, server->count, server, now, send_bytes, answer, mirror};
    struct workflow_service *service = server->workflow = NEW(struct workflow_service);

    service->workflow = must_have(workflow_create(&host));
    service->alarm_at = INFINITY;
    snprintf(service->path, sizeof service->path, "%s/%s.workflow", server->settings.state_dir,
             server->settings.instance);
}

void workflow_host_remove_state(const struct server *server)
{
    char fresh[PATH_MAX + 8];

    snprintf(fresh, sizeof fresh, "%s.new", server->workflow->path);
    direct_unlink(AT_FDCWD, fresh, 0);
    direct_unlink(AT_FDCWD, server->workflow->path, 0);
}

static struct workflow *workflow_of(const struct request *request)
{
    return request->server->workflow->workflow;
}

int on_workflow(struct request *request, const struct workflow_message *message)
{
    (void)message;
    must(workflow_receive(workflow_of(request), request->peer, request->tail, request->tail_length));
    return tick(request->server->workflow, 0);
}

static int await(struct pending *pending, int error)
{
    if (tick(pending->request->server->workflow, error))
        return error;
    event_wait(&pending->answered);
    const char *text = pending->request->reply->body + sizeof(struct claim_reply);
    return pending->status ? explain(pending->status, "%s", *text ? text : error_text(pending->status)) : 0;
}

static struct program terminated(struct program program)
{
    program.name[sizeof program.name - 1] = program.host[sizeof program.host - 1] = '\0';
    return program;
}

int on_claim(struct request *request, const struct claim_message *message)
{
    struct pending pending = {.request = request};
    struct claim_terms terms = message->terms;
    const char *path = request_second_text(request);

    if (!*request->tail || !path || request->tail_length > 2 * (size_t)PATH_MAX ||
        terms.mode >= CLAIM_MODE_COUNT || !(terms.timeout >= 0))
        return -EINVAL;
    terms.program = terminated(terms.program);
    return await(&pending, workflow_claim(workflow_of(request), request->session, &pending, request->tail,
                                          path, &terms));
}

int on_claim_wait(struct request *request, const struct claim_wait_message *message)
{
    struct pending pending = {.request = request};

    return await(&pending, workflow_wait(workflow_of(request), request->session, &pending, message->claim,
                                         message->exists));
}

int on_claim_release(struct request *request, const struct claim_release_message *message)
{
    if (message->outcome >= OUTCOME_COUNT)
        return -EINVAL;
    return tick(request->server->workflow,
                workflow_release(workflow_of(request), request->session, message->claim, message->outcome));
}

int on_name_changed(struct request *request, const struct name_changed_message *message)
{
    struct program program = terminated(message->program);

    if (*request->tail != '/' || request->tail_length >= PATH_MAX)
        return -EINVAL;
    workflow_notice(workflow_of(request), request->tail, message->removed ? NOTICE_REMOVED : NOTICE_REPLACED,
                    &program);
    return tick(request->server->workflow, 0);
}

int on_gate_shut(struct request *request, const struct gate_shut_message *message)
{
    uint64_t gate;
    int error = workflow_gate_shut(workflow_of(request), request->session, &gate);

    (void)message;
    return error ? error : reply_with(request, &gate, sizeof gate);
}

int on_gate_wait(struct request *request, const struct gate_wait_message *message)
{
    struct pending pending = {.request = request};

    return await(&pending,
                 workflow_gate_wait(workflow_of(request), request->session, &pending, message->gate));
}

int on_gate_open(struct request *request, const struct gate_open_message *message)
{
    workflow_gate_open(workflow_of(request), request->session, message->gate);
    return 0;
}

void workflow_host_forget(struct server *server, struct session *session, bool is_normal)
{
    workflow_forget(server->workflow->workflow, session, is_normal);
    tick(server->workflow, 0);
}

void workflow_host_notice(struct server *server, const char *path, enum notice notice)
{
    workflow_notice(server->workflow->workflow, path, notice, NULL);
    tick(server->workflow, 0);
}

static json_t *describe_claim(const struct claim *claim)
{
    const struct program *program = &claim->terms.program;
    json_t *described = json_pack("{s:o,s:i,s:o,s:s,s:f}", "program", json_text(program->name), "pid",
                                  program->pid, "host", json_text(program->host), "mode",
                                  claim_mode_name(claim), "seconds", seconds_now() - claim->since);

    if (!claim_is_held(claim))
        json_object_set_new(described, "for", json_string(obstacle_name(claim->obstacle)));
    return described;
}

static void add_lock(void *locks, const struct lock *lock)
{
    json_t *holders = json_array();
    json_t *waiters = json_array();

    for (const struct claim *claim = lock->claims; claim < lock->claims + lock->claim_count; claim++)
        json_array_append_new(claim_is_held(claim) ? holders : waiters, describe_claim(claim));
    json_t *described =
        json_pack("{s:o,s:s,s:I,s:b,s:o,s:o}", "path", json_text(lock->path), "state",
                  state_name(lock->facts.state), "version", (json_int_t)lock->facts.version, "incomplete",
                  lock->facts.content == CONTENT_ABANDONED, "holders", holders, "waiters", waiters);
    if (lock->claim_count > 0 || lock->facts.content == CONTENT_ABANDONED)
        json_array_append(locks, described);
    json_decref(described);
}

json_t *workflow_host_locks(const struct server *server)
{
    json_t *locks = json_array();

    workflow_each_lock(server->workflow->workflow, add_lock, locks);
    return locks;
}
