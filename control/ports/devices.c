#include "control/ports/devices.h"

#include <errno.h>

#include "dataplane/stats/switch_info.h"
#include "lib/text.h"

struct device_spec port_device_spec(const struct config *config, unsigned port)
{
    const struct port_config *given = &config->ports[port];
    struct device_spec spec = {
        .name = given->name,
        .interface = given->interface,
        .device = given->device,
        .mtu = (uint32_t)given->mtu,
        .ring_frames = (uint32_t)given->ring_frames,
        .rx_queues = (uint16_t)given->rx_queues,
        .xdp = given->driver == PORT_DRIVER_XDP,
        .kernel = given->kernel,
        .flow_ctrl.sends_frames = given->pfc_send == PFC_SEND_FRAMES,
        /* A peer that gets our pauses through the tunnel sends its own the same way. */
        .flow_ctrl.reads_frames =
            given->pfc_obey == PFC_OBEY_SOFTWARE && given->pfc_send != PFC_SEND_TUNNEL,
        .flow_ctrl.backpressure = given->pfc_send == PFC_SEND_BACKPRESSURE,
        .flow_ctrl.nic_obeys = given->pfc_obey == PFC_OBEY_NIC,
        .dscp_priority = given->trust == TRUST_DSCP ? config->dscp_priority : NULL,
    };

    for (size_t word = 0; word < ARRAY_SIZE(given->trunk); word++)
        spec.tagged |= given->trunk[word] != 0;
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        spec.flow_ctrl.lossless |= (uint8_t)(given->priorities[priority].lossless << priority);
    return spec;
}

int ports_check(const struct config *config, struct error *error)
{
    for (const struct port_config *port = config->ports; port < config->ports + config->port_count;
         port++) {
        struct device_spec spec = port_device_spec(config, (unsigned)(port - config->ports));
        struct error cause;
        const char *key;
        char section[128];

        if (port->is_vacant)
            continue;
        snprintf(section, sizeof(section), "port %s", port->name);
        if (!port->interface && !port->device)
            return config_blame(config, section, "interface", error,
                                "port %s needs `interface` (a Linux interface) or `device` (a PCI "
                                "address or a DPDK device)",
                                port->name);
        if (device_check(&spec, &key, &cause))
            return config_blame(config, section, key, error, "port %s: %s", port->name, cause.text);
    }
    return 0;
}

struct port_device_info port_facts_of(const struct device_info *info, uint64_t assumed_bps)
{
    return (struct port_device_info){.link_bps = info->link_bps,
                                     .ring_frames = info->ring_frames,
                                     .ring_holds_peer = !info->ring_overflows && !info->nic,
                                     .drops_pfc = info->drops_pfc,
                                     .assumed_bps = assumed_bps,
                                     .nominal_bps = info->nominal_bps};
}

static void note_needs(struct port_opening *opening, const struct config *config, unsigned port,
                       const struct device_info *info)
{
    struct device_needs *needs = &opening->needs;

    needs->held_frames[port] =
        info->held_frames + (uint32_t)(config->ports[port].rx_queues - 1) * info->ring_frames;
    needs->data_room = (uint32_t)max_u64(needs->data_room, info->data_room);
}

void opening_begin(struct port_opening *opening, struct daemon *daemon)
{
    *opening = (struct port_opening){.daemon = daemon, .memory = daemon->frame_memory};
    for (unsigned port = 0; daemon->sw && port < sw_port_count(daemon->sw); port++) {
        if (!config_has_port(sw_config(daemon->sw), port))
            continue;
        opening->needs.facts[port] = sw_info_read(daemon->sw).devices[port];
        opening->infos[port] = *device_info(daemon->pollers.devices[port]);
        note_needs(opening, sw_config(daemon->sw), port, &opening->infos[port]);
    }
}

void opening_expect(struct port_opening *opening, const struct config *config, unsigned port)
{
    const struct port_config *given = &config->ports[port];
    struct port_device_info *facts = &opening->needs.facts[port];

    if (!facts->assumed_bps)
        *facts = (struct port_device_info){.ring_frames = (uint32_t)given->ring_frames,
                                           .assumed_bps = buffer_profile_assumed_bps(given)};
    opening->needs.data_room =
        (uint32_t)max_u64(opening->needs.data_room, given->mtu + TAGGED_ETH_BYTES);
}

int opening_open(struct port_opening *opening, const struct config *config, unsigned port,
                 struct error *error)
{
    const struct device_spec spec = port_device_spec(config, port);
    struct port_device_info *facts = &opening->needs.facts[port];
    int result = device_open(&spec, &opening->daemon->log, &opening->opened[port], error);

    if (result == -ENODEV && spec.interface)
        APPEND(error, " (with wait = yes, the port waits for it)");
    if (result)
        return result;
    opening_expect(opening, config, port);
    *facts = port_facts_of(device_info(opening->opened[port]), facts->assumed_bps);
    note_needs(opening, config, port, device_info(opening->opened[port]));
    return 0;
}

int opening_start(struct port_opening *opening, const struct config *config, struct error *error)
{
    int result = frame_memory_provide(&opening->memory, config, &opening->needs,
                                      &opening->descriptors, error);

    for (unsigned port = 0; !result && port < config->port_count; port++)
        if (opening->opened[port])
            result =
                device_start(opening->opened[port], frame_memory_newest(&opening->memory), error);
    return result;
}

void opening_close(struct port_opening *opening)
{
    for (unsigned port = MAX_PORTS; port-- > 0;) {
        device_close(opening->opened[port]);
        opening->opened[port] = NULL;
    }
}

void opening_keep_memory(const struct port_opening *opening)
{
    opening->daemon->frame_memory = opening->memory;
    if (opening->memory.pool_count)
        pollers_set_pool(&opening->daemon->pollers, frame_memory_newest(&opening->memory));
}

int ports_open(struct daemon *daemon, const struct config *config, struct port_opening *opening,
               struct error *error)
{
    struct device_spec specs[MAX_PORTS];

    for (unsigned port = 0; port < config->port_count; port++)
        specs[port] = port_device_spec(config, port);

    int result = eal_start(specs, config->port_count, config->eal, &daemon->log, error);
    if (result)
        return result;
    daemon->eal_started = true;
    result = pollers_register_meta(error);
    opening_begin(opening, daemon);
    for (unsigned port = 0; !result && port < config->port_count; port++) {
        if (config->ports[port].wait && device_is_missing(&specs[port]))
            opening_expect(opening, config, port);
        else
            result = opening_open(opening, config, port, error);
    }
    if (!result)
        result = opening_start(opening, config, error);
    opening_keep_memory(opening);
    for (unsigned port = 0; port < MAX_PORTS; port++)
        daemon->pollers.devices[port] = opening->opened[port] ? opening->opened[port] : no_device;
    return result;
}

void ports_close(struct daemon *daemon)
{
    for (unsigned port = MAX_PORTS; port-- > 0;)
        device_close(daemon->pollers.devices[port]);
    frame_memory_release(&daemon->frame_memory);
    if (daemon->eal_started)
        eal_stop();
}
