/* Decodes calls of ibv_modify_qp. Any process can cause an event, so its contents are untrusted. */
#pragma once

#include "lib/forecast/forecast.h"
#include "tools/agent/verbs_event.h"

/* True if the QP can send no more. */
bool verbs_disconnects(const struct verbs_event *event);

/* Returns 1 and fills `qp` if the call gives a QP its RoCEv2 peer; else 0, or a negative errno. */
int verbs_connects(const struct verbs_event *event, struct forecast_qp *qp, struct error *error);
