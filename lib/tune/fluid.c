#include "lib/tune/fluid.h"

#include <math.h>

#include "lib/host/settings.h"
#include "lib/net/wire.h"
#include "lib/random.h"

#define MAX_SENDERS 32 /* beyond this, each stands for several QPs */
#define STEPS 5000
#define WARM_UP_STEPS 1000
#define STEPS_PER_INCREASE 10 /* resolves DCQCN's slowest timer */
#define LAG_STEPS 64          /* the longest delay */
#define BASE_FRAMES 4

struct fluid_sender {
    struct dcqcn rate;
    double queued_bytes;
    double marks_to_come; /* the expected number of marks that make the next CNP */
    tick_t quiet_until;   /* its receiver sends no CNP before */
    /* What is on its way to the sender: bit n arrives in n steps. */
    uint64_t cnps;
    uint64_t pauses;
    bool pausing;
};

struct model {
    const struct fluid_link *link;
    const struct watermarks *marks;
    struct fluid_hosts hosts;
    tick_t step;
    unsigned cnp_lag, pause_lag; /* in steps */
    double bytes_per_bps;        /* what a rate on the wire brings in a step */
    double qps_each, ingress_ports_each;
    double xon_offset_bytes;
    unsigned count;
    struct fluid_sender senders[MAX_SENDERS];
    struct random random;
};

struct fluid_hosts fluid_default_hosts(void)
{
    struct fluid_hosts hosts = {.cnp_interval = SETTING_AUTO};
    struct error unused;

    settings_reset(dcqcn_setting_table, &hosts.dcqcn, &unused);
    return hosts;
}

static unsigned ingress_ports_of(const struct fluid_link *link)
{
    return (unsigned)max_u64(1, min_u64(link->qps, link->ingress_ports));
}

double fluid_pause_bytes(const struct fluid_link *link, double alpha)
{
    double claim = alpha * ingress_ports_of(link);

    return (double)link->pool_bytes * claim / (1 + claim);
}

static double frame_ticks(const struct fluid_link *link)
{
    return 8.0 * TICKS_PER_S * (double)link->frame_bytes / (double)link->speed_bps;
}

double fluid_base_ns(const struct fluid_link *link)
{
    return (2 * (double)link->delay + BASE_FRAMES * frame_ticks(link)) / TICKS_PER_NS;
}

static double marking_probability(const struct watermarks *marks, double queue_bytes)
{
    double low = (double)marks->ecn_min_bytes, high = (double)marks->ecn_max_bytes;

    if (queue_bytes <= low)
        return 0;
    return queue_bytes > high ? 1 : marks->ecn_probability * (queue_bytes - low) / (high - low);
}

/* Marks fall at random, which is what keeps real QPs from all slowing down together. */
static double draw_marks(struct model *model)
{
    return -log(1 - random_unit(&model->random));
}

static void choose_step(struct model *model)
{
    const struct dcqcn_settings *dcqcn = &model->hosts.dcqcn;
    /* A mark goes to the receiver, its CNP back to the sender, and the new rate to the switch. */
    double loop = 4 * (double)model->link->delay + 2 * frame_ticks(model->link);
    double step = fmin((double)dcqcn->increase_interval / STEPS_PER_INCREASE,
                       fmax((double)dcqcn->decrease_interval, loop));
    /* A QP adopts a new rate only after its current frame. */
    double pacing =
        fmin(model->link->qps * frame_ticks(model->link), (double)dcqcn->increase_interval);

    step = fmax(step, (loop + pacing) / (LAG_STEPS - 1));
    model->step = (tick_t)step + 1;
    model->cnp_lag = (unsigned)lround((loop + pacing) / step);
    model->pause_lag = (unsigned)lround(loop / 2 / step);
}

