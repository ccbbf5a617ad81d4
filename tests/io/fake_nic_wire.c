/* The fake NIC's hardware: a thread that moves frames between the wire and the rings. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "tests/io/fake_nic.h"

#define BUFFER_FRAMES 512 /* the NIC's own, behind a full ring */
#define MAX_FRAME_BYTES 10000
#define TYPE_CONTROL 0x8808
#define TYPE_UNPLUG 0x88b7 /* a test's way to pull the card out */
#define TYPE_RELINK 0x88b8 /* and to renegotiate: two words follow, for `mbps` and `no_pause` */
#define OPCODE_PFC 0x0101
#define WIRE_OVERHEAD_BYTES 24
#define DELAY_DROP_NS 100000000

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static unsigned word_at(const uint8_t *data, size_t at)
{
    return (unsigned)data[at] << 8 | data[at + 1];
}

static void push(struct fake_queue *queue, const void *data, size_t bytes)
{
    struct fake_frame *frame = calloc(1, sizeof(*frame) + max_u64(bytes, RTE_ETHER_MIN_LEN));

    if (!frame)
        abort();
    frame->bytes = bytes;
    memcpy(frame->data, data, bytes);
    *(queue->head ? &queue->tail->next : &queue->head) = frame;
    queue->tail = frame;
    queue->count++;
}

static void pop(struct fake_queue *queue)
{
    struct fake_frame *frame = queue->head;

    queue->head = frame->next;
    queue->count--;
    free(frame);
}

static struct rte_mbuf *copy_head(const struct fake_queue *queue)
{
    const struct fake_frame *frame = queue->head;
    size_t most = queue->nic->quirks->chains_past_4096 ? 4096 : frame->bytes;
    struct rte_mbuf *first = NULL;

    for (size_t at = 0; at < frame->bytes; at += most) {
        uint16_t bytes = (uint16_t)RTE_MIN(most, frame->bytes - at);
        struct rte_mbuf *segment = rte_pktmbuf_alloc(queue->pool);

        if (!segment) {
            rte_pktmbuf_free(first);
            return NULL;
        }
        memcpy(rte_pktmbuf_append(segment, bytes), frame->data + at, bytes);
        if (first)
            rte_pktmbuf_chain(first, segment);
        else
            first = segment;
    }
    return first;
}

static uint16_t receive_burst(void *argument, struct rte_mbuf **frames, uint16_t count)
{
    struct fake_queue *queue = argument;
    uint16_t done = 0;

    pthread_mutex_lock(&queue->nic->lock);
    for (; done < count && queue->head && (frames[done] = copy_head(queue)); done++)
        pop(queue);
    pthread_mutex_unlock(&queue->nic->lock);
    return done;
}

/* Frames leave as fast as the socket takes them, so reckon what a real link would still hold. */
static void count_unsent(struct fake_nic *nic, struct rte_mbuf **frames, uint16_t count)
{
    uint64_t now = now_ns();
    double sent = (double)(now - nic->unsent_at_ns) * nic->mbps / 8000;

    nic->unsent_bytes = sent < nic->unsent_bytes && sent >= 0 ? nic->unsent_bytes - sent : 0;
    nic->unsent_at_ns = now;
    for (uint16_t i = 0; i < count; i++)
        nic->unsent_bytes += frames[i]->data_len + WIRE_OVERHEAD_BYTES;
    if (nic->unsent_bytes > nic->most_unsent_bytes)
        nic->most_unsent_bytes = nic->unsent_bytes;
}

static uint16_t transmit_burst(void *argument, struct rte_mbuf **frames, uint16_t count)
{
    struct fake_queue *queue = argument;
    uint16_t done = 0;

    pthread_mutex_lock(&queue->nic->lock);
    for (; done < count && queue->count < queue->size; done++)
        push(queue, rte_pktmbuf_mtod(frames[done], void *), frames[done]->data_len);
    count_unsent(queue->nic, frames, done);
    pthread_mutex_unlock(&queue->nic->lock);
    rte_pktmbuf_free_bulk(frames, done);
    return done;
}

static unsigned dscp_class(const uint8_t *data)
{
    return word_at(data, 12) == RTE_ETHER_TYPE_IPV4 ? data[15] >> 5 : 0;
}

