/*
 * The LLDP and DCBX agent of every port. It advertises the port's PFC, ETS and priorities, never as
 * willing, keeps what neighbours advertise, and warns when their lossless priorities differ from
 * the port's. The control loop owns it. For the control thread, which passes in the time. It reads
 * no clock or device, and keeps no pointer to a configuration.
 */
#pragma once

#include <jansson.h>

#include "lib/config/config.h"
#include "lib/net/lldp.h"

#define LLDP_MAX_NEIGHBORS 8 /* of one port */

struct lldp;

/* Sends a whole, padded frame out of a port, whatever its VLANs. It may drop the frame. */
struct lldp_sender {
    void (*send)(void *context, unsigned port, const uint8_t *frame, uint32_t length);
    void *context;
};

/* Links start down. `sender` and `notifier`, which may be null, are copied. */
int lldp_create(unsigned port_count, const struct lldp_sender *sender,
                const struct notifier *notifier, struct lldp **lldp, struct error *error);
void lldp_free(struct lldp *lldp); /* takes null */

/*
 * `up` means enabled and with a link; `lldp = auto` advertises if `physical`. A port that goes
 * down forgets its neighbours. Repeating a state costs nothing.
 */
void lldp_set_link(struct lldp *lldp, unsigned port, bool up, bool physical);

/* Takes a frame for which is_lldp holds, and ignores any other. */
void lldp_receive(struct lldp *lldp, unsigned port, const uint8_t *frame, uint32_t length,
                  tick_t now);

/*
 * Sends what is due, notices changes in `config`, ages neighbours and warns. Returns when to call
 * it next, which the other calls never bring forward. Calling it sooner costs nothing.
 */
tick_t lldp_poll(struct lldp *lldp, const struct config *config, tick_t now);

/* Withdraws every advertisement, before the switch stops. */
void lldp_withdraw(struct lldp *lldp, const struct config *config);

/*
 * The rows of `show lldp` for ports from `first_port` up to `end_port`, or null if memory ran out:
 * one for each neighbour, and one with a null `chassis` for a port that has none.
 */
json_t *lldp_rows(const struct lldp *lldp, const struct config *config, unsigned first_port,
                  unsigned end_port, tick_t now);
