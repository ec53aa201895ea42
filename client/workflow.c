#include "client/workflow.h"

#include "client/state.h"
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/paths.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIGNATURE_BYTES 8
#define MOST_VANISHINGS 100

/* The path with its last part kept, and with links resolved in the rest as far as that exists. */
static int resolve_folder(const char *path, char *whole)
{
    char known[PATH_MAX];
    const char *rest = path + strlen(path);

    do {
        rest = memrchr(path, '/', (size_t)(rest - path));
        if (snprintf(known, sizeof known, "%.*s", rest ? (int)(rest - path) + 1 : 1, rest ? path : ".") >=
            PATH_MAX)
            return -ENAMETOOLONG;
    } while (!realpath(known, whole) && rest);

    size_t length = rest || realpath(".", whole) ? strlen(whole) : 0;
    for (rest = rest ? rest : path; *rest; rest += strcspn(rest, "/")) {
        rest += strspn(rest, "/");
        size_t part = strcspn(rest, "/");
        if (part == 0 || (part == 1 && *rest == '.'))
            continue;
        length -= length == 1;
        length += (size_t)snprintf(whole + length, PATH_MAX - length, "/%.*s", (int)part, rest);
        if (length >= PATH_MAX)
            return -ENAMETOOLONG;
    }
    return length > 0 ? 0 : -ENOENT;
}

/* What realpath would give once the file exists. */
static int resolve(const char *path, char *whole)
{
    char target[PATH_MAX];
    char next[2 * PATH_MAX];
    int error = resolve_folder(path, whole);

    for (int links = 0; !error; links++) {
        ssize_t length = readlink(whole, target, sizeof target - 1);
        if (length < 0)
            return 0;
        target[length] = '\0';
        snprintf(next, sizeof next, "%.*s%s", *target == '/' ? 0 : (int)(strrchr(whole, '/') - whole) + 1,
                 whole, target);
        error = links < MOST_LINKS ? resolve_folder(next, whole) : -ELOOP;
    }
    return error;
}

static bool exists(const char *path)
{
    struct stat status;

    return direct_stat(AT_FDCWD, path, &status, 0) != -ENOENT;
}

static struct program this_program(const struct client *client, bool whole)
{
    const struct hello_reply *hello = &client->link.server;
    struct program program = {hello->job ? hello->job : hello->session, hello->rank, getpid(), whole, "", ""};

    snprintf(program.name, sizeof program.name, "%s", program_invocation_short_name);
    gethostname(program.host, sizeof program.host - 1);
    return program;
}

static bool is_named(const struct settings *settings, const char *path)
{
    return !settings->workflow_files[0] || pattern_list_matches(settings->workflow_files, path);
}

static struct claim_terms terms_for(const struct client *client, const struct settings *settings,
                                    const char *path, struct claim_request terms)
{
    bool named = is_named(settings, path);

    return (struct claim_terms){.program = this_program(client, terms.whole),
                                .timeout = settings->workflow_timeout,
                                .readers =
                                    named ? (uint32_t)min_u64(settings->workflow_readers, UINT32_MAX) : 0,
                                .mode = (uint8_t)terms.mode,
                                .exists = exists(path),
                                .awaits = named && terms.mode != CLAIM_WRITE && !terms.as_it_is,
                                .closes_at_exit = terms.closes_at_exit};
}

/* Returns the verdict, or -errno. */
static int claim(struct client *client, const char *key, const char *path, struct claim_terms terms,
                 uint64_t *id)
{
    char tail[2 * PATH_MAX];
    struct claim_reply reply;
    struct call call = CALL(claim, terms);

    call.tail = tail;
    call.tail_length = (size_t)snprintf(tail, sizeof tail, "%s%c%s", key, '\0', path);
    int error = link_call(&client->link, call, ANSWER(reply));
    for (bool told = false; !error && reply.verdict == VERDICT_WAIT;) {
        struct answer answer = {.fields = &reply, .size = sizeof reply, .wants_tail = true};

        error = link_call(&client->link, CALL(claim_wait, reply.claim, exists(path)), &answer);
        if (!error && reply.verdict == VERDICT_WAIT && !told && terms.mode != CLAIM_PEEK) {
            log_warning("%s waits %s", terms.program.name, (const char *)answer.tail);
            told = true;
        }
        free(answer.tail);
    }
    *id = error ? 0 : reply.claim;
    return error ? error : (int)reply.verdict;
}

