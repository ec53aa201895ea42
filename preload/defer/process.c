#include "preload/interpose.h"

#include "preload/defer/process.h"

#include "common/abandoned.h"
#include "common/log.h"
#include "common/mark.h"
#include "common/paths.h"
#include "protocol/wire.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_SPELLINGS (2 * MOST_DEFERRED + 1)

const struct capture_partner *capture;

static struct spelling {
    const char *given;
    const char *real; /* For a deferred folder itself, this is the same pointer as `given`. */
} spellings[MOST_SPELLINGS];
static size_t spelling_count;

static _Atomic mode_t current_umask;
static _Thread_local bool connecting __attribute__((tls_model("initial-exec")));

static const char *find_deferred(const char *path, bool is_above)
{
    for (const struct spelling *at = spellings; at < spellings + spelling_count; at++) {
        if (at->given == at->real &&
            (is_above ? path_is_within(at->real, path) : path_is_within(path, at->real)))
            return at->real;
    }
    return NULL;
}

bool is_deferred(const char *path)
{
    return find_deferred(path, false) != NULL;
}

bool is_above_deferred(const char *path)
{
    return find_deferred(path, true) != NULL;
}

const char *deferred_folder_of(const char *path)
{
    return find_deferred(path, false);
}

const char *deferred_folder_on(uint64_t device)
{
    struct glance glance;
    const char *first = NULL;

    for (const struct spelling *at = spellings; at < spellings + spelling_count; at++) {
        if (at->given == at->real &&
            (!first || (file_glance(AT_FDCWD, at->real, 0, &glance) == 0 && glance.device == device)))
            first = at->real;
    }
    return first;
}

const char *real_spelling(const char *path)
{
    for (const struct spelling *at = spellings; at < spellings + spelling_count; at++) {
        if (at->given != at->real && strcmp(path, at->given) == 0)
            return at->real;
    }
    return NULL;
}

mode_t process_umask(void)
{
    return current_umask;
}

bool process_is_privileged(void)
{
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    return syscall(SYS_capget, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3},
                   sets) == 0 &&
           sets[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE);
}

/* The umask is noted here, since the kernel tells it only to a caller that changes it. */
EXPORTED mode_t umask(mode_t mask)
{
    current_umask = mask & ACCESSPERMS;
    return NEXT(umask)(mask);
}

/* Without a server, a program would take the files that are still in the cache for missing, and make them
 * anew. */
static int check_mark(const char *path)
{
    static atomic_bool has_warned;
    const struct settings *settings = capture->settings();
    const char *folder = find_deferred(path, false);
    struct mark mark;

    if (!folder || !settings || folder_mark_read(folder, &mark) != 0 ||
        run_is_abandoned(settings->state_dir, mark.run))
        return 0;
    const int error = mark_refuse(folder, &mark, NULL);
    if (!atomic_exchange(&has_warned, true))
        log_warning("%s", explanation(error));
    return error;
}

struct borrowed client_borrow(const char *path)
{
    const struct client_identity tool = {.role = ROLE_TOOL, .node_size = 1};
    struct borrowed borrowed = {0};

    connecting = true;
    int error = capture->client(&borrowed.client);
    borrowed.is_shared = !error;
    if (error && error != -ECONNREFUSED && capture->settings())
        error = client_connect(capture->settings(), &tool, 0, &borrowed.client);
    if (error) {
        borrowed.client = NULL;
        borrowed.refusal = check_mark(path);
    }
    connecting = false;
    return borrowed;
}

void client_give_back(struct borrowed borrowed)
{
    if (!borrowed.is_shared)
        client_disconnect(borrowed.client);
}

bool is_connecting(void)
{
    return connecting;
}

__attribute__((constructor)) static void begin_process(void)
{
    __typeof__(&univistor_capture_partner) find =
        (__typeof__(find))dlsym(RTLD_DEFAULT, "univistor_capture_partner");
    const struct capture_partner *partner = find ? find(WIRE_VERSION) : NULL;
    char *list = getenv(DEFERRED_VARIABLE);

    if (!partner || partner->is_exempt() || !list || !(list = strdup(list)))
        return;
    for (const char *given, *real;
         spelling_count < MOST_SPELLINGS && (given = strsep(&list, ":")) && (real = strsep(&list, ":"));)
        spellings[spelling_count++] = (struct spelling){given, strcmp(given, real) == 0 ? given : real};
    umask(umask(0)); /* NOLINT(clang-analyzer-unix.Malloc): the spellings keep the list. */
    capture = partner;
}
