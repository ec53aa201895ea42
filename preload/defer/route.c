#include "preload/interpose.h"

#include "preload/defer/route.h"

#include "common/direct_calls.h"
#include "common/paths.h"
#include "preload/defer/process.h"
#include "preload/defer/stand_in.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST (PATH_MAX - sizeof "/.")

/* While a path is being built, the root is an empty text. */
struct building {
    struct route *route;
    size_t length;
    size_t certain; /* This many bytes of the path are known to have no links. */
    const char *rest;

    /* Only `route_resolve` uses these. */
    char (*texts)[2 * PATH_MAX];
    bool follows;
    int links;
};

static void cut_to(struct building *building, size_t length)
{
    building->route->path[building->length = length] = '\0';
    if (building->certain > length)
        building->certain = length;
}

static int begin(struct building *building)
{
    struct route *route = building->route;
    int found = 0;

    route->path[0] = '\0';
    if (*route->given != '/')
        found = route->folder == AT_FDCWD
                    ? direct_result(syscall(SYS_getcwd, route->path, PATH_MAX) < 0 ? -1 : 0)
                    : descriptor_path(route->folder, route->path);
    if (found < 0 || (*route->path && *route->path != '/'))
        return -ENOENT;
    building->certain = strcmp(route->path, "/") == 0 ? 0 : strlen(route->path);
    building->rest = route->given;
    cut_to(building, building->certain);
    route->is_detour |= found;
    route->is_inside |= is_deferred(route->path);
    return 0;
}

static int check_is_folder(const char *path)
{
    struct name_reply reply = {.verdict = NAME_ON_DISK};
    struct stat status;

    if (is_deferred(path)) {
        const struct borrowed borrowed = client_borrow(path);

        if (borrowed.client)
            client_name_call(
                borrowed.client,
                &(struct name_request){{.verb = NAME_LOOK, .is_resolved = true, .wants_folder = {true}},
                                       .path = path},
                &reply);
        client_give_back(borrowed);
    }
    if (reply.verdict == NAME_SERVED)
        return reply.error;
    return direct_stat(AT_FDCWD, path, &status, 0)
               ?: !S_ISDIR(status.st_mode)                                       ? -ENOTDIR
              : direct_result(syscall(SYS_faccessat, AT_FDCWD, path, X_OK)) != 0 ? -EACCES
                                                                                 : 0;
}

static int go_up(struct building *building)
{
    struct route *route = building->route;
    const bool is_doubtful = building->length > building->certain;
    const int error = is_doubtful && building->texts ? check_is_folder(route->path) : 0;

    route->needs_links |= is_doubtful;
    route->is_detour |= is_doubtful && building->texts;
    cut_to(building, building->length > 0 ? (size_t)(strrchr(route->path, '/') - route->path) : 0);
    return error;
}

/* If the last part is a link, puts its target before the rest. */
static int follow_link(struct building *building, size_t before)
{
    struct route *route = building->route;
    char *text = building->texts[building->links % 2];
    const long length = syscall(SYS_readlinkat, AT_FDCWD, route->path, text, PATH_MAX);

    if (length <= 0)
        return 0;
    if (++building->links > MOST_LINKS)
        return -ELOOP;
    if (strlen(building->rest) >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(text + length, building->rest, strlen(building->rest) + 1);
    building->rest = text;
    cut_to(building, *text == '/' ? 0 : before);
    route->is_detour = true;
    return 0;
}

static int go_down(struct building *building, const char *part, size_t length)
{
    struct route *route = building->route;
    const size_t before = building->length;

    if (before + 1 + length > LONGEST)
        return -ENAMETOOLONG;
    route->path[before] = '/';
    memcpy(route->path + before + 1, part, length);
    cut_to(building, before + 1 + length);
    const char *real = real_spelling(route->path);
    if (real && strlen(real) <= LONGEST && (*building->rest || is_deferred(real))) {
        building->length = building->certain = (size_t)(stpcpy(route->path, real) - route->path);
        route->is_link = !*building->rest;
    }
    const bool is_inside = is_deferred(route->path);
    route->is_inside |= is_inside;
    if (!building->texts || (!*building->rest && !building->follows) ||
        (!is_inside && !route->needs_links && building->links == 0))
        return 0;
    return follow_link(building, before);
}

static int build(struct building *building)
{
    struct route *route = building->route;
    int error = begin(building);

    route->wants_folder = route->ends_in_dot = false;
    while (!error && *building->rest) {
        const char *part = building->rest + strspn(building->rest, "/");
        const size_t length = strcspn(part, "/");
        const bool is_dots = length > 0 && length <= 2 && strspn(part, ".") == length;

        building->rest = part + length;
        route->wants_folder = length == 0 || is_dots;
        route->ends_in_dot = length == 0 ? route->ends_in_dot : is_dots;
        if (length > 0 && (!is_dots || length == 2))
            error = is_dots ? go_up(building) : go_down(building, part, length);
    }
    if (building->length == 0)
        memcpy(route->path, "/", 2);
    return error;
}

bool route_find(struct route *route, int folder, const char *given)
{
    route->folder = folder;
    route->given = given;
    route->is_inside = route->needs_links = route->is_detour = route->is_link = false;
    return given && *given && strnlen(given, PATH_MAX) < PATH_MAX &&
           build(&(struct building){.route = route}) == 0;
}

int route_resolve(struct route *route, bool follows)
{
    struct building building = {
        .route = route, .texts = malloc(2 * sizeof *building.texts), .follows = follows};
    const int error = building.texts ? build(&building) : -ENOMEM;

    free((void *)building.texts);
    return error;
}

const char *route_for_disk(struct route *route)
{
    if (!route->is_detour)
        return route->given;
    if (route->wants_folder)
        stpcpy(route->path + strlen(route->path), route->ends_in_dot ? "/." : "/");
    route->wants_folder = false;
    return route->path;
}
