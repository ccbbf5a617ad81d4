#include "tools/lab/traffic/source.h"

int source_check_size(const struct source_setup *setup, double transfer_count, double ticks,
                      struct error *error)
{
    if (transfer_count > SOURCE_MAX_TRANSFERS)
        return setup_refuse(setup, NULL, error, "this makes %.3g transfers; the limit is %d",
                            transfer_count, SOURCE_MAX_TRANSFERS);
    if (ticks > SOURCE_MAX_DAYS * 86400.0 * TICKS_PER_S)
        return setup_refuse(setup, NULL, error, "this lasts more than %d days", SOURCE_MAX_DAYS);
    return 0;
}
