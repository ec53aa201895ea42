#include "workflow/describe.h"

#include <inttypes.h>

void describe_program(FILE *out, const struct program *program)
{
    fprintf(out, "%.*s (pid %" PRId32 " on %.*s)", (int)sizeof program->name, program->name, program->pid,
            (int)sizeof program->host, program->host);
}

const char *claim_mode_name(const struct claim *claim)
{
    return claim->terms.mode == CLAIM_WRITE ? "write" : "read";
}

const char *obstacle_name(enum obstacle obstacle)
{
    static const char *const names[OBSTACLE_COUNT] = {
        [OBSTACLE_NONE] = "nothing",    [OBSTACLE_WRITER] = "writer",  [OBSTACLE_READER] = "reader",
        [OBSTACLE_QUEUE] = "turn",      [OBSTACLE_ABSENT] = "file",    [OBSTACLE_SEEN] = "next_version",
        [OBSTACLE_UNREAD] = "lockstep", [OBSTACLE_ABANDONED] = "file", [OBSTACLE_UNDECIDED] = "turn",
    };
    return names[obstacle];
}

static void describe_holder(FILE *out, const struct lock *lock, const struct claim *waiter)
{
    for (size_t i = 0; i < lock->claim_count; i++) {
        const struct claim *holder = &lock->claims[i];
        if (claim_is_held(holder) && claims_conflict(holder, waiter)) {
            fputs(", which ", out);
            describe_program(out, &holder->terms.program);
            fputs(holder->terms.mode == CLAIM_WRITE ? " is writing" : " is reading", out);
            return;
        }
    }
}

void describe_wait(FILE *out, const struct lock *lock, const struct claim *waiter)
{
    const struct lock_facts *facts = &lock->facts;
    fprintf(out, "to %s %s", claim_mode_name(waiter), lock->path);
    switch (waiter->obstacle) {
    case OBSTACLE_QUEUE:
        fputs(", for which another program asked first", out);
        break;
    case OBSTACLE_ABSENT:
        fputs(waiter->terms.exists ? ", which was emptied to be written anew" : ", which does not exist yet",
              out);
        break;
    case OBSTACLE_SEEN:
        fprintf(out, " again, and has read its latest version, %" PRIu64, facts->version);
        break;
    case OBSTACLE_UNREAD:
        fprintf(out, ", whose version %" PRIu64 " has had %" PRIu32 " of its %" PRIu32 " readers",
                facts->version, facts->read_count, facts->readers);
        break;
    default:
        describe_holder(out, lock, waiter);
    }
}

void describe_abandoned(FILE *out, const struct lock *lock)
{
    fprintf(out, "%s is incomplete: ", lock->path);
    describe_program(out, &lock->facts.author);
    fputs(" ended before it closed the file. Write it again, or unset ENABLE_WORKFLOW to read what there is.",
          out);
}

void describe_columns(FILE *out)
{
    fputs("# state\tversion\tpath\tholders\twaiters\n", out);
}

/* Keeps a field to one column of one line. */
static void print_field(FILE *out, const char *text, size_t most)
{
    for (size_t i = 0; i < most && text[i]; i++) {
        if ((unsigned char)text[i] < ' ' || text[i] == '\\')
            fprintf(out, "\\%03o", (unsigned)text[i]);
        else
            fputc(text[i], out);
    }
}

static void print_claims(FILE *out, const struct lock *lock, bool held)
{
    char separator = '\t';
    for (size_t i = 0; i < lock->claim_count; i++) {
        const struct claim *claim = &lock->claims[i];
        const struct program *program = &claim->terms.program;
        if (claim_is_held(claim) != held)
            continue;
        fprintf(out, "%c%s:", separator, claim_mode_name(claim));
        print_field(out, program->name, sizeof program->name);
        fprintf(out, ":%" PRId32 "@", program->pid);
        print_field(out, program->host, sizeof program->host);
        separator = ',';
    }
    if (separator == '\t')
        fputs("\t-", out);
}

void describe_lock(FILE *out, const struct lock *lock)
{
    fprintf(out, "%s\t", state_name(lock->facts.state));
    if (lock->facts.content == CONTENT_ABANDONED)
        fputs("incomplete\t", out);
    else
        fprintf(out, "%" PRIu64 "\t", lock->facts.version);
    print_field(out, lock->path, SIZE_MAX);
    print_claims(out, lock, true);
    print_claims(out, lock, false);
    fputc('\n', out);
}

bool lock_is_shown(const struct lock *lock)
{
    if (lock->key[0] != INODE_KEY_MARK)
        return lock->claim_count > 0 || lock->facts.content != CONTENT_REMOVED;
    for (size_t i = 0; i < lock->claim_count; i++)
        if (!claim_is_held(&lock->claims[i]))
            return true;
    return false;
}
