#include "flush/plan.h"
#include "flush/striping/stripe_plan.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const struct settings defaults = {.stripe_alpha = 8, .stripe_max_size = GIB, .stripe_max_count = 2000};

static struct stripe_request request_for(uint64_t size, uint32_t servers, uint32_t osts)
{
    struct stripe_request request = stripe_request_from(&defaults, size, servers, NULL);
    request.osts = osts;
    return request;
}

static struct flush_plan planned(struct stripe_request request)
{
    struct stripe_plan plan;
    assert_int_equal(stripe_plan(&request, &plan), 0);
    return flush_plan_make(request.file_size, request.servers, plan.size, plan.count);
}

static void assert_stripes(struct flush_plan plan, uint64_t size, uint32_t count)
{
    assert_int_equal(plan.unit, size);
    assert_int_equal(plan.osts, count);
}

static void few_servers_get_alpha_osts_each(void **state)
{
    (void)state;
    struct flush_plan plan = planned(request_for(32 * GIB, 4, 248));
    assert_stripes(plan, GIB, 32);
    for (uint64_t stripe = 0; stripe < 32; stripe++)
        assert_int_equal(flush_plan_writer(&plan, stripe * GIB), stripe / 8);
    assert_stripes(planned(request_for(192 * GIB, 64, 248)), GIB, 192);
}

static void servers_512_on_248_osts_write_744_stripes_and_load_all_osts_alike(void **state)
{
    (void)state;
    struct flush_plan plan = planned(request_for(744 * (256 * MIB), 512, 248));
    assert_stripes(plan, 256 * MIB, 248);
    for (uint32_t server = 0; server < 512; server++)
        assert_in_range(flush_plan_share_bytes(&plan, server), 256 * MIB, 512 * MIB);
    /* Stripes of the largest size would come to four and a half rounds. */
    assert_stripes(planned(request_for(1240 * (900 * MIB), 512, 248)), 900 * MIB, 248);
}

static void a_capped_stripe_still_gives_each_ost_one_writer(void **state)
{
    (void)state;
    struct flush_plan plan = planned(request_for(4096 * GIB, 4, 248));
    assert_stripes(plan, GIB, 248);
    for (uint64_t stripe = 0; stripe < 4096; stripe++)
        assert_int_equal(flush_plan_writer(&plan, stripe * GIB), stripe % 248 / 62);
}

static void a_small_file_gets_one_stripe(void **state)
{
    (void)state;
    assert_stripes(planned(request_for(0, 512, 248)), MIB, 1);
    assert_stripes(planned(request_for(1, 4, 248)), MIB, 1);
    assert_stripes(planned(request_for(MIB, 512, 248)), MIB, 1);
}

static void hints_win_and_are_made_legal(void **state)
{
    (void)state;
    struct stripe_request request = request_for(64 * GIB, 4, 248);
    request.max_count = 16;
    request.hints = (struct stripe_hints){2 * GIB + 1, 100, -1};
    assert_stripes(planned(request), 2 * GIB + 64 * KIB, 100);
    request.hints = (struct stripe_hints){UINT64_MAX, 1000, -1};
    assert_stripes(planned(request), STRIPE_SIZE_LIMIT, 248);
    request.hints = (struct stripe_hints){MIB, -1, -1};
    assert_stripes(planned(request), MIB, 248);
    request.hints = (struct stripe_hints){0, 128, -1};
    assert_stripes(planned(request), 512 * MIB, 128);
}

static void an_impossible_request_is_refused(void **state)
{
    (void)state;
    struct stripe_request requests[] = {request_for(GIB, 4, 0),        request_for(GIB, 0, 4),
                                        request_for(UINT64_MAX, 4, 4), request_for(GIB, 4, 4),
                                        request_for(GIB, 4, 4),        request_for(GIB, 4, 4)};
    requests[3].alpha = 0;
    requests[4].max_size = 4 * KIB;
    requests[5].max_count = 0;
    struct stripe_plan plan;
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        assert_int_equal(stripe_plan(&requests[i], &plan), -EINVAL);
}

