#include "dataplane/qos/enqueue.h"

#include "dataplane/inspect/faults.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qos/queue.h"

void enqueue_runs(struct worker *worker, const struct frame_runs *runs)
{
    uint64_t receivers = 0;

    for (const struct frame_run *run = runs->each; run < runs->each + runs->count; run++) {
        const struct frame_meta *meta = meta_of(run->head);
        unsigned owner = worker->sw->owners[meta->egress];

        if (UNLIKELY(worker->instrumented) && meta->reader == worker->index)
            FOR_EACH_BIT (i, run->members)
                trace_charged(worker, runs->frames[i]);
        if (owner != worker->index) {
            handoff_stage(worker, owner, runs->frames, run->members);
            receivers |= UINT64_C(1) << owner;
        } else if (UNLIKELY(worker->instrumented)) {
            FOR_EACH_BIT (i, run->members)
                faults_pass(worker, runs->frames[i]);
        } else {
            queue_add_run(worker, runs->frames, run);
        }
    }
    FOR_EACH_BIT (receiver, receivers)
        handoff_flush(worker, (unsigned)receiver);
}

void enqueue_frames(struct worker *worker, struct rte_mbuf *const *frames, unsigned count)
{
    struct frame_runs runs;

    runs_sort(&runs, frames, count, NULL);
    enqueue_runs(worker, &runs);
}
