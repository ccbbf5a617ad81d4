#include "tests/fuzz/bursts.h"

#include "lib/net/icrc.h"
#include "tests/rig/wires.h"

static struct rte_mbuf *burst[BURST];
static unsigned count;

void frame_seal(struct bytes frame)
{
    struct headers headers;

    if (parse_headers(frame.at, frame.length, frame.length, &headers) != PARSE_OK)
        return;
    if (headers.ip_version == 4)
        seal_ipv4(frame.at + headers.l3);
    if (headers.roce)
        icrc_write(frame.at, &headers);
}

void burst_add(uint8_t how, struct bytes frame)
{
    if (how & HOW_SEALED)
        frame_seal(frame);
    burst[count++] = wires_frame(frame.at, frame.length, NULL);
    if (!(how & HOW_HELD) || count == BURST)
        burst_hand_in((how & HOW_PORT) % rig.sw->port_count);
}

/* What the switch has no room for is never read, as from a device. */
void burst_hand_in(unsigned port)
{
    struct worker *worker = sw_worker(rig.sw, rig.sw->owners[port]);
    unsigned room = worker_room(worker, port);

    rig.live += count;
    while (count > room)
        wires_io().free(NULL, burst[--count]);
    if (count)
        worker_receive(worker, port, burst, count, rig.now);
    count = 0;
    rig_run(0);
}

void seed_frame(uint8_t how, struct frame_spec spec)
{
    uint8_t frame[LONGEST_TEST_FRAME];

    spec.length = spec.length ? spec.length : 100;
    seed_piece(how | HOW_SEALED | spec.from, frame, build_frame(frame, &spec));
}
