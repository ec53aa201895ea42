#include "recovery/decision.h"

#include "common/fatal.h"

#include <stdio.h>

void decision_copy(struct decision *to, const struct decision *from)
{
    to->facts = from->facts;
    must_set_text(&to->path, from->path);
    must_set_text(&to->saved, from->saved);
}

void decision_free(struct decision *decision)
{
    free(decision->path);
    free(decision->saved);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool decision_equal(const struct decision *a, const struct decision *b)
{
    return memcmp(&a->facts, &b->facts, offsetof(struct decision_facts, paths_length)) == 0 &&
           strcmp(or_empty(a->path), or_empty(b->path)) == 0 &&
           strcmp(or_empty(a->saved), or_empty(b->saved)) == 0;
}

void decision_target_path(const struct decision *decision, char path[PATH_MAX])
{
    if (decision->facts.fate == FATE_BESIDE)
        snprintf(path, PATH_MAX, "%s" PARTIAL_SUFFIX, decision->saved);
    else
        snprintf(path, PATH_MAX, "%s", decision->path);
}

void decision_store(const struct decision *decision, char **bytes, size_t *length)
{
    const char *path = or_empty(decision->path);
    const char *saved = or_empty(decision->saved);
    struct decision_facts facts = decision->facts;

    facts.paths_length = (uint32_t)round_up(strlen(path) + 1 + strlen(saved) + 1, 8);
    *bytes = must_have(realloc(*bytes, *length + sizeof facts + facts.paths_length));
    char *paths = mempcpy(*bytes + *length, &facts, sizeof facts);
    memset(paths, 0, facts.paths_length);
    memcpy(paths, path, strlen(path) + 1);
    memcpy(paths + strlen(path) + 1, saved, strlen(saved) + 1);
    *length += sizeof facts + facts.paths_length;
}

int decisions_parse(const char *bytes, size_t length,
                    void (*visit)(void *arg, const struct decision *decision), void *arg)
{
    for (const char *end = bytes + length; bytes < end;) {
        struct decision decision;

        if ((size_t)(end - bytes) < sizeof decision.facts)
            return -ERR_DAMAGED;
        memcpy(&decision.facts, bytes, sizeof decision.facts);
        const size_t room = decision.facts.paths_length;
        bytes += sizeof decision.facts;
        if (room < 2 || room > (size_t)(end - bytes) || bytes[room - 1] != '\0' ||
            strlen(bytes) == room - 1 || decision.facts.stage > DECISION_FINISHED ||
            decision.facts.failure > 0 || decision.facts.failure < -OWN_ERRORS_AFTER)
            return -ERR_DAMAGED;
        decision.path = (char *)bytes;
        decision.saved = (char *)bytes + strlen(bytes) + 1;
        visit(arg, &decision);
        bytes += room;
    }
    return 0;
}
