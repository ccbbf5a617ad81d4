/* Checks the model against what a switch has measured. It keeps no state, so any thread may call.
 */
#pragma once

#include "lib/tune/sample.h"

/*
 * Whether the model is near `record` for the group's own watermarks. If not, `warning` gets both
 * figures, and the name of any NIC that would explain them. It takes up to about 50 ms.
 */
bool model_agrees(const struct tune_group *group, const struct tune_record *record,
                  const struct model_hosts *hosts, const char *nic, struct error *warning);
