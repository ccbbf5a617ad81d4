#include "tools/lab/hosts.h"

#include <errno.h>

#include "lib/host/frame.h"
#include "lib/random.h"

static int read_section(const struct ini *ini, const struct fabric *fabric,
                        const struct section_scope *scope, struct host_spec *specs,
                        struct error *error)
{
    const struct ini_section *section = scope->section;

    for (uint32_t i = 0; i < fabric->host_count; i++) {
        if (!selects_node(fabric, &scope->nodes, fabric->hosts[i]))
            continue;
        if (section->kind == LAB_NIC
                ? settings_read(nic_setting_table, ini, section, &specs[i].nic, error)
                : settings_read(dcqcn_setting_table, ini, section, &specs[i].dcqcn, error))
            return -EINVAL;
    }
    return 0;
}

static int read_sections(const struct ini *ini, const struct fabric *fabric,
                         enum selector_level level, struct host_spec *specs, struct error *error)
{
    for (size_t i = 0; i < ini->section_count; i++) {
        const struct ini_section *section = ini->sections[i];
        struct section_scope scope;

        if (section->kind != LAB_NIC && section->kind != LAB_DCQCN)
            continue;
        if (scope_of(fabric, section, &scope, error))
            return ini_locate(ini, section->place, error);
        if (scope.nodes.level == level && read_section(ini, fabric, &scope, specs, error))
            return -EINVAL;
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
    for (enum selector_level level = 0; level <= SELECT_NODE; level++)
        if (read_sections(ini, fabric, level, specs, error))
            return -EINVAL;
    return 0;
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

uint64_t longest_message_bytes(const struct host_spec *spec)
{
    return HOST_MAX_MESSAGE_BYTES - HOST_MAX_MESSAGE_BYTES % spec->nic.path_mtu;
}

uint64_t transfer_data_bytes(const struct host_spec *spec, uint64_t payload_bytes)
{
    uint64_t full_frames = sub_floor(payload_bytes, 1) / spec->nic.path_mtu;
    uint64_t messages = sub_floor(payload_bytes, 1) / longest_message_bytes(spec) + 1;

    return full_frames * full_frame_wire_bytes(spec) + messages * RETH_BYTES +
           frame_wire_bytes(spec, payload_bytes - full_frames * spec->nic.path_mtu);
}

uint64_t transfer_ack_bytes(const struct host_spec *spec, uint64_t payload_bytes)
{
    uint64_t frames = sub_floor(payload_bytes, 1) / spec->nic.path_mtu + 1;

    return div_round_up(frames, spec->nic.ack_interval) * frame_wire_bytes(spec, AETH_BYTES);
}