static void hear_pause(struct fake_nic *nic, unsigned tc, bool xoff)
{
    nic->pauses[false][xoff][tc]++;
    if (fake_pause_mode(nic, tc) & RTE_ETH_FC_RX_PAUSE)
        nic->paused[tc] = xoff;
}

/* Returns whether software gets the frame too. */
static bool hear_control(struct fake_nic *nic, const uint8_t *data)
{
    if (word_at(data, 14) != OPCODE_PFC)
        hear_pause(nic, FAKE_LINK, word_at(data, 16));
    else
        FOR_EACH_BIT (tc, data[17])
            hear_pause(nic, (unsigned)tc, word_at(data, 18 + 2 * tc));
    return nic->quirks->passes_pfc_if_asked && !nic->keeps_pfc &&
           (nic->link_pause.mac_ctrl_frame_fwd || !nic->quirks->has_link_pause);
}

static bool send_pause(struct fake_nic *nic, unsigned tc, bool xoff)
{
    uint8_t data[60] = {1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 0xfa, 0x88, 0x08, 0, 1};

    if (tc != FAKE_LINK) {
        data[14] = 1;
        data[17] = (uint8_t)(1U << tc);
    }
    memset(data + (tc == FAKE_LINK ? 16 : 18 + 2 * tc), xoff ? 0xff : 0, 2);
    if (send(nic->wire, data, sizeof(data), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return false;
    nic->pauses[true][xoff][tc]++;
    return true;
}

static void arrive(struct fake_nic *nic, const uint8_t *data, size_t bytes)
{
    bool udp = word_at(data, 12) == RTE_ETHER_TYPE_IPV4 && data[23] == IPPROTO_UDP;
    unsigned tc = nic->kernel_pfc ? dscp_class(data) : FAKE_LINK, index = 0;

    if ((word_at(data, 12) == TYPE_CONTROL && !hear_control(nic, data)) || !nic->promiscuous ||
        (nic->roce && udp && word_at(data, 36) == 4791) ||
        bytes > (size_t)(nic->quirks->bifurcated ? nic->kernel_mtu : nic->mtu) + RTE_ETHER_HDR_LEN)
        return;
    if (fake_uses_dcb(nic)) {
        tc = word_at(data, 12) == RTE_ETHER_TYPE_VLAN ? data[14] >> 5 : 0;
        index = fake_class_rx_queue(nic, tc);
    } else if (udp && nic->conf.rx_adv_conf.rss_conf.rss_hf & RTE_ETH_RSS_NONFRAG_IPV4_UDP) {
        index = word_at(data, 34) % nic->rx_queues;
    }

    struct fake_queue *queue = &nic->rx[index];
    bool waits = nic->quirks->bifurcated ? nic->delay_drop : !queue->drop_enabled;
    if (queue->count >= queue->size && !waits) {
        nic->missed++;
    } else if (queue->count >= queue->size + BUFFER_FRAMES) {
        (*(nic->quirks->bifurcated ? &nic->overruns : &nic->missed))++;
    } else {
        push(queue, data, bytes);
        if (queue->count > queue->size && !queue->pausing &&
            fake_pause_mode(nic, tc) & RTE_ETH_FC_TX_PAUSE && send_pause(nic, tc, true))
            queue->pausing = (int)tc + 1;
    }
}

/* Sends the queue's first frame, if it can. */
static bool depart(struct fake_nic *nic, unsigned index)
{
    struct fake_queue *queue = &nic->tx[index];
    const struct fake_frame *frame = queue->head;

    if (!frame || (index && nic->quirks->one_tx_queue))
        return false;

    unsigned tc = fake_uses_dcb(nic) ? fake_class_of_tx_queue(nic, index) : dscp_class(frame->data);
    bool swallowed =
        word_at(frame->data, 12) == TYPE_CONTROL && (nic->quirks->swallows_sent_pfc || nic->vfs);
    if (nic->paused[FAKE_LINK] || nic->paused[tc] ||
        (!swallowed && send(nic->wire, frame->data, frame->bytes, MSG_DONTWAIT | MSG_NOSIGNAL) < 0))
        return false;
    pop(queue);
    return true;
}

/* Drops what has waited too long behind a full ring. Only dropless_rq makes frames wait again. */
static void time_out(struct fake_nic *nic, struct fake_queue *queue)
{
    if (queue->count <= queue->size || !queue->full_since_ns)
        queue->full_since_ns = queue->count > queue->size ? now_ns() : 0;
    if (!queue->full_since_ns || now_ns() - queue->full_since_ns < DELAY_DROP_NS)
        return;
    queue->tail = queue->head;
    for (unsigned i = 1; i < queue->size; i++)
        queue->tail = queue->tail->next;

    struct fake_queue waiting = {.head = queue->tail->next};
    for (; waiting.head; nic->missed++)
        pop(&waiting);
    queue->tail->next = NULL;
    queue->count = queue->size;
    nic->delay_drop = nic->dropless_rq > 0;
}

static void raise_event(const struct fake_nic *nic, enum rte_eth_event_type event, bool enabled)
{
    if (enabled && nic->callback)
        nic->callback(nic->port, event, nic->callback_argument, NULL);
}

static void set_link(struct fake_nic *nic, int mbps)
{
    nic->mbps = mbps;
    if (nic->quirks->loses_link_interrupts)
        return;
    nic->mbps_at_interrupt = mbps;
    raise_event(nic, RTE_ETH_EVENT_INTR_LSC, nic->conf.intr_conf.lsc);
}

static void step(struct fake_nic *nic)
{
    uint8_t data[MAX_FRAME_BYTES] = {0};
    ssize_t bytes = -1;

    while (!nic->cut && (bytes = recv(nic->wire, data, sizeof(data), MSG_DONTWAIT)) > 0) {
        if (word_at(data, 12) == TYPE_UNPLUG) {
            raise_event(nic, RTE_ETH_EVENT_INTR_RMV, nic->conf.intr_conf.rmv);
        } else if (word_at(data, 12) == TYPE_RELINK) {
            nic->no_pause = word_at(data, 16);
            set_link(nic, (int)word_at(data, 14));
        } else {
            arrive(nic, data, (size_t)bytes);
        }
    }
    if (bytes == 0) {
        nic->cut = true;
        set_link(nic, 0);
    }
    for (struct fake_queue *queue = nic->rx; queue < nic->rx + nic->rx_queues; queue++)
        if (queue->pausing && queue->count <= queue->size / 2 &&
            send_pause(nic, (unsigned)queue->pausing - 1, false))
            queue->pausing = 0;
    for (unsigned index = 0; nic->times_out && index < nic->rx_queues; index++)
        time_out(nic, &nic->rx[index]);
    for (bool any = true; any;) { /* the queues take turns */
        any = false;
        for (unsigned index = 0; index < nic->tx_queues; index++)
            any |= depart(nic, index);
    }
}

static void *run(void *argument)
{
    struct fake_nic *nic = argument;

    for (bool running = true; running;) {
        struct pollfd wire = {.events = POLLIN};

        pthread_mutex_lock(&nic->lock);
        step(nic);
        running = nic->running;
        wire.fd = nic->cut ? -1 : nic->wire;
        pthread_mutex_unlock(&nic->lock);
        ppoll(&wire, 1, &(struct timespec){.tv_nsec = 200000}, NULL);
    }
    return NULL;
}

void fake_wire_start(struct fake_nic *nic)
{
    static void *queues[RTE_MAX_ETHPORTS][2][FAKE_QUEUES];
    struct rte_eth_fp_ops *ops = &rte_eth_fp_ops[nic->port];

    ops->rxq.data = queues[nic->port][0];
    ops->txq.data = queues[nic->port][1];
    for (unsigned i = 0; i < FAKE_QUEUES; i++) {
        ops->rxq.data[i] = i < nic->rx_queues ? &nic->rx[i] : NULL;
        ops->txq.data[i] = i < nic->tx_queues ? &nic->tx[i] : NULL;
    }
    ops->rx_pkt_burst = receive_burst;
    ops->tx_pkt_burst = transmit_burst;
    nic->running = true;
    pthread_create(&nic->thread, NULL, run, nic);
}

void fake_wire_stop(struct fake_nic *nic)
{
    if (!nic->running)
        return;
    pthread_mutex_lock(&nic->lock);
    nic->running = false;
    pthread_mutex_unlock(&nic->lock);
    pthread_join(nic->thread, NULL);
    for (unsigned i = 0; i < FAKE_QUEUES; i++) {
        while (nic->rx[i].head)
            pop(&nic->rx[i]);
        while (nic->tx[i].head)
            pop(&nic->tx[i]);
    }
}
