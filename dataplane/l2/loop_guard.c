#include "dataplane/l2/loop_guard.h"

#include "dataplane/state.h"

/* So many moves of one MAC within the window are a loop. The limit lasts for a window more. */
#define LOOP_MOVES 8
#define WINDOW TICKS_PER_S
#define FLOOD_GAP (100 * TICKS_PER_MS)

void loop_guard_note_move(struct worker *worker, unsigned port, uint64_t key)
{
    struct rxq *rxq = worker->rxqs[port];
    __typeof__(&rxq->loop_guard.recent[0]) mac =
        &rxq->loop_guard.recent[mix64(key) % LOOP_GUARD_MACS];

    /* An entry is kept through its window, so that many MACs in one loop cannot evict each other.
     */
    if (!mac->moves || worker->now >= mac->since + WINDOW) {
        mac->key = key;
        mac->since = worker->now;
        mac->moves = 0;
    }
    if (mac->key != key || ++mac->moves < LOOP_MOVES)
        return;
    rxq->loop_guard.limited_until = worker->now + WINDOW;
    STAT_ADD(rxq->counters.mac_flaps, 1);
}

bool loop_guard_allows_flood(struct worker *worker, unsigned port)
{
    struct loop_guard *guard = &worker->rxqs[port]->loop_guard;

    if (LIKELY(worker->now >= guard->limited_until))
        return true;
    if (worker->now < guard->next_flood_at)
        return false;
    guard->next_flood_at = worker->now + FLOOD_GAP;
    return true;
}
