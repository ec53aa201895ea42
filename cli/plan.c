/* `univistor plan`: the two planners, on a machine that is only described. */
#include "flush/plan.h"
#include "cli/command.h"
#include "cli/output.h"
#include "common/text.h"
#include "common/value.h"
#include "flush/striping/stripe_plan.h"
#include "scheduler/core_plan.h"
#include "scheduler/topology.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SERVERS_LIMIT 65536
#define PROGRAMS_LIMIT 256
#define NODE_PROCESSES_LIMIT 65536

/* This function and the next leave `value` alone if the flag was not given. */
static int size_flag(const struct invocation *invocation, const char *name, uint64_t *value)
{
    const char *text = flag_value(invocation, name);
    if (text && !parse_size(text, value))
        return explain(-EINVAL, "--%s is '%s', but must be a size such as 64G", name, text);
    return 0;
}

static int count_flag(const struct invocation *invocation, const char *name, uint64_t limit, uint64_t *value)
{
    const char *text = flag_value(invocation, name);
    if (text && (!parse_count(text, value) || *value > limit))
        return explain(-EINVAL, "--%s is '%s', but must be a whole number up to %" PRIu64, name, text, limit);
    return 0;
}

static int read_stripe_request(const struct invocation *invocation, struct stripe_request *request)
{
    *request = stripe_request_from(&invocation->settings, 0, 0, NULL);
    if (!flag_given(invocation, "size") || !flag_given(invocation, "servers") ||
        !flag_given(invocation, "osts"))
        return explain(-EINVAL, "a stripe plan needs --size, --servers and --osts");

    uint64_t servers = 0;
    uint64_t osts = 0;
    uint64_t factor = 0;
    if (size_flag(invocation, "size", &request->file_size) ||
        count_flag(invocation, "servers", SERVERS_LIMIT, &servers) ||
        count_flag(invocation, "osts", UINT32_MAX, &osts) ||
        count_flag(invocation, "alpha", UINT32_MAX, &request->alpha) ||
        size_flag(invocation, "max-stripe", &request->max_size) ||
        count_flag(invocation, "max-count", UINT32_MAX, &request->max_count) ||
        size_flag(invocation, "striping-unit", &request->hints.size) ||
        count_flag(invocation, "striping-factor", INT32_MAX, &factor))
        return -EINVAL;
    request->servers = (uint32_t)servers;
    request->osts = (uint32_t)osts;
    request->hints.count = (int32_t)factor;
    return 0;
}

/* Lists the OSTs that the server writes to. They are numbered within the file's layout, since Lustre chooses
 * the real ones. */
static json_t *osts_of(const struct flush_plan *flush, uint32_t server)
{
    json_t *osts = json_array();
    struct range share = flush_plan_share(flush, server);
    if (flush_plan_share_bytes(flush, server) == 0)
        return osts;
    for (uint64_t ost = 0; ost < flush->osts; ost++)
        if (share.start + (ost + flush->osts - share.start % flush->osts) % flush->osts < share.end)
            json_array_append_new(osts, json_integer((json_int_t)ost));
    return osts;
}

static void print_runs(const json_t *numbers)
{
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        json_int_t first = json_integer_value(json_array_get(numbers, i));
        json_int_t last = first;
        printf("%s%lld", i ? "," : "", first);
        while (json_integer_value(json_array_get(numbers, i + 1)) == last + 1)
            i++, last++;
        if (last > first)
            printf("-%lld", last);
    }
}

static int show_stripes(const struct invocation *invocation)
{
    struct stripe_request request;
    struct stripe_plan plan;
    int error = read_stripe_request(invocation, &request);
    if (error || (error = stripe_plan(&request, &plan)))
        return usage_error(invocation, "%s.", explanation(error));
    struct flush_plan flush = flush_plan_make(request.file_size, request.servers, plan.size, plan.count);

    if (flag_given(invocation, "json")) {
        json_t *bytes = json_array();
        json_t *osts = json_array();
        for (uint32_t server = 0; server < flush.servers; server++) {
            json_array_append_new(bytes, json_integer((json_int_t)flush_plan_share_bytes(&flush, server)));
            json_array_append_new(osts, osts_of(&flush, server));
        }
        return print_json(json_pack("{sI si so so}", "stripe_size", (json_int_t)plan.size, "stripe_count",
                                    (int)plan.count, "server_bytes", bytes, "server_osts", osts));
    }
    printf("stripe size   %s (%" PRIu64 " bytes)\nstripe count  %" PRIu32 "\n\n%6s  %10s  OSTs\n",
           size_text(plan.size).text, plan.size, plan.count, "server", "writes");
    for (uint32_t server = 0; server < flush.servers; server++) {
        json_t *osts = osts_of(&flush, server);
        printf("%6" PRIu32 "  %10s  ", server, size_text(flush_plan_share_bytes(&flush, server)).text);
        print_runs(osts);
        putchar('\n');
        json_decref(osts);
    }
    return EXIT_SUCCESS;
}

static int read_programs(const char *text, uint32_t *programs, size_t *count)
{
    for (const char *rest = text; rest;) {
        const char *comma = strchr(rest, ',');
        char number[32] = "";
        size_t length = comma ? (size_t)(comma - rest) : strlen(rest);
        if (length < sizeof number)
            snprintf(number, sizeof number, "%.*s", (int)length, rest);
        uint64_t ranks = 0;
        if (*count == PROGRAMS_LIMIT || !parse_count(number, &ranks) || ranks == 0 ||
            ranks > NODE_PROCESSES_LIMIT)
            return explain(-EINVAL,
                           "--programs is '%s', but must list each program's ranks on the node, such as 4,2",
                           text);
        programs[(*count)++] = (uint32_t)ranks;
        rest = comma ? comma + 1 : NULL;
    }
    return 0;
}

