/*
 * A port on a Linux interface: a mapped receive ring for each queue, and the interface's sender.
 *
 * DPDK's af_packet driver is not used. It truncates frames and hides its ring's loss, reassembles
 * IP fragments, rewrites 802.1ad tags, can block on sending, and leaves a frame that the interface
 * refuses at the head of its transmit ring.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "dataplane/io/eal/memory.h"
#include "dataplane/io/netdev/interface.h"
#include "dataplane/io/netdev/veth.h"

#define BLOCK_BYTES (128 * 1024)
#define SLOT_HEADER_BYTES TPACKET_ALIGN(TPACKET2_HDRLEN + 16) /* the most that precedes a frame */
#define ADDRESS_BYTES (2 * (size_t)ETH_ALEN)
#define TAG_BYTES 4

struct af_packet_ring {
    _Alignas(CACHE_LINE) uint8_t *blocks;
    uint32_t block, slot; /* where the next frame arrives */
    int fd;
    _Atomic uint64_t too_long;
    _Atomic uint64_t unclaimed; /* received, and yet counted by Linux as dropped */
    atomic_bool saw_offload;    /* a frame came with its checksum unfinished */
};

struct af_packet {
    struct device device;
    struct rte_mempool *pool;
    struct tpacket_req shape;
    uint32_t slots_per_block;
    struct af_packet_ring rings[DEVICE_MAX_QUEUES];
    struct linux_interface interface;
    uint64_t missed;
    bool warned_of_offload;
};

/* The kernel takes a VLAN tag out of the frame, and reports it beside. */
static bool copy_frame(const struct tpacket2_hdr *slot, struct rte_mbuf *frame)
{
    const uint8_t *from = (const uint8_t *)slot + slot->tp_mac;
    uint32_t tag_bytes = slot->tp_status & TP_STATUS_VLAN_VALID ? TAG_BYTES : 0;
    uint32_t length = slot->tp_snaplen;
    uint8_t *to = (uint8_t *)rte_pktmbuf_append(frame, (uint16_t)(length + tag_bytes));

    if (!to || length < slot->tp_len)
        return false;
    if (tag_bytes) {
        uint16_t tag[] = {htons(slot->tp_vlan_tpid), htons(slot->tp_vlan_tci)};

        to = mempcpy(mempcpy(to, from, ADDRESS_BYTES), tag, sizeof(tag));
        from += ADDRESS_BYTES;
        length -= ADDRESS_BYTES;
    }
    memcpy(to, from, length);
    return true;
}

/* Linux adds a tagged frame to rx_dropped if it has no such protocol, even if a socket took it. */
static bool is_unclaimed(const struct tpacket2_hdr *slot)
{
    unsigned type = load_be16((const uint8_t *)slot + slot->tp_mac + ETH_TYPE);

    return type >= ETH_P_802_3_MIN && type != TYPE_IPV4 && type != TYPE_IPV6 && type != TYPE_ARP;
}

static void advance(const struct af_packet *packet, struct af_packet_ring *ring)
{
    if (++ring->slot < packet->slots_per_block)
        return;
    ring->slot = 0;
    if (++ring->block == packet->shape.tp_block_nr)
        ring->block = 0;
}

static uint16_t af_packet_receive(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                                  uint16_t count)
{
    struct af_packet *packet = (struct af_packet *)device;
    struct af_packet_ring *ring = &packet->rings[queue];
    uint16_t received = 0;

    for (uint16_t i = 0; i < count; i++) {
        struct tpacket2_hdr *slot = (void *)(ring->blocks + (size_t)ring->block * BLOCK_BYTES +
                                             (size_t)ring->slot * packet->shape.tp_frame_size);
        uint32_t status = __atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE);
        struct rte_mbuf *frame = status & TP_STATUS_USER ? rte_pktmbuf_alloc(packet->pool) : NULL;

        if (!frame)
            break;
        if (UNLIKELY(status & TP_STATUS_CSUMNOTREADY))
            atomic_store_explicit(&ring->saw_offload, true, memory_order_relaxed);
        if (status & TP_STATUS_VLAN_VALID && UNLIKELY(is_unclaimed(slot)))
            device_stat_inc(&ring->unclaimed);
        if (LIKELY(copy_frame(slot, frame))) {
            frames[received++] = frame;
        } else {
            rte_pktmbuf_free(frame);
            device_stat_inc(&ring->too_long);
        }
        __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
        advance(packet, ring);
    }
    return received;
}

