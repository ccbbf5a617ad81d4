#include "lib/host/discovery.h"

#include <stdlib.h>

#include "lib/host/frame.h"

#define ARP_OPERATION 6
#define ARP_SENDER_MAC 8
#define ARP_SENDER_IP 14
#define ARP_TARGET_MAC 18
#define ARP_TARGET_IP 24
#define ARP_BYTES 28
#define ARP_REQUEST 1
#define ARP_REPLY 2

#define ND_CHECKSUM 2
#define ND_FLAGS 4
#define ND_TARGET 8
#define ND_OPTIONS 24
#define ND_OPTION_UNIT_BYTES 8
#define ND_SOLICITATION 135
#define ND_ADVERTISEMENT 136
#define ND_SOLICITED 0x40
#define ND_OVERRIDE 0x20
#define ND_OPTION_SOURCE_MAC 1
#define ND_OPTION_TARGET_MAC 2
#define ND_HOP_LIMIT 255

#define MAC_BYTES sizeof(struct mac_address)

/* Ethernet and IPv4, and the lengths of their addresses. */
static const uint8_t arp_preamble[ARP_OPERATION] = {0, 1, 0x08, 0x00, 6, 4};

void discovery_release(struct discovery *discovery)
{
    free(discovery->neighbors);
}

static void queue_job(struct discovery *discovery, enum discovery_kind kind,
                      const struct discovery_neighbor *neighbor)
{
    if (discovery->job_count < DISCOVERY_BACKLOG)
        discovery->jobs[(discovery->job_head + discovery->job_count++) % DISCOVERY_BACKLOG] =
            (struct discovery_job){kind, *neighbor};
}

void discovery_announce(struct discovery *discovery)
{
    queue_job(discovery, DISCOVERY_ANNOUNCE, &(struct discovery_neighbor){0});
}

struct discovery_neighbor *discovery_find(const struct discovery *discovery,
                                          const struct ip_address *address)
{
    for (size_t i = 0; i < discovery->neighbor_count; i++)
        if (!ip_compare(&discovery->neighbors[i].address, address))
            return &discovery->neighbors[i];
    return NULL;
}

int discovery_request(struct discovery *discovery, const struct ip_address *address,
                      struct error *error)
{
    struct discovery_neighbor wanted = {.address = *address};

    if (!discovery_find(discovery, address)) {
        struct discovery_neighbor *grown =
            reallocarray(discovery->neighbors, discovery->neighbor_count + 1, sizeof(*grown));

        if (!grown)
            return error_no_memory(error);
        discovery->neighbors = grown;
        grown[discovery->neighbor_count++] = wanted;
    }
    queue_job(discovery, DISCOVERY_REQUEST, &wanted);
    return 0;
}

static struct discovery_neighbor neighbor_at(uint8_t version, const uint8_t *ip, const uint8_t *mac)
{
    struct discovery_neighbor neighbor = {.address.version = version, .known = true};

    memcpy(neighbor.address.bytes, ip, version == 4 ? 4 : sizeof(neighbor.address.bytes));
    memcpy(neighbor.mac.bytes, mac, MAC_BYTES);
    return neighbor;
}

static void learn(struct discovery *discovery, const struct discovery_neighbor *heard)
{
    struct discovery_neighbor *wanted = discovery_find(discovery, &heard->address);

    if (wanted && !(heard->mac.bytes[0] & 1))
        *wanted = *heard;
}

static enum discovery_result receive_arp(struct discovery *discovery, const struct host_spec *spec,
                                         const uint8_t *arp, uint32_t bytes)
{
    if (bytes < ARP_BYTES || memcmp(arp, arp_preamble, sizeof(arp_preamble)) != 0)
        return DISCOVERY_MALFORMED;

    struct discovery_neighbor sender = neighbor_at(4, arp + ARP_SENDER_IP, arp + ARP_SENDER_MAC);
    learn(discovery, &sender);
    if (load_be16(arp + ARP_OPERATION) == ARP_REQUEST && spec->address.version == 4 &&
        !memcmp(arp + ARP_TARGET_IP, spec->address.bytes, 4))
        queue_job(discovery, DISCOVERY_REPLY, &sender);
    return DISCOVERY_TAKEN;
}

