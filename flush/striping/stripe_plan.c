#include "flush/striping/stripe_plan.h"

#include "common/log.h"

#include <errno.h>
#include <inttypes.h>

static uint64_t divide_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

struct stripe_request stripe_request_from(const struct settings *settings, uint64_t file_size,
                                          uint32_t servers, const struct stripe_hints *hints)
{
    return (struct stripe_request){
        .file_size = file_size,
        .servers = servers,
        .alpha = settings->stripe_alpha,
        .max_size = settings->stripe_max_size,
        .max_count = settings->stripe_max_count,
        .hints = hints ? *hints : (struct stripe_hints){.first_ost = -1},
    };
}

static int check(const struct stripe_request *request)
{
    if (request->osts == 0)
        return explain(-EINVAL, "there are no OSTs to stripe over: at least one is needed");
    if (request->servers == 0)
        return explain(-EINVAL, "there are no servers to write the file: at least one is needed");
    if (request->alpha == 0)
        return explain(-EINVAL, "alpha, the OSTs that one server needs, must be at least 1");
    if (request->max_count == 0)
        return explain(-EINVAL, "the largest stripe count must be at least 1");
    if (request->max_size < STRIPE_ALIGNMENT)
        return explain(-EINVAL, "the largest stripe is %" PRIu64 " bytes, but Lustre's smallest is 64 KiB",
                       request->max_size);
    if (request->file_size > OFFSET_LIMIT)
        return explain(-EINVAL, "no file can have %" PRIu64 " bytes", request->file_size);
    return 0;
}

/* How many stripes to cut the file into. */
static uint64_t piece_count(const struct stripe_request *request, uint64_t osts, uint64_t largest)
{
    /* Eq. 5 and 6, with more rounds over the OSTs if the stripes would be too large. A count that the user
     * chose is filled evenly too, however few the servers. */
    if (request->servers > osts || request->hints.count != 0)
        return round_up(max_u64(request->servers, divide_up(request->file_size, largest)), osts);
    /* Eq. 2 and 3. */
    return request->servers * min_u64(osts / request->servers, request->alpha);
}

static uint64_t stripe_size(const struct stripe_request *request, uint64_t osts)
{
    if (request->hints.size != 0)
        return round_up(min_u64(request->hints.size, STRIPE_SIZE_LIMIT), STRIPE_ALIGNMENT);
    uint64_t largest = round_down(min_u64(request->max_size, STRIPE_SIZE_LIMIT), STRIPE_ALIGNMENT);
    /* Rounding down would leave a sliver of the file for one more stripe, on an OST that has its share. */
    uint64_t size =
        round_up(divide_up(request->file_size, piece_count(request, osts, largest)), STRIPE_ALIGNMENT);
    return min_u64(max_u64(size, STRIPE_SIZE_FLOOR), largest);
}

int stripe_plan(const struct stripe_request *request, struct stripe_plan *plan)
{
    int error = check(request);
    if (error)
        return error;

    int32_t wanted = request->hints.count;
    uint64_t osts = min_u64(request->osts, STRIPE_COUNT_LIMIT);
    if (wanted >= 0)
        osts = min_u64(osts, wanted > 0 ? (uint64_t)wanted : request->max_count);

    plan->size = stripe_size(request, osts);
    /* Eq. 4. */
    uint64_t stripes = max_u64(divide_up(request->file_size, plan->size), 1);
    plan->count = (uint32_t)(wanted != 0 ? osts : min_u64(stripes, osts));
    return 0;
}
