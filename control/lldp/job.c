#include "control/lldp/job.h"

#include "control/show/show.h"
#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/stats/switch_info.h"

static void send_frame(void *sw, unsigned port, const uint8_t *frame, uint32_t length)
{
    cpu_tx_send(sw, port, 0, frame, length);
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    return lldp_create(sw_port_capacity(loop->sw), &(struct lldp_sender){send_frame, loop->sw},
                       &loop->options.log, state, error);
}

static void stop_job(void *state)
{
    lldp_free(*(struct lldp **)state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    struct lldp *lldp = *(struct lldp **)state;
    const struct tables *tables = sw_tables(loop->sw);
    const struct port_device_info *devices = sw_info_read(loop->sw).devices;

    for (unsigned port = 0; port < tables->config->port_count; port++)
        lldp_set_link(lldp, port, tables->ports[port].up, devices[port].link_bps);
    return lldp_poll(lldp, tables->config, now);
}

static void shutdown_job(struct control_loop *loop, void *state)
{
    lldp_withdraw(*(struct lldp **)state, sw_config(loop->sw));
}

static const struct control_job lldp_job = {
    .order = 500,
    .state_bytes = sizeof(struct lldp *),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .shutdown = shutdown_job,
};
CONTROL_JOB_REGISTER(lldp_job);

struct lldp *lldp_of(const struct control_loop *loop)
{
    return *(struct lldp **)control_loop_state(loop, &lldp_job);
}

static json_t *show_lldp(const struct show_context *show)
{
    return lldp_rows(lldp_of(show->loop), show->config, show->first_port, show->end_port,
                     show->now);
}
SHOW_REGISTER(COMMAND_SHOW_LLDP, show_lldp);