/* RFC 8200 section 8.1, for a message of an even length: 0xffff when its checksum is right. */
static uint16_t icmpv6_sum(const uint8_t *ip)
{
    uint32_t bytes = load_be16(ip + IPV6_LENGTH);
    uint64_t sum = (uint64_t)bytes + PROTOCOL_ICMPV6;

    for (uint32_t at = IPV6_SOURCE; at < IPV6_BYTES + bytes; at += 2)
        sum += load_be16(ip + at);
    return checksum_fold(sum);
}

/* Points `mac` at the option of that type, if there is one. False if the options are malformed. */
static bool find_mac_option(const uint8_t *nd, uint32_t bytes, uint8_t type, const uint8_t **mac)
{
    for (uint32_t at = ND_OPTIONS; at < bytes;) {
        uint32_t option_bytes = nd[at + 1] * ND_OPTION_UNIT_BYTES;

        if (!option_bytes || option_bytes > bytes - at)
            return false;
        if (nd[at] == type)
            *mac = nd + at + 2;
        at += option_bytes;
    }
    return true;
}

static enum discovery_result receive_nd(struct discovery *discovery, const struct host_spec *spec,
                                        const uint8_t *frame, const struct headers *headers)
{
    static const uint8_t unspecified[16];
    const uint8_t *ip = frame + headers->l3;
    const uint8_t *nd = frame + headers->l4;
    const uint8_t *mac = frame + ETH_SOURCE;
    uint32_t bytes = headers->ip_bytes - IPV6_BYTES;
    bool solicits = nd[0] == ND_SOLICITATION;

    if (bytes < ND_OPTIONS || bytes % ND_OPTION_UNIT_BYTES || nd[1] ||
        ip[IPV6_HOP_LIMIT] != ND_HOP_LIMIT || icmpv6_sum(ip) != 0xffff ||
        !find_mac_option(nd, bytes, solicits ? ND_OPTION_SOURCE_MAC : ND_OPTION_TARGET_MAC, &mac))
        return DISCOVERY_MALFORMED;

    struct discovery_neighbor sender =
        neighbor_at(6, solicits ? ip + IPV6_SOURCE : nd + ND_TARGET, mac);
    learn(discovery, &sender);
    if (solicits && spec->address.version == 6 &&
        !memcmp(nd + ND_TARGET, spec->address.bytes, sizeof(spec->address.bytes))) {
        /* Duplicate address detection has no source address, so the reply goes to all nodes. */
        bool has_address = memcmp(sender.address.bytes, unspecified, sizeof(unspecified)) != 0;

        queue_job(discovery, has_address ? DISCOVERY_REPLY : DISCOVERY_ANNOUNCE, &sender);
    }
    return DISCOVERY_TAKEN;
}

enum discovery_result discovery_receive(struct discovery *discovery, const struct host_spec *spec,
                                        const uint8_t *frame, uint32_t readable,
                                        const struct headers *headers)
{
    if (headers->type == TYPE_ARP)
        return receive_arp(discovery, spec, frame + headers->l3, readable - headers->l3);
    if (headers->ip_version == 6 && headers->protocol == PROTOCOL_ICMPV6 &&
        headers->ip_bytes > IPV6_BYTES && readable >= (uint32_t)headers->l3 + headers->ip_bytes &&
        (frame[headers->l4] == ND_SOLICITATION || frame[headers->l4] == ND_ADVERTISEMENT))
        return receive_nd(discovery, spec, frame, headers);
    return DISCOVERY_OTHER_PROTOCOL;
}

