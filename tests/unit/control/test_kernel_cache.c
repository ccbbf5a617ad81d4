/* The cache of the kernel's tables, from whole and from damaged netlink messages. */
#include "tests/unit/unit.h"

#include <net/if.h>
#include <stdlib.h>

#include <libmnl/libmnl.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

#include "control/kernel/cache.h"
#include "lib/random.h"

#define LINK 5

static struct kernel_cache cache;
static _Alignas(struct nlmsghdr) char buffer[4096];
static struct nlmsghdr *message;

static void begin(uint16_t type, const void *header, size_t bytes)
{
    memset(buffer, 0, sizeof(buffer));
    message = mnl_nlmsg_put_header(buffer);
    message->nlmsg_type = type;
    memcpy(mnl_nlmsg_put_extra_header(message, bytes), header, bytes);
}

static void put_ip(uint16_t type, unsigned network, unsigned host)
{
    mnl_attr_put(message, type, 4, (uint8_t[]){10, 0, (uint8_t)network, (uint8_t)host});
}

/* 10.0.NETWORK.0/24, by 10.0.0.2 and on. */
static void route(uint16_t type, unsigned network, unsigned paths)
{
    begin(type,
          &(struct rtmsg){.rtm_family = AF_INET,
                          .rtm_dst_len = 24,
                          .rtm_table = RT_TABLE_MAIN,
                          .rtm_type = RTN_UNICAST},
          sizeof(struct rtmsg));
    put_ip(RTA_DST, network, 0);

    struct nlattr *nest = mnl_attr_nest_start(message, RTA_MULTIPATH);
    for (unsigned n = 0; n < paths; n++) {
        *(struct rtnexthop *)mnl_nlmsg_put_extra_header(message, sizeof(struct rtnexthop)) =
            (struct rtnexthop){.rtnh_len = 16, .rtnh_hops = (uint8_t)n, .rtnh_ifindex = LINK};
        put_ip(RTA_GATEWAY, 0, 2 + n);
    }
    mnl_attr_nest_end(message, nest);
}

static void neighbor(uint16_t state)
{
    begin(RTM_NEWNEIGH,
          &(struct ndmsg){.ndm_family = AF_INET, .ndm_ifindex = LINK, .ndm_state = state},
          sizeof(struct ndmsg));
    put_ip(NDA_DST, 0, 2);
    if (state != NUD_FAILED)
        mnl_attr_put(message, NDA_LLADDR, 6, "\2\0\0\0\0\2");
}

static void example(enum kernel_cache_table table)
{
    if (table == KERNEL_LINKS) {
        begin(RTM_NEWLINK, &(struct ifinfomsg){.ifi_index = LINK, .ifi_flags = IFF_UP},
              sizeof(struct ifinfomsg));
    } else if (table == KERNEL_ADDRESSES) {
        begin(RTM_NEWADDR, &(struct ifaddrmsg){AF_INET, 24, .ifa_index = LINK},
              sizeof(struct ifaddrmsg));
        put_ip(IFA_LOCAL, 0, 1);
    } else if (table == KERNEL_NEXTHOPS) {
        const struct nexthop_grp members[] = {{.id = 1}, {.id = 2, .weight = 4}};

        begin(RTM_NEWNEXTHOP, &(struct nhmsg){0}, sizeof(struct nhmsg));
        mnl_attr_put_u32(message, NHA_ID, 9);
        mnl_attr_put(message, NHA_GROUP, sizeof(members), members);
    } else if (table == KERNEL_ROUTES) {
        route(RTM_NEWROUTE, 7, 3);
    } else {
        neighbor(NUD_REACHABLE);
    }
}

/* The message is an allocation of its exact size, so that ASan sees a read past its end. */
static void hear_first(uint32_t length, bool dumped)
{
    struct nlmsghdr *copy = memcpy(malloc(length), message, length);

    copy->nlmsg_len = length;
    kernel_cache_update(&cache, copy, dumped, TICKS_PER_S);
    free(copy);
}

static void hear(bool dumped)
{
    hear_first(message->nlmsg_len, dumped);
}

static const struct kernel_entry *find_route(unsigned network)
{
    return kernel_cache_find(&cache, KERNEL_ROUTES,
                             &(struct ip_prefix){{4, {10, 0, (uint8_t)network}}, 24}, 0);
}

static unsigned export_slices;

static struct kernel_routes *learn(void)
{
    static const uint32_t indexes[INTERFACES] = {LINK};
    struct tables *tables = calloc(1, sizeof(*tables) + sizeof(tables->ports[0]));

    tables->ports[0].up = true;

