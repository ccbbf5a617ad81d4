#include "tools/lab/controller.h"

static void log_message(void *context, const char *text)
{
    const struct switch_controller *controller = context;
    const struct network *network = controller->network;

    notify(&controller->notifier, "%s at %.3fms: %s",
           network->fabric->nodes[controller->node].name.text,
           (double)network_now(network) / TICKS_PER_MS, text);
}

static void wake(void *context, enum control_timer timer, tick_t at)
{
    struct switch_controller *controller = context;

    timer_set(controller->network, &controller->timers[timer].timer, at);
}

static uint64_t device_drops(void *context, unsigned port)
{
    const struct switch_controller *controller = context;
    const struct network *network = controller->network;

    return network->losses[network->stations[controller->node].rx_ends[port].wire].ring_full;
}

static void on_timer(void *context)
{
    struct controller_timer *fired = context;
    struct switch_controller *controller = fired->controller;
    struct network *network = controller->network;
    enum control_timer timer = (enum control_timer)(fired - controller->timers);

    wake(controller, timer, control_loop_poll(&controller->loop, timer, network_now(network)));
    if (!sw_settled(controller->loop.sw))
        network_wake(network, controller->node);
}

int switch_controller_start(struct switch_controller *controller, struct network *network,
                            uint32_t node, const struct notifier *notifier, struct error *error)
{
    const struct control_loop_options options = {
        .is_lab = true,
        .log = {log_message, controller},
        .context = controller,
        .wake = wake,
        .device_drops = device_drops,
    };

    *controller =
        (struct switch_controller){.network = network, .node = node, .notifier = *notifier};
    for (struct controller_timer *each = controller->timers;
         each < controller->timers + CONTROL_TIMERS; each++) {
        each->controller = controller;
        timer_init(&each->timer, on_timer, each);
    }
    wake(controller, CONTROL_TIMER_PERIODIC, 0);
    return control_loop_start(&controller->loop, network->stations[node].sw, &options,
                              network_now(network), error);
}

void switch_controller_stop(struct switch_controller *controller)
{
    control_loop_stop(&controller->loop);
}
