#include "preload/interpose.h"

#include "preload/defer/detour.h"

#include "common/direct_calls.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"
#include "preload/defer/inodes.h"
#include "preload/defer/stand_in.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static bool concerns_us(const struct route *route, const struct name_terms *terms)
{
    if (route->is_link && !terms->follows)
        return false;
    return route->is_inside || (terms->verb >= NAME_USE_ALL && is_above_deferred(route->path));
}

bool path_is_deferred(int folder, const char *path)
{
    const int saved = errno;
    struct route route;
    const bool is_one = capture && !is_connecting() && route_find(&route, folder, path) && route.is_inside;

    errno = saved;
    return is_one;
}

static void add_own_terms(struct name_terms *terms, const struct borrowed *borrowed, const char *path)
{
    const struct settings *settings = client_settings(borrowed->client);

    if (terms->verb == NAME_MAKE_FOLDER || terms->flags & O_CREAT) {
        terms->umask = process_umask();
        terms->group = getegid();
    }
    terms->is_privileged = terms->verb == NAME_OPEN && !(terms->flags & O_EXCL) && process_is_privileged();
    if (terms->verb == NAME_OPEN && terms->kind == KIND_MPI_IO) {
        terms->may_draft &= borrowed->is_shared;
        return;
    }
    terms->flush = (uint8_t)(pattern_list_matches(settings->scratch, path) ? FLUSH_OFF : settings->flush);
    terms->may_draft = (terms->verb != NAME_OPEN || (terms->may_draft && borrowed->is_shared)) &&
                       settings_allow_drafts(settings) && !pattern_list_matches(settings->exclude, path);
}

/* Returns SERVED, TO_DISK or -errno. A failure of the request itself is also told to the user, who would not
 * guess its cause from an errno. */
static int outcome(int error, const struct name_reply *reply)
{
    if (error)
        log_warning("%s", explanation(error));
    return error ?: reply->verdict != NAME_SERVED ? TO_DISK : reply->error;
}

static int ask(struct detour *detour)
{
    struct name_terms *terms = &detour->request.terms;
    struct route *route = &detour->route;
    int error = 0;

    for (bool resolves = route->needs_links;; resolves = true) {
        if (resolves && (error = route_resolve(route, terms->follows)) != 0) {
            route->is_detour = false;
            return error == -ELOOP && !is_stand_in(route->folder) ? TO_DISK : error;
        }
        terms->is_resolved = resolves;
        terms->wants_folder[0] = route->wants_folder;
        if (route->ends_in_dot &&
            (terms->verb == NAME_TAKE || terms->verb == NAME_MAKE_FOLDER || terms->verb == NAME_REMOVE_FILE ||
             terms->verb == NAME_REMOVE_FOLDER || terms->flags & O_CREAT))
            terms->verb = NAME_USE; /* The disk refuses these calls on a path that ends in a dot. */
        if (detour->request.names) {
            free(*detour->request.names);
            *detour->request.names = NULL;
        }
        error = client_name_call(detour->borrowed.client, &detour->request, &detour->reply);
        if (error || detour->reply.verdict != NAME_UNRESOLVED)
            return outcome(error, &detour->reply);
    }
}

int detour_begin(struct detour *detour, int folder, const char *path, struct name_request request)
{
    struct route *route = &detour->route;

    detour->path = path;
    detour->saved_errno = errno;
    detour->borrowed = (struct borrowed){0};
    detour->reply.pin = 0;
    detour->is_deferred =
        capture && !is_connecting() && route_find(route, folder, path) && concerns_us(route, &request.terms);
    if (!detour->is_deferred) {
        errno = detour->saved_errno;
        return TO_DISK;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &detour->cancel_state);
    detour->request = request;
    detour->request.path = route->path;
    detour->borrowed = client_borrow(route->path);
    if (detour->borrowed.client)
        add_own_terms(&detour->request.terms, &detour->borrowed, route->path);
    const int way = detour->borrowed.client ? ask(detour) : detour->borrowed.refusal ?: TO_DISK;
    if (way == SERVED && detour->reply.status.id)
        inodes_note_meeting(hash_name(route->path), &detour->reply.status);
    if (way == TO_DISK) {
        inodes_follow(hash_name(route->path), detour->borrowed.client);
        detour->path = route_for_disk(route);
    }
    pthread_setcancelstate(detour->cancel_state, NULL);
    errno = detour->saved_errno;
    return way;
}

void detour_end(struct detour *detour, bool is_gone)
{
    const int saved = errno;

    if (!detour->borrowed.client)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &detour->cancel_state);
    client_unpin(detour->borrowed.client, detour->reply.pin, is_gone);
    client_give_back(detour->borrowed);
    pthread_setcancelstate(detour->cancel_state, NULL);
    errno = saved;
}

static int ask_to_rename(struct borrowed *borrowed, struct route ends[2], unsigned flags)
{
    struct name_request request = {{.verb = NAME_RENAME}, .path = ends[0].path, .other = ends[1].path};
    struct name_reply reply;
    int error = 0;

    add_own_terms(&request.terms, borrowed, ends[1].path);
    request.terms.flags = flags;
    for (bool resolves = ends[0].needs_links || ends[1].needs_links;; resolves = true) {
        for (int i = 0; i < 2; i++) {
            if (resolves && (error = route_resolve(&ends[i], false)) != 0)
                return error;
            request.terms.wants_folder[i] = ends[i].wants_folder;
        }
        request.terms.is_resolved = resolves;
        error = client_name_call(borrowed->client, &request, &reply);
        if (error || reply.verdict != NAME_UNRESOLVED)
            return outcome(error, &reply);
    }
}

int detour_rename(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    const int saved = errno;
    struct route ends[2];
    int way = TO_DISK;
    int cancel_state;

    if (capture && !is_connecting() && route_find(&ends[0], from_folder, from) &&
        route_find(&ends[1], to_folder, to) && ends[0].is_inside && ends[1].is_inside &&
        !ends[0].ends_in_dot && !ends[1].ends_in_dot) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        struct borrowed borrowed = client_borrow(ends[0].path);
        way = borrowed.client ? ask_to_rename(&borrowed, ends, flags) : TO_DISK;
        client_give_back(borrowed);
        pthread_setcancelstate(cancel_state, NULL);
    }
    errno = saved;
    return way;
}

int prepare_descriptor(int fd, enum name_verb verb)
{
    struct detour detour;
    struct stat status;
    const bool replaces = is_stand_in(fd);

    if (!capture || fd < 0 || capture->is_captured(fd) || (!replaces && verb == NAME_USE))
        return 0;
    if (!replaces && (direct_fstat(fd, &status) != 0 || !S_ISDIR(status.st_mode)))
        return 0;
    const int way = detour_begin(&detour, fd, ".", ASKING(.verb = verb));
    const int error = way != TO_DISK ? way : replaces ? stand_in_replace(fd, detour.route.path) : 0;
    detour_end(&detour, false);
    return error;
}

void prepare_reopening(const char *path)
{
    static const char *const prefixes[] = {"/proc/self/fd/", "/dev/fd/"};

    for (size_t i = 0; capture && path && i < sizeof prefixes / sizeof *prefixes; i++) {
        if (!starts_with(path, prefixes[i]))
            continue;
        const int fd = (int)strtol(path + strlen(prefixes[i]), NULL, 10);
        capture->draft_call(fd, (struct draft_terms){.action = DRAFT_LEAVE}, NULL);
        prepare_descriptor(fd, NAME_USE);
    }
}