    struct cache_export *export = kernel_export_begin(&cache, indexes);
    for (export_slices = 1; kernel_export_continue(export, tables);)
        export_slices++;
    free(tables);
    return kernel_export_end(export);
}

static int release(void **state)
{
    kernel_cache_release(&cache);
    return 0;
}

static void whole_messages_become_routes_and_neighbours(void **state)
{
    for (enum kernel_cache_table table = 0; table < KERNEL_TABLES; table++) {
        example(table);
        hear(false);
        assert_int_equal(cache.counts[table], 1);
    }

    struct kernel_routes *learnt = learn();
    assert_string_equal(ip_text(&learnt->addresses[0]).text, "10.0.0.1");
    assert_string_equal(prefix_text(&learnt->routes[0].prefix).text, "10.0.7.0/24");
    assert_int_equal(learnt->routes[0].path_count, 3);
    assert_string_equal(ip_text(&learnt->paths[2].gateway).text, "10.0.0.4");
    assert_int_equal(learnt->paths[2].extra_weight, 2);
    assert_string_equal(mac_text(&learnt->neighbors[0].mac).text, "02:00:00:00:00:02");
    kernel_routes_free(learnt);
}

/* What is left of a route might else be taken for another: one with no gateway, or for 0.0.0.0. */
static void a_message_that_is_cut_short_is_not_believed(void **state)
{
    for (enum kernel_cache_table table = 0; table < KERNEL_TABLES; table++) {
        example(table);
        for (uint32_t length = NLMSG_HDRLEN; length < message->nlmsg_len - 2; length++) {
            hear_first(length, false);
            if (cache.counts[table])
                fail_msg("table %d took %u bytes of %u", table, length, message->nlmsg_len);
        }
    }
}

static void damaged_messages_give_only_sound_routes(void **state)
{
    struct random random = {1};

    for (unsigned round = 0; round < 20000; round++) {
        example(round % 2 ? KERNEL_ROUTES : (enum kernel_cache_table)(round / 2 % KERNEL_TABLES));
        for (uint64_t n = random_below(&random, 4); n; n--)
            buffer[NLMSG_HDRLEN + random_below(&random, message->nlmsg_len - NLMSG_HDRLEN)] =
                (char)random_below(&random, round % 3 ? 256 : 32);
        hear_first(message->nlmsg_len - (uint32_t)random_below(&random, 9) / 6, round % 7 == 0);
    }
    example(KERNEL_LINKS);
    hear(false);

    struct kernel_routes *learnt = learn();
    assert_true(learnt->route_count > 100);
    for (size_t i = 0; i < learnt->route_count; i++) {
        const struct ip_prefix *prefix = &learnt->routes[i].prefix;

        assert_in_range(prefix->length, 0, prefix->address.version == 4 ? 32 : 128);
        for (unsigned bit = prefix->length; bit < 128; bit++)
            assert_false(prefix->address.bytes[bit / 8] & 0x80 >> bit % 8);
    }
    kernel_routes_free(learnt);
}

static void paths_past_the_limit_are_left_out(void **state)
{
    route(RTM_NEWROUTE, 7, 100);
    hear(false);
    assert_int_equal(find_route(7)->path_count, MAX_NEXT_HOPS);
}

static void a_weight_past_the_limit_counts_as_the_limit(void **state)
{
    example(KERNEL_NEXTHOPS);
    buffer[message->nlmsg_len - 3] = 1;
    hear(false);
    assert_int_equal(kernel_cache_find(&cache, KERNEL_NEXTHOPS, NULL, 9)->paths[1].extra_weight,
                     255);
}

static void dump_only(unsigned network, bool overrun)
{
    kernel_cache_begin_dump(&cache, KERNEL_ROUTES);
    route(RTM_NEWROUTE, network, 1);
    hear(true);
    if (overrun)
        kernel_cache_overrun(&cache);
    assert_non_null(find_route(1));
    kernel_cache_end_dump(&cache, KERNEL_ROUTES);
    assert_false(kernel_cache_sweep(&cache, 0));
}

/* 10.0.7.0/24 with this metric. */
static void hear_metric(uint32_t metric, bool dumped)
{
    route(RTM_NEWROUTE, 7, 1);
    mnl_attr_put_u32(message, RTA_PRIORITY, metric);
    hear(dumped);
}

