#include "tests/fuzz/leaf.h"

#include "dataplane/inspect/filter.h"
#include "dataplane/paths/paths.h"
#include "tests/rig/wires.h"

/* docs/paths.md gives the format. */
#define AT_KIND 4
#define AT_FLAGS 5
#define AT_MORE_FLAGS 7
#define HAS_LOADS 8
#define QUESTION_BYTES 32
#define AT_LEAF 32
#define AT_RECEIVED 40
#define AT_PORT_BYTES 48
#define AT_PORT_SIGNALS 52
#define AT_PORT_MBPS 56
#define ECHO_BYTES 60

#define MOST_QUESTIONS 16

struct planner planner;

static struct asking {
    unsigned port;
    struct flow_hdr flow_hdr;
    uint8_t body[QUESTION_BYTES];
} questions[MOST_QUESTIONS];
static unsigned query_count;

static void note(unsigned port, const struct rte_mbuf *frame)
{
    struct asking *question = &questions[query_count];
    struct oam_msg oam;

    if (query_count == MOST_QUESTIONS || !oam_read(frame, &oam, &question->flow_hdr) || oam.echo)
        return;

    struct headers headers = frame_headers(frame);
    question->port = port;
    memcpy(question->body, frame_data(frame) + headers.l4 + UDP_BYTES + headers.roce * BTH_BYTES,
           QUESTION_BYTES);
    query_count++;
}

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        note(port, frames[i]);
    return wires_io().transmit(context, worker, port, frames, count);
}

void leaf_start(void)
{
    rig_routed(4, "[switch]\ncores = 0-1\n[policy proactive]\nbook = 64KB\n[routes]\n"
                  "10.0.8.0/21 = 10.0.2.2, 10.0.3.2\nfd00:8::/29 = fd00:2::2, fd00:3::2\n");
    rig.allows_faults = true; /* the rig knows no original of a signal */
    rig.sw->options.io.transmit = transmit;
    query_count = 0;
    planner_init(&planner, rig.sw);
}

void leaf_run(tick_t duration)
{
    planner_poll(&planner, rig.now);
    rig.control_due = 0;
    rig_run(duration);
}

unsigned signal_frame(uint8_t *frame, bool ipv6, uint8_t kind, bool echo)
{
    bool marker = kind == OAM_MARKER && !echo;
    unsigned body = ETH_BYTES + (ipv6 ? IPV6_BYTES : IPV4_BYTES) + UDP_BYTES + marker * BTH_BYTES;
    const struct frame_spec spec = {.from = 8,
                                    .length = body + ECHO_BYTES,
                                    .ipv6 = ipv6,
                                    .opcode = OPCODE_MARKER,
                                    .udp_port = marker ? 0 : OAM_UDP_PORT};

    build_frame(frame, &spec);
    frame[4] = frame[10] = 2; /* by p2 */
    memset(frame + body, 0, ECHO_BYTES);
    store_be32(frame + body, 0x52535731); /* RSW1 */
    frame[body + AT_KIND] = kind;
    frame[body + AT_FLAGS] = echo;
    return spec.length;
}

static void answer(const struct asking *question, struct bytes flips)
{
    const struct flow_hdr *came = &question->flow_hdr;
    bool ipv6 = came->source.version == 6;
    size_t address_bytes = ipv6 ? 16 : 4;
    uint8_t frame[2 * ECHO_BYTES + ETH_BYTES];
    unsigned length = signal_frame(frame, ipv6, question->body[AT_KIND], true);
    uint8_t *source = frame + ETH_BYTES + (ipv6 ? IPV6_SOURCE : IPV4_SOURCE);
    uint8_t *body = frame + length - ECHO_BYTES;
    struct oam_msg echo = {.received_at = rig.now, .port_mbps = 10000};

    frame[4] = frame[10] = question->port;
    memcpy(source, came->destination.bytes, address_bytes);
    memcpy(source + address_bytes, came->source.bytes, address_bytes);
    memcpy(body, question->body, QUESTION_BYTES);
    body[AT_FLAGS] |= 1;
    store_be32(body + AT_LEAF, 1 + came->destination.bytes[ipv6 ? 3 : 2] / 2);
    if (body[AT_KIND] == OAM_RESERVATION) { /* granted, on an empty link */
        body[AT_MORE_FLAGS] |= HAS_LOADS;
        echo.received_at = 0;
    }
    store_be32(body + AT_RECEIVED, echo.received_at >> 32);
    store_be32(body + AT_RECEIVED + 4, echo.received_at);
    store_be32(body + AT_PORT_BYTES, echo.port_bytes);
    store_be32(body + AT_PORT_SIGNALS, echo.port_oam_msgs);
    store_be32(body + AT_PORT_MBPS, echo.port_mbps);
    for (size_t i = 0; i < min_u64(flips.length, ECHO_BYTES); i++)
        body[i] ^= flips.at[i];
    burst_add(HOW_SEALED | question->port, (struct bytes){frame, length});
}

void leaf_answer(uint8_t kinds, struct bytes flips)
{
    struct asking asked[MOST_QUESTIONS];
    unsigned count = query_count;

    memcpy(asked, questions, sizeof(asked));
    query_count = 0;
    for (const struct asking *each = asked; each < asked + count; each++)
        answer(each, kinds >> each->body[AT_KIND] & 1 ? flips : (struct bytes){0});
}

void leaf_stop(void)
{
    burst_hand_in(0);
    planner_release(&planner);
    rig_teardown(NULL);
}