/* An announcement is a request for one's own address (RFC 5227). */
static uint32_t write_arp(const struct discovery_job *job, const struct host_spec *spec,
                          uint8_t *frame)
{
    static const struct mac_address broadcast = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    bool answers = job->kind == DISCOVERY_REPLY;
    const struct ip_address *target =
        job->kind == DISCOVERY_ANNOUNCE ? &spec->address : &job->neighbor.address;
    uint8_t *arp = frame + roce_write_ethernet(frame, spec,
                                               answers ? &job->neighbor.mac : &broadcast, TYPE_ARP);

    memcpy(arp, arp_preamble, sizeof(arp_preamble));
    store_be16(arp + ARP_OPERATION, answers ? ARP_REPLY : ARP_REQUEST);
    memcpy(arp + ARP_SENDER_MAC, spec->mac.bytes, MAC_BYTES);
    memcpy(arp + ARP_SENDER_IP, spec->address.bytes, 4);
    if (answers)
        memcpy(arp + ARP_TARGET_MAC, job->neighbor.mac.bytes, MAC_BYTES);
    memcpy(arp + ARP_TARGET_IP, target->bytes, 4);
    return ETH_MIN_FRAME_BYTES;
}

/* The requester, the target's solicited-node group, or all nodes (RFC 4291, RFC 2464). */
static struct discovery_neighbor nd_destination(const struct discovery_job *job)
{
    struct discovery_neighbor group = {.address = {6, {0xff, 0x02, [15] = 1}},
                                       .mac = {{0x33, 0x33}}};

    if (job->kind == DISCOVERY_REPLY)
        return job->neighbor;
    if (job->kind == DISCOVERY_REQUEST) {
        group.address.bytes[11] = 1;
        group.address.bytes[12] = 0xff;
        memcpy(group.address.bytes + 13, job->neighbor.address.bytes + 13, 3);
    }
    memcpy(group.mac.bytes + 2, group.address.bytes + 12, 4);
    return group;
}

static uint32_t write_nd(const struct discovery_job *job, const struct host_spec *spec,
                         uint8_t *frame)
{
    bool asks = job->kind == DISCOVERY_REQUEST;
    struct discovery_neighbor to = nd_destination(job);
    uint8_t *ip = frame + roce_write_ethernet(frame, spec, &to.mac, TYPE_IPV6);
    uint8_t *nd = ip + IPV6_BYTES;
    const struct ip_address *target = asks ? &job->neighbor.address : &spec->address;
    uint16_t bytes = ND_OPTIONS + ND_OPTION_UNIT_BYTES;

    roce_write_ipv6(ip, &spec->address, &to.address, PROTOCOL_ICMPV6, ND_HOP_LIMIT);
    store_be16(ip + IPV6_LENGTH, bytes);
    nd[0] = asks ? ND_SOLICITATION : ND_ADVERTISEMENT;
    if (!asks)
        nd[ND_FLAGS] = ND_OVERRIDE | (job->kind == DISCOVERY_REPLY ? ND_SOLICITED : 0);
    memcpy(nd + ND_TARGET, target->bytes, sizeof(target->bytes));
    nd[ND_OPTIONS] = asks ? ND_OPTION_SOURCE_MAC : ND_OPTION_TARGET_MAC;
    nd[ND_OPTIONS + 1] = 1;
    memcpy(nd + ND_OPTIONS + 2, spec->mac.bytes, MAC_BYTES);
    store_be16(nd + ND_CHECKSUM, (uint16_t)~icmpv6_sum(ip));
    return (uint32_t)(nd + bytes - frame);
}

uint32_t discovery_transmit(struct discovery *discovery, const struct host_spec *spec,
                            uint8_t *frame)
{
    const struct discovery_job *job = &discovery->jobs[discovery->job_head];

    discovery->job_head = (discovery->job_head + 1) % DISCOVERY_BACKLOG;
    discovery->job_count--;
    memset(frame, 0, HOST_HEADER_BYTES);
    return spec->address.version == 4 ? write_arp(job, spec, frame) : write_nd(job, spec, frame);
}