enum outcome outcome_of_open(const struct file_claims *claims, bool is_writer, bool wrote,
                             uint64_t bytes_read)
{
    if (!is_writer)
        return bytes_read > 0 && bytes_read <= SIGNATURE_BYTES ? OUTCOME_NOTHING : OUTCOME_READ;
    return wrote || !claims->existed ? OUTCOME_WROTE : OUTCOME_NOTHING;
}

void client_release_claims(struct client *client, struct file_claims *claims, enum outcome outcome)
{
    for (int i = 1; i >= 0; i--) {
        if (claims->ids[i])
            link_post(&client->link, CALL(claim_release, claims->ids[i], outcome));
        claims->ids[i] = 0;
    }
}

static int claim_inode(struct client_file *file, const char *path, struct claim_terms terms,
                       struct file_claims *claims)
{
    struct file_key key;
    char name[64];
    int error = file_describe(file->fd, &key, NULL);

    if (error)
        return error;
    snprintf(name, sizeof name, "%c%" PRIx64 ".%" PRIx64 ".%" PRIx64, INODE_KEY_MARK, key.system, key.inode,
             key.birth);
    terms.readers = 0;
    terms.exists = true;
    int verdict = claim(file->client, name, path, terms, &claims->ids[1]);
    return verdict < 0 ? verdict : 0;
}

int client_claim_and_open(struct client *client, const struct open_request *request,
                          struct claim_request wanted, struct client_file **file, struct file_claims *claims)
{
    struct open_request coupled = *request;
    struct claim_terms terms;
    char path[PATH_MAX];
    struct held_error held;
    int error = resolve(request->path, path);

    if (error)
        return explain(error, "cannot open %s: %s", request->path, error_text(error));
    coupled.coupled = true;
    /* A file that is deleted between the grant and the open is waited for again. */
    for (int tries = 0, verdict = VERDICT_GRANTED; verdict == VERDICT_GRANTED && tries < MOST_VANISHINGS;
         tries++) {
        terms = terms_for(client, request->settings, path, wanted);
        verdict = claim(client, path, path, terms, &claims->ids[0]);
        if (verdict < 0)
            return verdict;
        claims->existed = exists(path);
        error = client_open(client, &coupled, file);
        if (error)
            client_release_claims(client, claims, OUTCOME_NOTHING);
        if (error != -ENOENT || !terms.awaits)
            break;
    }
    if (error || (error = claim_inode(*file, path, terms, claims)) == 0)
        return error;
    error_hold(&held, error);
    client_close(*file);
    client_release_claims(client, claims, OUTCOME_NOTHING);
    return error_restore(&held);
}

int client_before_change(struct client *client, const struct settings *settings, const char *path,
                         enum outcome change, struct file_claims *claims)
{
    char whole[PATH_MAX];

    if (!settings->workflow || (change == OUTCOME_EMPTIED ? resolve : resolve_folder)(path, whole) != 0)
        return 0;
    struct claim_terms terms =
        terms_for(client, settings, whole, (struct claim_request){.mode = CLAIM_WRITE});
    /* Programs that have the file open are not hurt by a rename or an unlink, so those wait only in lockstep.
     * A user's `rm`, which is part of no job, never waits. */
    if (change != OUTCOME_EMPTIED &&
        (terms.readers == 0 || (change == OUTCOME_REMOVED && !client->link.server.job)))
        return 0;
    int verdict = claim(client, whole, whole, terms, &claims->ids[0]);
    return verdict < 0 ? verdict : 0;
}

void client_after_change(struct client *client, const char *path, enum outcome change,
                         struct file_claims *claims)
{
    struct call call = CALL(name_changed, this_program(client, false), change == OUTCOME_REMOVED);
    char whole[PATH_MAX];

    call.tail = whole;
    if (claims->ids[0]) {
        client_release_claims(client, claims, change);
    } else if (change != OUTCOME_NOTHING && resolve_folder(path, whole) == 0) {
        call.tail_length = strlen(whole);
        link_post(&client->link, call);
    }
}

int client_gate_shut(struct client *client, uint64_t *gate)
{
    return link_call(&client->link, CALL(gate_shut, 0), ANSWER(*gate));
}

int client_gate_wait(struct client *client, uint64_t gate)
{
    return link_call(&client->link, CALL(gate_wait, gate), NULL);
}

void client_gate_open(struct client *client, uint64_t gate)
{
    link_post(&client->link, CALL(gate_open, gate));
}