static void a_large_table_is_exported_and_swept_in_slices(void **state)
{
    const unsigned count = 3 * KERNEL_SLICE_ENTRIES + 1;
    unsigned slices = 1, metric = 0;

    example(KERNEL_LINKS);
    hear(false);
    for (unsigned n = 0; n < count; n++)
        hear_metric(n * 7919 % count, false);
    route(RTM_NEWROUTE, 8, 1);
    hear(false);

    struct kernel_routes *learnt = learn();
    assert_int_equal(export_slices, 4);
    assert_int_equal(learnt->route_count, 2);
    kernel_routes_free(learnt);

    kernel_cache_begin_dump(&cache, KERNEL_ROUTES);
    for (unsigned n = 0; n < count; n += 3)
        hear_metric(n, true);
    kernel_cache_end_dump(&cache, KERNEL_ROUTES);
    while (kernel_cache_sweep(&cache, 0))
        slices++;
    assert_int_equal(slices, 4);
    for (const struct kernel_entry *entry =
             kernel_cache_seek(&cache, KERNEL_ROUTES, &(struct kernel_cursor){0});
         entry; entry = entry->next, metric += 3)
        assert_int_equal(entry->number, metric);
    assert_int_equal(metric, count + 2);
}

static void a_route_serves_until_a_sound_dump_has_missed_it(void **state)
{
    dump_only(1, false);
    assert_false(cache.needs_resync);
    dump_only(2, true);
    assert_true(cache.needs_resync);
    assert_non_null(find_route(1));
    dump_only(2, false);
    assert_null(find_route(1));
    assert_non_null(find_route(2));
}

static void the_loss_of_one_path_keeps_the_route_and_asks_for_a_dump(void **state)
{
    route(RTM_NEWROUTE, 7, 2);
    hear(false);
    assert_false(cache.needs_resync);
    route(RTM_DELROUTE, 7, 1);
    hear(false);
    assert_true(cache.needs_resync && find_route(7));
    route(RTM_DELROUTE, 7, 2);
    hear(false);
    assert_null(find_route(7));
}

static void a_neighbour_that_fails_serves_for_its_grace(void **state)
{
    neighbor(NUD_REACHABLE);
    hear(false);
    cache.changed = false;

    const struct kernel_entry *entry = kernel_cache_find(
        &cache, KERNEL_NEIGHBORS, &(struct ip_prefix){{4, {10, 0, 0, 2}}, 0}, LINK);
    neighbor(NUD_FAILED);
    hear(false);
    assert_int_equal(entry->grace_until, TICKS_PER_S + NEIGHBOR_GRACE);
    neighbor(NUD_STALE);
    hear(false);
    assert_int_equal(entry->grace_until, 0);
    assert_false(cache.changed);
}

static void dump_one(enum kernel_cache_table table, void (*notified)(void))
{
    cache.needs_resync = false;
    kernel_cache_begin_dump(&cache, table);
    if (notified) {
        notified();
        message->nlmsg_flags = NLM_F_REPLACE;
        hear(false);
    }
    example(table);
    hear(true);
    kernel_cache_end_dump(&cache, table);
    assert_false(kernel_cache_sweep(&cache, 0));
}

static void route_of_one_path(void)
{
    route(RTM_NEWROUTE, 7, 1);
}

static void stale_neighbor(void)
{
    neighbor(NUD_STALE);
}

static void failed_neighbor(void)
{
    neighbor(NUD_FAILED);
}

static void a_notification_that_overtakes_a_dump_holds_until_the_next(void **state)
{
    dump_one(KERNEL_ROUTES, NULL);
    dump_one(KERNEL_ROUTES, route_of_one_path);
    assert_int_equal(find_route(7)->path_count, 1);
    assert_true(cache.needs_resync);
    dump_one(KERNEL_ROUTES, NULL);
    assert_int_equal(find_route(7)->path_count, 3);
    assert_false(cache.needs_resync);

    dump_one(KERNEL_NEIGHBORS, stale_neighbor);
    assert_int_equal(kernel_cache_seek(&cache, KERNEL_NEIGHBORS, &(struct kernel_cursor){0})->state,
                     NUD_STALE);
    assert_false(cache.needs_resync);
    dump_one(KERNEL_NEIGHBORS, failed_neighbor);
    assert_true(cache.needs_resync);
}

#define TEST(test) cmocka_unit_test_teardown(test, release)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(whole_messages_become_routes_and_neighbours),
        TEST(a_message_that_is_cut_short_is_not_believed),
        TEST(damaged_messages_give_only_sound_routes),
        TEST(paths_past_the_limit_are_left_out),
        TEST(a_weight_past_the_limit_counts_as_the_limit),
        TEST(a_route_serves_until_a_sound_dump_has_missed_it),
        TEST(a_large_table_is_exported_and_swept_in_slices),
        TEST(the_loss_of_one_path_keeps_the_route_and_asks_for_a_dump),
        TEST(a_neighbour_that_fails_serves_for_its_grace),
        TEST(a_notification_that_overtakes_a_dump_holds_until_the_next),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
