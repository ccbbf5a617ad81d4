/* The steps of fabric_load, for the files of this folder. */
#pragma once

#include "lib/config/setting.h"
#include "tools/lab/fabric/fabric.h"

/* Allocates the fabric's arrays. Every node starts as a host. */
int fabric_allocate(struct fabric *fabric, uint64_t hosts, uint64_t switches, uint64_t links,
                    struct error *error);

/* Adds a cable, of which only the nodes, speed, delay and error rate are read. */
int fabric_join(struct fabric *fabric, const struct fabric_link *link, struct error *error);

/* Checks that the fabric is connected, and assigns roles and names, by node number or from 0. */
int fabric_finish(struct fabric *fabric, bool name_by_node, struct error *error);

/* Reads one of ns-3's topology files. */
int topology_read(struct fabric *fabric, const char *path, struct error *error);

/* The keys of [fabric], and of [link A B], which fill a struct fabric_link. */
extern const struct setting fabric_setting_table[];
extern const struct setting link_setting_table[];