static uint16_t af_packet_transmit_by_priority(struct device *device, unsigned priority,
                                               struct rte_mbuf **frames, uint16_t count)
{
    return sender_transmit(&((struct af_packet *)device)->interface.sender, priority, frames,
                           count);
}

static uint16_t af_packet_transmit(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    return af_packet_transmit_by_priority(device, 0, frames, count);
}

static void af_packet_set_speed(struct device *device, uint64_t speed_bps)
{
    sender_set_speed(&((struct af_packet *)device)->interface.sender, speed_bps);
}

static int set_option(int fd, int option, int value)
{
    return setsockopt(fd, SOL_PACKET, option, &value, sizeof(value));
}

/* A socket receives nothing until it is bound. */
static int bind_socket(const struct af_packet *packet, int fd, uint16_t protocol)
{
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_protocol = htons(protocol),
                                  .sll_ifindex = (int)packet->interface.link.index};

    return bind(fd, (struct sockaddr *)&address, sizeof(address));
}

static int ignore_outgoing(int fd)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_PKTTYPE)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    struct sock_fprog program = {.len = ARRAY_SIZE(code), .filter = code};

    /* This spares the kernel a copy, but has no effect on a socket in a fanout group. */
    set_option(fd, PACKET_IGNORE_OUTGOING, 1);
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

/* Spreads flows over the rings by hash alone: spilling over from a full ring would reorder. */
static int join_fanout(const struct af_packet *packet, const struct af_packet_ring *ring)
{
    int group = (PACKET_FANOUT_HASH | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
    socklen_t size = sizeof(group);

    if (ring != packet->rings &&
        getsockopt(packet->rings[0].fd, SOL_PACKET, PACKET_FANOUT, &group, &size) < 0)
        return -1;
    return set_option(ring->fd, PACKET_FANOUT, group);
}

static size_t ring_bytes(const struct af_packet *packet)
{
    return (size_t)packet->shape.tp_block_nr * BLOCK_BYTES;
}

/* Returns -1 and sets errno on failure. */
static int open_ring(const struct af_packet *packet, struct af_packet_ring *ring)
{
    int fd = ring->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

    if (fd < 0 || set_option(fd, PACKET_VERSION, TPACKET_V2) < 0 || ignore_outgoing(fd) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &packet->shape, sizeof(packet->shape)) < 0)
        return -1;

    void *blocks = mmap(NULL, ring_bytes(packet), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (blocks == MAP_FAILED)
        return -1;
    ring->blocks = blocks;
    return 0;
}

/* Until it joins the group, a bound socket gets a copy of every frame. Those are thrown away. */
static void empty_ring(struct af_packet *packet, uint16_t queue)
{
    struct rte_mbuf *frame;

    for (uint32_t i = 0; i < packet->shape.tp_frame_nr; i++) {
        if (af_packet_receive(&packet->device, queue, &frame, 1) == 0)
            break;
        rte_pktmbuf_free(frame);
    }
}

/*
 * Linux may or may not have LLC, which spanning tree uses. A socket that takes such frames and
 * keeps none makes sure that they are never unclaimed.
 */
static void claim_llc(const struct af_packet *packet)
{
    struct sock_filter discard = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program = {.len = 1, .filter = &discard};
    int fd = packet->interface.fd;

    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0)
        bind_socket(packet, fd, ETH_P_802_2);
}

static int af_packet_start(struct device *device, struct rte_mempool *pool, struct error *error)
{
    struct af_packet *packet = (struct af_packet *)device;
    bool spread = device->rx_queues > 1;
    int status = memory_check(ring_bytes(packet) * device->rx_queues, error);

    if (status < 0) {
        error_prefix(error, "cannot make its receive rings");
        return status;
    }
    packet->pool = pool;
    for (struct af_packet_ring *ring = packet->rings; ring < packet->rings + device->rx_queues;
         ring++)
        if (open_ring(packet, ring) < 0 || bind_socket(packet, ring->fd, ETH_P_ALL) < 0 ||
            (spread && join_fanout(packet, ring) < 0))
            return error_set(error, errno, "cannot receive on %s: %s", device->identity,
                             strerror(errno));
    for (uint16_t queue = 0; spread && queue < device->rx_queues; queue++)
        empty_ring(packet, queue);
    claim_llc(packet);
    interface_start_counting(&packet->interface);
    return 0;
}

