/* The bridge's learnt MAC addresses. For the control thread. */
#pragma once

#include "dataplane/l2/fdb.h"
#include "dataplane/switch.h"

/* Copies every address, in no order, and returns how many there are. */
size_t sw_read_fdb(const struct sw *sw, struct fdb_entry entries[FDB_SLOTS]);

/* Forgets every address. */
void sw_clear_fdb(struct sw *sw);
