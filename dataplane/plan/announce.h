/* Reserves paths for the forecast table's transfers, and finds their far leaves. For any worker. */
#pragma once

struct worker;

/* Takes some of the transfers, and sets worker->announce_at. */
void plan_announce(struct worker *worker);