static void servers_that_hold_contiguous_shares_write_what_they_hold(void **state)
{
    (void)state;
    struct flush_holder holders[] = {{7 * GIB, 0}, {GIB, 1}, {5 * GIB, 2}, {3 * GIB, 3}};
    flush_plan_sort(holders, 4);
    struct flush_plan plan = planned(request_for(8 * GIB, 4, 248));
    for (uint64_t offset = 0; offset < 8 * GIB; offset += plan.unit)
        assert_int_equal(holders[flush_plan_writer(&plan, offset)].centre / (2 * GIB), offset / (2 * GIB));
}

/* As likely to be small as large. */
static uint64_t random_bits(int most)
{
    uint64_t value = (uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ (uint64_t)random();
    return value >> (63 - random() % most);
}

static struct stripe_request random_request(int size_bits)
{
    struct stripe_request request =
        request_for(random_bits(size_bits), 1 + (uint32_t)random_bits(10), 1 + (uint32_t)random_bits(12));
    request.alpha = 1 + random_bits(6);
    request.max_size = STRIPE_ALIGNMENT + random_bits(35);
    request.max_count = 1 + random_bits(13);
    return request;
}

static void every_plan_is_legal_and_its_shares_add_up(void **state)
{
    (void)state;
    srandom(1);
    for (int trial = 0; trial < 20000; trial++) {
        struct stripe_request request = random_request(63);
        struct flush_plan plan = planned(request);
        assert_int_equal(plan.unit % STRIPE_ALIGNMENT, 0);
        assert_in_range(plan.unit, STRIPE_ALIGNMENT, min_u64(request.max_size, 4 * GIB - 1));
        assert_in_range(plan.osts, 1, min_u64(min_u64(request.osts, request.max_count), 2000));
        uint64_t sum = 0;
        for (uint32_t server = 0; server < request.servers; server++)
            sum += flush_plan_share_bytes(&plan, server);
        assert_int_equal(sum, request.file_size);
    }
}

static void walking_every_share_covers_each_byte_once(void **state)
{
    (void)state;
    srandom(2);
    for (int trial = 0; trial < 5000; trial++) {
        struct stripe_request request = random_request(40);
        struct flush_plan plan = planned(request);
        /* Lustre may grant any count, and other file systems have none. */
        if (trial % 2)
            plan = flush_plan_make(plan.size, plan.servers, plan.unit, (uint32_t)random() % (plan.osts + 1));
        if (plan.size / plan.unit > 10000)
            continue;

        uint32_t owner[STRIPE_COUNT_LIMIT] = {0};
        uint64_t total = 0;
        for (uint32_t server = 0; server < plan.servers; server++) {
            uint64_t bytes = 0;
            for (uint64_t at = flush_plan_next(&plan, server, 0); at < plan.size;
                 at = flush_plan_next(&plan, server, at + plan.unit)) {
                assert_int_equal(at % plan.unit, 0);
                assert_int_equal(flush_plan_writer(&plan, at), server);
                assert_int_equal(flush_plan_next(&plan, server, at + 1), at + 1);
                bytes += min_u64(plan.unit, plan.size - at);
                if (plan.osts >= plan.servers) {
                    uint32_t *ost = &owner[at / plan.unit % plan.osts];
                    assert_true(*ost == 0 || *ost == server + 1);
                    *ost = server + 1;
                }
            }
            assert_int_equal(bytes, flush_plan_share_bytes(&plan, server));
            total += bytes;
        }
        assert_int_equal(total, plan.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_servers_get_alpha_osts_each),
        cmocka_unit_test(servers_512_on_248_osts_write_744_stripes_and_load_all_osts_alike),
        cmocka_unit_test(a_capped_stripe_still_gives_each_ost_one_writer),
        cmocka_unit_test(a_small_file_gets_one_stripe),
        cmocka_unit_test(hints_win_and_are_made_legal),
        cmocka_unit_test(an_impossible_request_is_refused),
        cmocka_unit_test(servers_that_hold_contiguous_shares_write_what_they_hold),
        cmocka_unit_test(every_plan_is_legal_and_its_shares_add_up),
        cmocka_unit_test(walking_every_share_covers_each_byte_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
