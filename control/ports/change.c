#include "control/ports/change.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "control/ports/hotplug.h"
#include "dataplane/stats/switch_info.h"

struct port_change {
    struct control_loop *loop;
    bool is_refused; /* for now, since too many devices wait to be closed */
    struct port_opening opening;
};

static bool is_needed(const struct config *running, const struct config *next)
{
    if (!config_same_ports(running, next))
        return true;
    for (unsigned port = 0; port < next->port_count; port++) {
        const struct port_config *a = &running->ports[port], *b = &next->ports[port];

        if (a->mtu != b->mtu || a->emulate_delay != b->emulate_delay ||
            a->emulate_jitter != b->emulate_jitter ||
            port_emulates_cable(a) != port_emulates_cable(b))
            return true;
    }
    return false;
}

static struct port_change *begin(struct control_loop *loop)
{
    struct port_change *change = malloc(sizeof(*change));

    if (!change)
        return NULL;
    change->loop = loop;
    change->is_refused = hotplug_is_full(loop);
    opening_begin(&change->opening, daemon_of(loop));
    return change;
}

/* A device that is still open is a removed port's, and is opened again once that has closed. */
static int add_port(struct port_opening *opening, const struct config *next, unsigned port,
                    struct error *error)
{
    const struct device_spec spec = port_device_spec(next, port);

    if (eal_check_later_device(&spec, error))
        return -EINVAL;
    if (!device_is_open(&spec) && !(next->ports[port].wait && device_is_missing(&spec)))
        return opening_open(opening, next, port, error);
    opening_expect(opening, next, port);
    return 0;
}

static int change_mtu(struct port_opening *opening, const struct config *next, unsigned port,
                      struct error *error)
{
    const struct port_config *given = &next->ports[port];
    const uint32_t most = opening->infos[port].max_mtu;

    if (most && given->mtu > most)
        return error_set(error, EINVAL,
                         "port %s: its device allows an MTU of at most %u, not %" PRIu64,
                         given->name, most, given->mtu);
    opening_expect(opening, next, port);
    return 0;
}

static int prepare(struct port_change *change, const struct config *running,
                   const struct config *next, bool is_check, struct error *error)
{
    struct port_opening *opening = &change->opening;
    int result = change->is_refused
                     ? error_set(error, EBUSY, "a worker has not let go of the removed ports")
                     : ports_check(next, error);

    for (unsigned port = 0; !result && port < next->port_count; port++) {
        if (!config_has_port(next, port))
            opening->needs.held_frames[port] = 0;
        else if (!config_has_port(running, port))
            result = add_port(opening, next, port, error);
        else if (next->ports[port].mtu != running->ports[port].mtu)
            result = change_mtu(opening, next, port, error);
    }
    if (!result)
        result = opening_start(opening, next, error);
    if (result || is_check)
        opening_close(opening);
    return result;
}

static void offer(struct port_change *change, const struct config *next)
{
    struct sw *sw = change->loop->sw;

    opening_keep_memory(&change->opening);
    sw_set_descriptors(sw, change->opening.descriptors);
    for (unsigned port = 0; port < next->port_count; port++)
        if (config_has_port(next, port) && !config_has_port(sw_config(sw), port))
            sw_expect_port(sw, port, &change->opening.needs.facts[port]);
}

static void end(struct port_change *change, bool is_applied)
{
    opening_keep_memory(&change->opening);
    if (is_applied)
        hotplug_attach_all(change->loop, &change->opening);
    else
        hotplug_discard_all(change->loop, &change->opening);
    free(change);
}

const struct port_change_ops daemon_port_changes = {is_needed, begin, prepare, offer, end};