static json_t *seats_of(const struct topology *topology, const uint32_t *cores, uint32_t count)
{
    json_t *seats = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(seats, json_pack("{si si}", "core", (int)topology->core_number[cores[i]],
                                               "numa", (int)topology->core_numa[cores[i]]));
    return seats;
}

static int print_core_json(const struct topology *topology, const struct core_request *request,
                           const uint32_t *cores)
{
    json_t *programs = json_array();
    const uint32_t *next = cores + request->servers;
    for (size_t program = 0; program < request->program_count; program++) {
        json_array_append_new(programs, seats_of(topology, next, request->programs[program]));
        next += request->programs[program];
    }
    return print_json(
        json_pack("{so so}", "servers", seats_of(topology, cores, request->servers), "programs", programs));
}

static int print_core_table(const struct topology *topology, const struct core_request *request,
                            const uint32_t *cores)
{
    printf("NUMA  core  processes (S: server; Pp.r: rank r of program p)\n");
    for (size_t core = 0; core < topology->core_count; core++) {
        printf("%4" PRIu32 "  %4" PRIu32 " ", topology->core_numa[core], topology->core_number[core]);
        const uint32_t *next = cores;
        for (uint32_t server = 0; server < request->servers; server++)
            if (*next++ == core)
                printf(" S%" PRIu32, server);
        for (size_t program = 0; program < request->program_count; program++)
            for (uint32_t rank = 0; rank < request->programs[program]; rank++)
                if (*next++ == core)
                    printf(" P%zu.%" PRIu32, program, rank);
        putchar('\n');
    }
    return EXIT_SUCCESS;
}

static int show_cores(const struct invocation *invocation)
{
    uint32_t programs[PROGRAMS_LIMIT];
    uint64_t servers = 1;
    struct core_request request = {.programs = programs, .flushing = flag_given(invocation, "flushing")};
    if (count_flag(invocation, "servers", NODE_PROCESSES_LIMIT, &servers) ||
        read_programs(flag_value(invocation, "programs"), programs, &request.program_count))
        return usage_error(invocation, "%s.", explanation(-EINVAL));
    request.servers = (uint32_t)servers;
    if (servers == 0 || core_request_processes(&request) > NODE_PROCESSES_LIMIT)
        return usage_error(invocation, "a node has at least one server, and at most %d processes.",
                           NODE_PROCESSES_LIMIT);

    struct topology topology;
    int error = topology_load(flag_value(invocation, "topology"), &topology);
    if (error)
        return error == -EINVAL ? usage_error(invocation, "%s.", explanation(error)) : fail(error);
    request.core_numa = topology.core_numa;
    request.core_count = topology.core_count;

    uint32_t *cores = calloc(core_request_processes(&request), sizeof *cores);
    error = cores ? core_plan(&request, cores) : -ENOMEM;
    int status = error                            ? fail(error)
                 : flag_given(invocation, "json") ? print_core_json(&topology, &request, cores)
                                                  : print_core_table(&topology, &request, cores);
    free(cores);
    topology_free(&topology);
    return status;
}

static int run_plan(struct invocation *invocation)
{
    const char *kind = invocation->arguments[0];
    bool stripes = strcmp(kind, "stripes") == 0;
    if (!stripes && strcmp(kind, "cores") != 0)
        return usage_error(invocation, "there is no plan of '%s': ask for 'stripes' or 'cores'.", kind);

    /* A flag's help starts with the plan that it belongs to. */
    const char *other = stripes ? "cores:" : "stripes:";
    for (const struct flag *flag = invocation->command->flags; flag->name; flag++)
        if (starts_with(flag->help, other) && flag_given(invocation, flag->name))
            return usage_error(invocation, "--%s does not apply to a plan of %s.", flag->name, kind);
    return stripes ? show_stripes(invocation) : show_cores(invocation);
}

const struct command plan_command = {
    .name = "plan",
    .usage = "stripes|cores",
    .summary = "Show a Lustre layout or a placement on cores, without running anything",
    .details = "`plan stripes` shows the layout of a file, and the bytes and OSTs that each server writes. "
               "`plan cores` shows the core of each server and rank on one node. Cores and NUMA nodes have "
               "hwloc's logical numbers.",
    .flags =
        {
            {"servers", "N", "Servers that flush the file, or that run on the node", 0},
            {"size", "SIZE", "stripes: the file's size", 0},
            {"osts", "N", "stripes: usable OSTs", 0},
            {"alpha", "N", "stripes: OSTs that one server needs to reach its full speed", 0},
            {"max-stripe", "SIZE", "stripes: the largest stripe", 0},
            {"max-count", "N", "stripes: the most OSTs for one file", 0},
            {"striping-unit", "SIZE", "stripes: the MPI hint of that name", 0},
            {"striping-factor", "N", "stripes: the MPI hint of that name", 0},
            {"topology", "TEXT",
             "cores: an XML file from lstopo, or such as 'numa:2 core:8 pu:2'; else this machine", 0},
            {"programs", "N,N...", "cores: each program's ranks on the node", 0},
            {"flushing", NULL, "cores: the paper's plan for a flush, which stacks ranks", 0},
            JSON_FLAG,
        },
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_plan,
};