static void prepare(struct model *model)
{
    const struct fluid_link *link = model->link;
    struct nic_settings nic = {.cnp_interval = link->hosts.cnp_interval};
    uint64_t qps = max_u64(link->qps, 1), offset = model->marks->xon_offset_bytes;

    nic_settings_resolve(&nic, link->speed_bps);
    model->hosts = (struct fluid_hosts){link->hosts.dcqcn, nic.cnp_interval};
    dcqcn_settings_resolve(&model->hosts.dcqcn, link->speed_bps);
    choose_step(model);
    model->bytes_per_bps = (double)model->step / (8.0 * TICKS_PER_S) * (double)link->frame_bytes /
                           wire_bytes((uint32_t)link->frame_bytes);
    model->count = (unsigned)min_u64(qps, MAX_SENDERS);
    model->qps_each = (double)qps / model->count;
    model->ingress_ports_each = (double)ingress_ports_of(link) / model->count;
    model->xon_offset_bytes = (double)(offset == SETTING_AUTO ? 2 * link->frame_bytes : offset);
    for (struct fluid_sender *sender = model->senders; sender < model->senders + model->count;
         sender++) {
        dcqcn_init(&sender->rate, link->speed_bps);
        sender->rate.rate_bps = min_u64(link->speed_bps, 2 * link->speed_bps / qps + 1);
        sender->marks_to_come = draw_marks(model);
    }
}

/* Adds a step's arrivals to the sender's part of the queue, and says whether it was paused. */
static bool send(struct model *model, struct fluid_sender *sender, tick_t now)
{
    const struct dcqcn_settings *settings = &model->hosts.dcqcn;
    bool paused = sender->pauses & 1;

    if (sender->cnps & 1)
        dcqcn_notify(&sender->rate, settings, now);
    sender->cnps >>= 1;
    sender->pauses >>= 1;

    double bytes = paused ? 0 : (double)(int64_t)sender->rate.rate_bps * model->bytes_per_bps;
    dcqcn_send(&sender->rate, settings, (uint32_t)fmin(bytes, UINT32_MAX), now);
    sender->queued_bytes += bytes * model->qps_each;
    return paused;
}

/* The port sends `share` of what is queued, and leaves `queue_bytes`. */
static void serve(struct model *model, double share, double queue_bytes, tick_t now)
{
    double marks_per_byte = marking_probability(model->marks, queue_bytes) /
                            ((double)model->link->frame_bytes * model->qps_each);
    double limit = model->marks->alpha * fmax((double)model->link->pool_bytes - queue_bytes, 0);
    double xoff = limit * model->ingress_ports_each;
    double xon = fmax(limit - model->xon_offset_bytes, 0) * model->ingress_ports_each + 1;

    for (struct fluid_sender *sender = model->senders; sender < model->senders + model->count;
         sender++) {
        double sent = sender->queued_bytes * share;

        sender->queued_bytes -= sent;
        sender->marks_to_come -= sent * marks_per_byte;
        if (sender->marks_to_come <= 0) {
            sender->marks_to_come = draw_marks(model);
            if (now >= sender->quiet_until) {
                sender->cnps |= UINT64_C(1) << sub_floor(model->cnp_lag, 1);
                sender->quiet_until = now + model->hosts.cnp_interval;
            }
        }
        sender->pausing = sender->queued_bytes > (sender->pausing ? xon : xoff);
        sender->pauses |= (uint64_t)sender->pausing << sub_floor(model->pause_lag, 1);
    }
}

struct tune_metrics fluid_predict(const struct fluid_link *link, const struct watermarks *marks)
{
    struct model model = {.link = link, .marks = marks};
    double sent_bytes = 0, queue_sum = 0, paused_steps = 0;

    prepare(&model);

    double capacity_bytes = (double)link->speed_bps * model.bytes_per_bps;
    for (unsigned step = 0; step < STEPS; step++) {
        tick_t now = step * model.step;
        double queue_bytes = 0;
        unsigned paused = 0;

        for (unsigned i = 0; i < model.count; i++) {
            paused += send(&model, &model.senders[i], now);
            queue_bytes += model.senders[i].queued_bytes;
        }

        double sent = fmin(queue_bytes, capacity_bytes);
        serve(&model, sent > 0 ? sent / queue_bytes : 0, queue_bytes - sent, now);
        if (step >= WARM_UP_STEPS) {
            sent_bytes += sent;
            queue_sum += queue_bytes - sent;
            paused_steps += paused;
        }
    }

    double steps = STEPS - WARM_UP_STEPS, step_ns = (double)model.step / TICKS_PER_NS;
    return (struct tune_metrics){
        .throughput_bps = 8e9 * sent_bytes / (steps * step_ns),
        .delay_ns = queue_sum * step_ns / fmax(sent_bytes, 1),
        .queue_bytes = queue_sum / steps,
        .paused = paused_steps / steps / model.count * ingress_ports_of(link) /
                  (ingress_ports_of(link) + 1),
    };
}
