/* Creates and frees a host, and answers queries about it. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "lib/host/internal.h"

#define FIRST_SLOTS 16
/* A responder takes the half of the PSNs that lies behind it for duplicates. */
#define MAX_WINDOW_FRAMES 0x7fffff

static bool is_speed(uint64_t bps)
{
    return bps >= HOST_MIN_BPS && bps <= HOST_MAX_BPS;
}

static int check_spec(const struct host_spec *spec, struct error *error)
{
    if (!is_speed(spec->speed_bps) || (spec->wire_bps && !is_speed(spec->wire_bps)))
        return error_set(error, EINVAL, "a host's speed must be from 100 kb/s to 10 Tb/s");
    if (spec->address.version != 4 && spec->address.version != 6)
        return error_set(error, EINVAL, "a host needs an IP address");
    if (spec->vlan >= VLAN_ID_MASK)
        return error_set(error, EINVAL, "VLAN %u is above %u", spec->vlan, VLAN_ID_MASK - 1);
    return 0;
}

static void adopt_spec(struct host *host, const struct host_spec *given)
{
    struct host_spec *spec = &host->spec;

    *spec = *given;
    if (!spec->wire_bps)
        spec->wire_bps = spec->speed_bps;
    if (!spec->nic.window_frames)
        spec->nic.window_frames = MAX_WINDOW_FRAMES;
    nic_settings_resolve(&spec->nic, spec->speed_bps);
    dcqcn_settings_resolve(&spec->dcqcn, spec->speed_bps);
    for (unsigned dscp = 0; dscp < DSCP_VALUES; dscp++)
        host->dscp_priority[dscp] =
            (given->dscp_priority ? given->dscp_priority[dscp] : dscp / 8) % PRIORITIES;
    spec->dscp_priority = host->dscp_priority;
    host->cnp_priority = host->dscp_priority[spec->nic.cnp_dscp];
    host->pace = pace_of(spec->speed_bps);
    host->next_qp_number = spec->first_qp_number;
}

int host_create(const struct host_spec *spec, struct host **host, struct error *error)
{
    int result = check_spec(spec, error);

    if (result)
        return result;

    struct host *made = calloc(1, sizeof(*made));
    if (!made)
        return error_no_memory(error);
    adopt_spec(made, spec);
    made->timer_at = TICK_NEVER;
    TAILQ_INIT(&made->cnps);
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        TAILQ_INIT(&made->txqs[priority].acks);
        TAILQ_INIT(&made->txqs[priority].timers);
    }
    made->slots = calloc(FIRST_SLOTS, sizeof(struct host_qp *));
    made->slot_mask = FIRST_SLOTS - 1;
    result = made->slots
                 ? host_pfc_init(&made->pfc, made->spec.wire_bps, spec->nic.pfc_delay, error)
                 : error_no_memory(error);
    if (result)
        host_free(made);
    else
        *host = made;
    return result;
}

void host_free(struct host *host)
{
    if (!host)
        return;
    for (uint32_t slot = 0; host->slots && slot <= host->slot_mask; slot++)
        host_qp_close(host->slots[slot]);
    assert(!host->qp_count && !host->txqs_with_data && !host->txqs_with_acks &&
           !host->txqs_with_timers && TAILQ_EMPTY(&host->cnps));
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        free(host->txqs[priority].heap);
    discovery_release(&host->discovery);
    host_pfc_release(&host->pfc);
    free(host->slots);
    free(host);
}

const struct host_spec *host_spec(const struct host *host)
{
    return &host->spec;
}

uint32_t host_max_frame_bytes(const struct host_spec *spec)
{
    return ETH_BYTES + (spec->vlan ? VLAN_TAG_BYTES : 0) +
           (spec->address.version == 4 ? IPV4_BYTES : IPV6_BYTES) + UDP_BYTES + BTH_BYTES +
           RETH_BYTES + 4 * (uint32_t)div_round_up(spec->nic.path_mtu, 4) + ICRC_BYTES;
}

void host_read_counters(const struct host *host, tick_t now, struct host_counters *counters)
{
    *counters = host->counters;
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        counters->priorities[priority].paused = host_pfc_paused_ticks(&host->pfc, priority, now);
}

uint8_t host_paused(const struct host *host, tick_t now)
{
    uint8_t paused = 0;

    FOR_EACH_BIT (priority, host->pfc.paused)
        paused |= (uint8_t)((host->pfc.until[priority] > now) << priority);
    return paused;
}

static void prefetch_bytes(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const char *)start + at, 1);
}

void host_prefetch(const struct host *host, const uint8_t *frame)
{
    size_t bth =
        ETH_BYTES + (host->spec.address.version == 4 ? IPV4_BYTES : IPV6_BYTES) + UDP_BYTES;
    const struct host_qp *qp = host->slots[load_be32(frame + bth + BTH_QP_WORD) & host->slot_mask];

    if (qp)
        prefetch_bytes(qp, sizeof(*qp));
}

void host_announce(struct host *host)
{
    discovery_announce(&host->discovery);
}

int host_resolve(struct host *host, const struct ip_address *address, struct error *error)
{
    if (address->version != host->spec.address.version)
        return error_set(error, EAFNOSUPPORT, "%s cannot ask for %s: their IP versions differ",
                         ip_text(&host->spec.address).text, ip_text(address).text);
    return discovery_request(&host->discovery, address, error);
}

const struct mac_address *host_neighbor(const struct host *host, const struct ip_address *address)
{
    const struct discovery_neighbor *neighbor = discovery_find(&host->discovery, address);

    return neighbor && neighbor->known ? &neighbor->mac : NULL;
}
