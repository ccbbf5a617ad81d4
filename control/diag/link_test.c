/* `pause` and `inject`: what `rocesw doctor` tests a link with. */
#include <errno.h>
#include <inttypes.h>

#include "control/api/handler.h"
#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/stats/switch_info.h"
#include "lib/host/frame.h"
#include "lib/units.h"

#define MAX_PAUSE (10 * TICKS_PER_S)
#define MAX_INJECTED_FRAMES (CPU_TX_RESERVE_FRAMES / 2)
#define PAYLOAD_BYTES 1024
#define PACKET_OVERHEAD_BYTES (IPV4_BYTES + UDP_BYTES + BTH_BYTES + ICRC_BYTES)
#define TEST_QP 0xd0c

struct link_test {
    tick_t pause_until[MAX_PORTS][PRIORITIES];
};

static int read_number(const char *word, const char *name, uint64_t least, uint64_t most,
                       uint64_t *number, struct error *error)
{
    if (count_parse(word, number, error) || *number < least || *number > most)
        return error_set(error, EINVAL, "%s is from %" PRIu64 " to %" PRIu64 ", not '%.60s'", name,
                         least, most, word);
    return 0;
}

/* `words` are PRIORITY and TIME. */
static int pause_peer(struct link_test *link_test, struct sw *sw, unsigned port,
                      const char *const *words, tick_t now, struct error *error)
{
    const struct port_config *given = &sw_config(sw)->ports[port];
    uint64_t priority;
    tick_t time;

    if (read_number(words[0], "PRIORITY", 0, PRIORITIES - 1, &priority, error))
        return -EINVAL;
    if (time_parse(words[1], &time, error) || time > MAX_PAUSE)
        return error_set(error, EINVAL, "TIME is from 0 to %s, not '%.60s'",
                         time_text(MAX_PAUSE).text, words[1]);
    if (time && !given->priorities[priority].lossless)
        return error_set(error, EINVAL, "priority %" PRIu64 " is not lossless on port %s", priority,
                         given->name);
    if (time && given->pfc_send == PFC_SEND_OFF)
        return error_set(error, EINVAL, "port %s has pfc_send = off", given->name);

    unsigned others = sw_tables(sw)->ports[port].asked_pause & ~(1U << priority);
    int result = sw_force_pause(sw, port, (uint8_t)(others | (time != 0) << priority), error);
    if (!result)
        link_test->pause_until[port][priority] = now + time;
    return result;
}

/* Ends the forced pauses that have expired. */
static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    const struct link_test *link_test = state;
    struct sw *sw = loop->sw;
    tick_t next = TICK_NEVER;

    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        uint8_t forced = sw_tables(sw)->ports[port].asked_pause, left = 0;
        struct error error;

        FOR_EACH_BIT (priority, forced) {
            if (link_test->pause_until[port][priority] <= now)
                continue;
            left |= (uint8_t)(1U << priority);
            next = min_u64(next, link_test->pause_until[port][priority]);
        }
        if (left != forced) /* if this fails, the next poll tries again */
            sw_force_pause(sw, port, left, &error);
    }
    return next;
}

/*
 * A frame that goes no further than the cable's far end: its MAC is no router's, and a bridge drops
 * a frame that is addressed to its own source. The IP addresses are RFC 2544's, for tests.
 */
static uint32_t write_frame(uint8_t *frame, uint64_t mtu, unsigned dscp, uint16_t udp_port)
{
    const struct mac_address mac = {{0x02, 0xd0, 0xc7, 0x00, 0x00, 0x01}};
    const struct host_spec spec = {.mac = mac, .address = {.version = 4, .bytes = {198, 18, 0, 1}}};
    const struct host_path path = {.next_hop = mac,
                                   .peer = {.version = 4, .bytes = {198, 18, 0, 2}},
                                   .peer_qp_number = TEST_QP};
    const struct roce_fields fields = {
        .body_bytes = (uint32_t)min_u64(PAYLOAD_BYTES, mtu - PACKET_OVERHEAD_BYTES) & ~3U,
        .opcode = OPCODE_SEND_ONLY,
        .traffic_class = (uint8_t)(dscp << DSCP_SHIFT | ECN_ECT0),
    };
    struct roce_template template;

    roce_template_init(&template, &spec, &path, TEST_QP);

    uint32_t length = roce_write_headers(&template, &fields, frame);
    store_be16(frame + template.l4 + UDP_DESTINATION, udp_port);
    roce_finish(&template, frame, length, 0);
    return length;
}

/* `words` are PRIORITY, UDP and COUNT. */
static int inject_frames(struct sw *sw, unsigned port, const char *const *words,
                         struct error *error)
{
    const struct config *config = sw_config(sw);
    uint8_t frame[ETH_BYTES + PACKET_OVERHEAD_BYTES + PAYLOAD_BYTES];
    uint64_t priority, udp_port, count;

    if (read_number(words[0], "PRIORITY", 0, PRIORITIES - 1, &priority, error) ||
        read_number(words[1], "UDP", 1, UINT16_MAX, &udp_port, error) ||
        read_number(words[2], "COUNT", 1, MAX_INJECTED_FRAMES, &count, error))
        return -EINVAL;

    const uint8_t *dscp = memchr(config->dscp_priority, (int)priority, DSCP_VALUES);
    if (!dscp)
        return error_set(error, EINVAL, "priority %" PRIu64 " has no DSCP", priority);

    uint32_t length = write_frame(frame, config->ports[port].mtu,
                                  (unsigned)(dscp - config->dscp_priority), (uint16_t)udp_port);
    for (uint64_t sent = 0; sent < count; sent++)
        if (!cpu_tx_send(sw, port, 0, frame, length))
            return error_set(error, EBUSY, "the port's worker lags, and took %" PRIu64 " frames",
                             sent);
    return 0;
}

static const struct control_job link_test_job = {
    .order = 240,
    .state_bytes = sizeof(struct link_test),
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(link_test_job);

static int test_link(const struct command_context *context)
{
    const char *const *words = context->call->arguments;
    struct sw *sw = context->loop->sw;
    unsigned port;

    if (config_find_port(sw_config(sw), words[0], &port, context->error))
        return -EINVAL;
    if (context->call->id == COMMAND_INJECT)
        return inject_frames(sw, port, words + 1, context->error);
    return pause_peer(control_loop_state(context->loop, &link_test_job), sw, port, words + 1,
                      context->now, context->error);
}
COMMAND_REGISTER(COMMAND_PAUSE, COMMAND_CHANGES, test_link);
COMMAND_REGISTER(COMMAND_INJECT, COMMAND_CHANGES, test_link);
