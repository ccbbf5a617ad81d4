/* One sample for `top`: counters as `show` has them, read in one pass, and the fastest QPs. */
#include "control/show/qp_rates.h"
#include "control/show/show.h"
#include "dataplane/stats/buffer.h"
#include "dataplane/stats/workers.h"

bool show_update_rates(const struct show_context *show)
{
    struct qp_cursor at;

    READ_POSITION(show, &at);
    show->cursor->more = !qp_rates_update(qp_rates_of(show->loop), &at, show->now);
    WRITE_POSITION(show, &at);
    return !show->cursor->more;
}

json_t *ranking_rows(const struct show_context *show, const struct qp_ranking *ranking)
{
    json_t *rows = json_array();

    for (unsigned n = 0; n < ranking->count; n++) {
        const struct qp_rate *rate = ranking->best[n];
        struct qp_view qp;

        if (!qp_rates_read(qp_rates_of(show->loop), rate, &qp))
            continue;

        json_t *row = add_qp_row(show, rows, &qp);
        put_count(row, "rate_bps", (uint64_t)rate->bps);
        put_count(row, "marks_per_s", (uint64_t)(rate->marks_per_s + 0.5));
        put_count(row, "sent_bytes", qp.bytes);
    }
    return rows;
}

struct top_qps {
    const struct show_context *show;
    struct qp_ranking ranking;
};

static void rank_qp(void *context, const struct qp_rate *qp)
{
    struct top_qps *fastest = context;
    const struct show_context *show = fastest->show;

    if (qp->bps > 0 && (show_wants_port(show, qp->ingress) || show_wants_port(show, qp->egress)))
        qp_ranking_offer(&fastest->ranking, QP_RANKING_MAX, qp);
}

static void put_switch(const struct show_context *show, json_t *top)
{
    const struct buffer_profile *profile = show->tables->profile;

    put_text(top, "name", show->config->name);
    put_time(top, "uptime_ns", show->now - show->daemon->started_at);
    put_time(top, "counted_ns", sub_floor(show->now, worker_stats_read(show->sw, 0).cleared_at));
    put_count(top, "pool_bytes", (uint64_t)profile->shared[CELLS] * profile->cell_bytes);
    put_count(top, "pool_used_bytes",
              (uint64_t)pool_stats_read(show->sw).shared[CELLS] * profile->cell_bytes);
}

/* The first parts update the rates, and the rest list the ports. */
static json_t *show_top(const struct show_context *show)
{
    struct {
        struct qp_cursor rates; /* first, where show_update_rates keeps it */
        unsigned listed_ports;
    } at;
    struct show_context part = *show;
    struct top_qps fastest = {.show = show};
    json_t *top = json_object();

    READ_POSITION(show, &at);
    if (!at.listed_ports && !show_update_rates(show))
        return top;
    if (!at.listed_ports)
        put_switch(show, top);
    show_take_ports(&part, &at.listed_ports);
    WRITE_POSITION(show, &at);
    put(top, "ports", show_ports(&part));
    put(top, "priorities", busy_priority_rows(&part));
    put(top, "drops", show_drops(&part));
    if (show->cursor->more)
        return top;
    qp_rates_visit(qp_rates_of(show->loop), rank_qp, &fastest);
    put_count(top, "active_qps", fastest.ranking.offered);
    put(top, "qps", ranking_rows(show, &fastest.ranking));
    return top;
}
SHOW_REGISTER(COMMAND_TOP, show_top);
