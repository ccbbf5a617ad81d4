/*
 * Orders a priority's QPs by the time at which their rates let them send next, in a min-heap. A QP
 * that has just sent goes behind its equals, so a full line is shared round-robin.
 */
#include <stdlib.h>

#include "lib/host/internal.h"

int arbiter_reserve(struct host_txq *txq, struct error *error)
{
    if (txq->qp_count == txq->heap_capacity) {
        uint32_t capacity = txq->heap_capacity ? 2 * txq->heap_capacity : 4;
        struct arbiter_entry *heap = reallocarray(txq->heap, capacity, sizeof(*heap));

        if (!heap)
            return error_no_memory(error);
        txq->heap = heap;
        txq->heap_capacity = capacity;
    }
    txq->qp_count++;
    return 0;
}

static void place(struct host_txq *txq, uint32_t index, struct arbiter_entry entry)
{
    txq->heap[index] = entry;
    entry.qp->requester.heap_index = index;
}

/* Puts `entry` in the heap, which has a hole at `index`. */
static void sift(struct host_txq *txq, uint32_t index, struct arbiter_entry entry)
{
    while (index && entry.at < txq->heap[(index - 1) / 2].at) {
        place(txq, index, txq->heap[(index - 1) / 2]);
        index = (index - 1) / 2;
    }
    for (uint32_t child = 2 * index + 1; child < txq->heap_count; child = 2 * index + 1) {
        child += child + 1 < txq->heap_count && txq->heap[child + 1].at < txq->heap[child].at;
        if (entry.at < txq->heap[child].at)
            break;
        place(txq, index, txq->heap[child]);
        index = child;
    }
    place(txq, index, entry);
}

void arbiter_add(struct host_qp *qp)
{
    struct host_txq *txq = &qp->host->txqs[qp->priority];

    sift(txq, txq->heap_count++, (struct arbiter_entry){qp->requester.ready_at, qp});
    qp->host->txqs_with_data |= (uint8_t)(1U << qp->priority);
}

void arbiter_remove(struct host_qp *qp)
{
    struct host_txq *txq = &qp->host->txqs[qp->priority];
    uint32_t index = qp->requester.heap_index;

    if (index == NOT_IN_HEAP)
        return;
    qp->requester.heap_index = NOT_IN_HEAP;
    if (index != --txq->heap_count)
        sift(txq, index, txq->heap[txq->heap_count]);
    if (!txq->heap_count)
        qp->host->txqs_with_data &= (uint8_t)~(1U << qp->priority);
}

void arbiter_postpone(struct host_qp *qp)
{
    sift(&qp->host->txqs[qp->priority], qp->requester.heap_index,
         (struct arbiter_entry){qp->requester.ready_at, qp});
}