static bool af_packet_poll_link(struct device *device)
{
    struct af_packet *packet = (struct af_packet *)device;

    for (unsigned i = 0; i < device->rx_queues && !packet->warned_of_offload; i++) {
        packet->warned_of_offload = atomic_load(&packet->rings[i].saw_offload);
        if (packet->warned_of_offload)
            device_notify(device,
                          "frames reach %s with unfinished checksums, so their TCP and UDP will "
                          "fail; on the sender, run 'ethtool -K INTERFACE " VETH_OFFLOAD_FIX "'",
                          device->identity);
    }
    return interface_poll_link(&packet->interface, device);
}

static bool af_packet_is_gone(const struct device *device)
{
    return interface_is_gone(&((const struct af_packet *)device)->interface);
}

static void af_packet_stats(struct device *device, struct device_stats *stats)
{
    struct af_packet *packet = (struct af_packet *)device;
    uint64_t unclaimed = 0;

    for (struct af_packet_ring *ring = packet->rings; ring < packet->rings + device->rx_queues;
         ring++) {
        struct tpacket_stats since_last_read;
        socklen_t size = sizeof(since_last_read);

        if (getsockopt(ring->fd, SOL_PACKET, PACKET_STATISTICS, &since_last_read, &size) == 0)
            packet->missed += since_last_read.tp_drops;
        stats->rx_errors += atomic_load(&ring->too_long);
        unclaimed += atomic_load(&ring->unclaimed);
    }
    stats->rx_missed += packet->missed;
    interface_add_losses(&packet->interface, unclaimed, stats);
}

static void af_packet_close(struct device *device)
{
    struct af_packet *packet = (struct af_packet *)device;

    for (struct af_packet_ring *ring = packet->rings; ring < packet->rings + device->rx_queues;
         ring++) {
        if (ring->blocks)
            munmap(ring->blocks, ring_bytes(packet));
        if (ring->fd >= 0)
            close(ring->fd);
    }
    interface_release(&packet->interface);
}

static void size_rings(struct af_packet *packet)
{
    struct device_info *info = &packet->device.info;
    struct tpacket_req *shape = &packet->shape;

    shape->tp_block_size = BLOCK_BYTES;
    shape->tp_frame_size = TPACKET_ALIGN(SLOT_HEADER_BYTES + info->data_room);
    packet->slots_per_block = BLOCK_BYTES / shape->tp_frame_size;
    shape->tp_block_nr = (unsigned)div_round_up(info->ring_frames, packet->slots_per_block);
    shape->tp_frame_nr = shape->tp_block_nr * packet->slots_per_block;
    info->driver = "af_packet";
    info->ring_frames = shape->tp_frame_nr;
    info->ring_overflows = true;
}

static int af_packet_open(struct device *device, struct devargs *devargs, struct error *error)
{
    struct af_packet *packet = (struct af_packet *)device;

    device->ops = (struct device_ops){.receive = af_packet_receive,
                                      .transmit = af_packet_transmit,
                                      .transmit_by_priority = af_packet_transmit_by_priority,
                                      .set_speed = af_packet_set_speed,
                                      .start = af_packet_start,
                                      .poll_link = af_packet_poll_link,
                                      .is_gone = af_packet_is_gone,
                                      .stats = af_packet_stats,
                                      .close = af_packet_close};
    for (size_t i = 0; i < ARRAY_SIZE(packet->rings); i++)
        packet->rings[i].fd = -1;
    size_rings(packet);

    int status = interface_open(&packet->interface, devargs->name, error);
    if (status < 0 || (status = interface_claim(&packet->interface, device, error)) < 0)
        return status;
    packet->warned_of_offload = interface_check_peer(&packet->interface, device);
    return 0;
}

const struct device_driver af_packet_driver = {sizeof(struct af_packet), af_packet_open};
