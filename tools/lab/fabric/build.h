/* The steps of fabric_load, for the files of this folder. */
#pragma once

#include "lib/config/setting.h"
#include "tools/lab/fabric/fabric.h"

/* Allocates the fabric's arrays. Every node starts as a host. */
int fabric_allocate(struct fabric *fabric, uint64_t hosts, uint64_t switches, uint64_t links,
                    struct error *error);

/* Adds a cable, of which only the nodes, speed, delay and error rate are read. */
int fabric_join(struct fabric *fabric, const struct fabric_link *link, struct error *error);

/* Checks that the fabric is connected, assigns roles, and names the nameless by id or from 0. */
int fabric_finish(struct fabric *fabric, bool name_by_id, struct error *error);

/* Each node's hops from the nearest host. `scratch` too has room for all nodes. */
void fabric_count_hops(const struct fabric *fabric, uint32_t *scratch, uint32_t *hops);

#define CLOS_TIERS 3

/* The links below a tier of switches. */
struct clos_tier {
    uint32_t cables; /* between two nodes */
    uint64_t speed_bps;
    tick_t delay;
};

/* Each leaf links to all spines of its pod, and spine n of every pod to the nth set of cores. */
struct clos {
    uint32_t hosts, hosts_per_leaf;
    uint32_t rails; /* so many hosts in a row go to as many leaves in a row */
    uint32_t pods;
    uint32_t leaves, spines; /* of a pod */
    uint32_t cores;          /* of a spine */
    struct clos_tier tiers[CLOS_TIERS];
};

int clos_build(struct fabric *fabric, const struct clos *clos, struct error *error);

/* Reads a topology file of ns-3, SimAI or htsim. */
int topology_read(struct fabric *fabric, const char *path, const struct notifier *warnings,
                  struct error *error);

/* For topology_read, which has read the first line. */
struct tokens;
bool htsim_begins_with(const char *word);
int htsim_read(struct fabric *fabric, struct tokens *tokens, struct error *error);

/* Replaces a finished fabric by its ideal one. */
int fabric_make_ideal(struct fabric *fabric, struct error *error);

/* The keys of [fabric], and of [link A B], which fill a struct fabric_link. */
extern const struct setting fabric_setting_table[];
extern const struct setting link_setting_table[];
