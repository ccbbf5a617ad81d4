#include "control/events/qp_moves.h"

#include "dataplane/pages.h"
#include "dataplane/stats/qps.h"
#include "dataplane/stats/switch_info.h"
#include "dataplane/stats/workers.h"

const char *const path_reason_names[PATH_REASONS] = {
    [PATH_PLACED] = "placed",   [PATH_HASHED] = "table_full", [PATH_CONGESTED] = "congested",
    [PATH_BOOKED] = "booked",   [PATH_PLANNED] = "planned",   [PATH_PINNED] = "pinned",
    [PATH_DRAINED] = "drained", [PATH_DEAD] = "dead",         [PATH_WITHDRAWN] = "withdrawn",
};

struct qp_moves_seen {
    uint32_t qp; /* a hash, since another QP may have taken the entry */
    uint32_t moves;
};

int qp_moves_init(struct qp_moves *moves, const struct sw *sw, struct event_log *event_log,
                  struct error *error)
{
    *moves = (struct qp_moves){.sw = sw, .event_log = event_log};
    for (unsigned worker = 0; worker < sw_worker_count(sw); worker++) {
        struct qp_move_scan *scan = &moves->scans[worker];

        scan->capacity = qp_table_stats_read(sw, worker).capacity;
        scan->seen = pages_map(scan->capacity * sizeof(*scan->seen), sw_info_read(sw).resident);
        if (!scan->seen)
            return error_no_memory(error);
    }
    return 0;
}

void qp_moves_release(struct qp_moves *moves)
{
    for (struct qp_move_scan *scan = moves->scans; scan < moves->scans + MAX_WORKERS; scan++)
        pages_unmap(scan->seen, scan->capacity * sizeof(*scan->seen));
    *moves = (struct qp_moves){0};
}

static bool policy_is_unordered(const struct qp_moves *moves)
{
    return tables_policy(sw_tables(moves->sw), POLICY_PATH)->unordered;
}

void qp_moves_count(struct qp_moves *moves, bool cleared)
{
    for (unsigned worker = 0; worker < sw_worker_count(moves->sw); worker++) {
        struct worker_counters counters = worker_stats_read(moves->sw, worker).counters;
        struct qp_move_scan *scan = &moves->scans[worker];
        uint64_t counted = counters.moves + counters.forced_moves;
        uint64_t fresh = sub_floor(counted, cleared ? 0 : scan->counted);

        scan->counted = counted;
        scan->unmatched += (int64_t)fresh;
        scan->wanted |= fresh > 0;
        /*
         * A policy that keeps no order moves QPs constantly. Once it is replaced, one scan records
         * its moves without logging them.
         */
        if (policy_is_unordered(moves))
            scan->only_forced = true;
        else if (scan->only_forced && !scan->running)
            scan->wanted = true;
    }
}

/* Null once the neighbour is gone. */
static json_t *hop_address(const struct fib *fib, uint32_t id)
{
    for (const struct hop *hop = fib->hops; hop < fib->hops + fib->hop_count; hop++)
        if (hop->id == id)
            return json_string(ip_text(&hop->address).text);
    return json_null();
}

static void log_move(struct qp_moves *moves, const struct qp_view *qp, uint32_t count, bool forced,
                     tick_t now)
{
    const struct config *config = sw_config(moves->sw);
    const struct fib *fib = sw_tables(moves->sw)->fib;

    if (moves->logged == QP_MOVES_LOGGED_PER_S) {
        moves->unlogged += count;
        return;
    }
    moves->logged++;
    event_log_add(
        moves->event_log,
        (struct event_header){now, EVENT_MOVE, "moved",
                              qp->egress < config->port_count ? qp->egress : NO_EVENT_PORT},
        json_pack("{so ss? so ss ss si si so ss? sb sI}", "next_hop", hop_address(fib, qp->hop_id),
                  "from_port",
                  qp->left_egress < config->port_count ? config->ports[qp->left_egress].name : NULL,
                  "from_next_hop", hop_address(fib, qp->left_hop_id), "source",
                  ip_text(&qp->source).text, "destination", ip_text(&qp->destination).text, "qp",
                  (int)qp->number, "priority", (int)qp->priority, "vlan",
                  qp->vlan ? json_integer(qp->vlan) : json_null(), "reason",
                  path_reason_names[qp->reason], "forced", forced, "moves", (json_int_t)count));
}

static void scan_entry(struct qp_moves *moves, struct qp_cursor at, tick_t now)
{
    struct qp_move_scan *scan = &moves->scans[at.worker];
    struct qp_moves_seen *seen = &scan->seen[at.entry];
    struct qp_view qp;

    if (!qp_stats_read_if_moved(moves->sw, at, &qp)) {
        if (seen->moves)
            seen->moves = 0;
        return;
    }

    uint64_t hash = mix_bytes(qp_key_rest(qp.number, qp.priority, qp.source.version, qp.vlan),
                              &qp.source, sizeof(qp.source));
    struct qp_moves_seen found = {
        (uint32_t)mix_bytes(hash, &qp.destination, sizeof(qp.destination)), qp.moves};
    uint32_t count = qp.moves - (found.qp == seen->qp && qp.moves >= seen->moves ? seen->moves : 0);
    bool forced = qp.reason == PATH_DEAD || qp.reason == PATH_WITHDRAWN;

    *seen = found;
    if (scan->only_forced)
        count = count && forced;
    scan->unmatched -= count;
    if (count)
        log_move(moves, &qp, count, forced, now);
}

static void continue_scan(struct qp_moves *moves, unsigned worker, tick_t now)
{
    struct qp_move_scan *scan = &moves->scans[worker];
    uint32_t touched = qp_table_stats_read(moves->sw, worker).touched;
    uint64_t end = min_u64(touched, (uint64_t)scan->next + QP_MOVES_STEP_ENTRIES);

    while (scan->next < end)
        scan_entry(moves, (struct qp_cursor){worker, scan->next++}, now);
    if (scan->next < touched)
        return;
    scan->running = false;
    scan->only_forced = policy_is_unordered(moves);
    if (scan->wanted)
        return;
    /* The unmatched moves are of QPs that aged out before a scan reached them. */
    if (scan->unmatched > 0)
        moves->unlogged += (uint64_t)scan->unmatched;
    scan->unmatched = 0;
}

bool qp_moves_step(struct qp_moves *moves, tick_t now)
{
    bool more = false;

    if (now >= moves->second_ends_at) {
        if (moves->unlogged)
            event_log_add(moves->event_log,
                          (struct event_header){now, EVENT_MOVE, "more", NO_EVENT_PORT},
                          json_pack("{sI}", "moves", (json_int_t)moves->unlogged));
        moves->unlogged = moves->logged = 0;
        moves->second_ends_at = now + TICKS_PER_S;
    }
    for (unsigned worker = 0; worker < sw_worker_count(moves->sw); worker++) {
        struct qp_move_scan *scan = &moves->scans[worker];

        /* A scan begins one step late, since a worker counts a move just before it makes it. */
        if (scan->running) {
            continue_scan(moves, worker, now);
        } else if (scan->wanted) {
            scan->running = true;
            scan->wanted = false;
            scan->next = 0;
        }
        more |= scan->running || scan->wanted;
    }
    return more;
}
