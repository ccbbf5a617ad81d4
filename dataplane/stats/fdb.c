#include "dataplane/stats/fdb.h"

#include "dataplane/state.h"

size_t sw_read_fdb(const struct sw *sw, struct fdb_entry entries[FDB_SLOTS])
{
    size_t count = 0;

    for (size_t slot = 0; slot < FDB_SLOTS; slot++)
        count += fdb_read(&sw->fdb, slot, &entries[count]);
    return count;
}

void sw_clear_fdb(struct sw *sw)
{
    fdb_clear(&sw->fdb);
}
