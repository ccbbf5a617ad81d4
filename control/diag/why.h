#pragma once

#include "control/show/show.h"

json_t *show_why(const struct show_context *show);
