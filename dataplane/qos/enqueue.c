#include "dataplane/qos/enqueue.h"

#include "dataplane/inspect/faults.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qos/queue.h"

void enqueue_runs(struct worker *worker, const struct frame_runs *runs)
{
    uint64_t receivers = 0;

    for (const struct frame_run *run = runs->each; run < runs->each + runs->count; run++) {
        const struct frame_meta *meta = meta_of(run->frames[0]);
        unsigned owner = worker->sw->owners[meta->egress];

        if (UNLIKELY(worker->instrumented) && meta->reader == worker->index)
            for (unsigned i = 0; i < run->count; i++)
                trace_charged(worker, run->frames[i]);
        if (owner != worker->index) {
            handoff_stage(worker, owner, run->frames, run->count);
            receivers |= UINT64_C(1) << owner;
        } else if (UNLIKELY(worker->instrumented)) {
            for (unsigned i = 0; i < run->count; i++)
                faults_pass(worker, run->frames[i]);
        } else {
            queue_add_run(worker, run);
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
