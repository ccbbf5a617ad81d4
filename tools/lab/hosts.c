#include "tools/lab/hosts.h"

#include <errno.h>
#include <stdlib.h>

#include "dataplane/stats/switch_info.h"
#include "lib/host/frame.h"
#include "lib/random.h"
#include "tools/lab/engine/host_buffer.h"

/* Where the sections of one kind go: `settings` of the first host, and then every `stride` bytes.
 */
struct per_host {
    enum lab_section kind;
    const struct setting *table;
    void *settings;
    size_t stride;
};

static int read_section(const struct ini *ini, const struct fabric *fabric,
                        const struct section_scope *scope, const struct per_host *target,
                        struct error *error)
{
    for (uint32_t i = 0; i < fabric->host_count; i++)
        if (selects_node(fabric, &scope->nodes, fabric->hosts[i]) &&
            settings_read(target->table, ini, scope->section,
                          (char *)target->settings + i * target->stride, error))
            return -EINVAL;
    return 0;
}

/* A section for fewer hosts overrides one for more. */
static int read_sections(const struct ini *ini, const struct fabric *fabric,
                         const struct per_host *target, struct error *error)
{
    for (enum selector_level level = 0; level <= SELECT_NODE; level++) {
        for (size_t i = 0; i < ini->section_count; i++) {
            const struct ini_section *section = ini->sections[i];
            struct section_scope scope;

            if (section->kind != (int)target->kind)
                continue;
            if (scope_of(fabric, section, &scope, error))
                return ini_locate(ini, section->place, error);
            if (scope.nodes.level == level && read_section(ini, fabric, &scope, target, error))
                return -EINVAL;
        }
    }
    return 0;
}

int host_specs_read(const struct ini *ini, const struct fabric *fabric, uint64_t seed,
                    struct host_spec *specs, struct error *error)
{
    struct host_spec spec = {.headers_only = true};
    struct random random = {seed};

    if (settings_reset(nic_setting_table, &spec.nic, error) ||
        settings_reset(dcqcn_setting_table, &spec.dcqcn, error))
        return -EINVAL;
    for (uint32_t i = 0; i < fabric->host_count; i++) {
        uint32_t end = fabric->nodes[fabric->hosts[i]].ends[0];

        spec.mac = fabric_mac(end);
        spec.address = fabric_address(fabric, end).address;
        spec.speed_bps = fabric->links[end / 2].speed_bps;
        /* Switches hash the QP's number, so this is how the seed reaches ECMP. */
        spec.first_qp_number = (uint32_t)random_below(&random, BTH_24_BITS);
        specs[i] = spec;
    }

    const struct per_host nic = {LAB_NIC, nic_setting_table, &specs->nic, sizeof(*specs)};
    const struct per_host dcqcn = {LAB_DCQCN, dcqcn_setting_table, &specs->dcqcn, sizeof(*specs)};
    int result = read_sections(ini, fabric, &nic, error);
    return result ? result : read_sections(ini, fabric, &dcqcn, error);
}

int host_buffers_add(const struct ini *ini, struct network *network, struct error *error)
{
    const struct fabric *fabric = network->fabric;
    struct host_buffer_settings *all = calloc(fabric->host_count, sizeof(*all));

    if (!all)
        return error_no_memory(error);

    int result = settings_reset(host_buffer_setting_table, all, error);
    for (uint32_t i = 1; i < fabric->host_count; i++)
        all[i] = all[0];
    if (!result)
        result = read_sections(
            ini, fabric,
            &(struct per_host){LAB_HOST_BUFFER, host_buffer_setting_table, all, sizeof(*all)},
            error);
    for (uint32_t i = 0; i < fabric->host_count && !result; i++) {
        struct station *station = &network->stations[fabric->hosts[i]];
        const struct fabric_end *leaf = fabric_end(fabric, station->ends[0] ^ 1);
        const struct buffer_profile *profile = sw_tables(network->stations[leaf->node].sw)->profile;

        if (all[i].xoff_bytes != SETTING_NONE)
            result =
                host_buffer_create(station, &all[i], profile->ports[leaf->port].lossless, error);
    }
    free(all);
    return result;
}

/* `body_bytes` are what follows the BTH, up to the padding. */
static uint32_t frame_wire_bytes(const struct host_spec *spec, uint64_t body_bytes)
{
    return wire_bytes(ETH_BYTES + (spec->address.version == 4 ? IPV4_BYTES : IPV6_BYTES) +
                      UDP_BYTES + BTH_BYTES + 4 * (uint32_t)div_round_up(body_bytes, 4) +
                      ICRC_BYTES);
}

uint32_t full_frame_wire_bytes(const struct host_spec *spec)
{
    return frame_wire_bytes(spec, spec->nic.path_mtu);
}

struct message_split split_transfer(const struct host_spec *spec, uint64_t payload_bytes,
                                    uint64_t message_bytes)
{
    uint64_t longest = message_bytes
                           ? message_bytes
                           : HOST_MAX_MESSAGE_BYTES - HOST_MAX_MESSAGE_BYTES % spec->nic.path_mtu;
    uint64_t full = payload_bytes <= longest ? 0 : (payload_bytes - 1) / longest;

    return (struct message_split){full, longest, payload_bytes - full * longest};
}

static struct traffic_wire_bytes message_wire_bytes(const struct host_spec *spec, uint64_t bytes)
{
    uint64_t full_frames = sub_floor(bytes, 1) / spec->nic.path_mtu;

    return (struct traffic_wire_bytes){
        full_frames * full_frame_wire_bytes(spec) + RETH_BYTES +
            frame_wire_bytes(spec, bytes - full_frames * spec->nic.path_mtu),
        div_round_up(full_frames + 1, spec->nic.ack_interval) * frame_wire_bytes(spec, AETH_BYTES)};
}

struct traffic_wire_bytes transfer_wire_bytes(const void *spec, uint64_t payload_bytes,
                                              uint64_t message_bytes)
{
    const struct message_split split = split_transfer(spec, payload_bytes, message_bytes);
    struct traffic_wire_bytes wire = message_wire_bytes(spec, split.last_bytes);

    if (split.full_count) {
        const struct traffic_wire_bytes full = message_wire_bytes(spec, split.full_bytes);

        wire.data += split.full_count * full.data;
        wire.acks += split.full_count * full.acks;
    }
    return wire;
}
