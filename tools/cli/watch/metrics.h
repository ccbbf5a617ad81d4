/* `rocesw metrics`: what `show` says, in Prometheus's text format, version 0.0.4. */
#pragma once

#include "lib/api/commands.h"

extern const struct setting metrics_settings[];
