/*
 * Finds a path for a reservation, by rounds of requests and their echoes. For PLAN_WORKER.
 *
 *    DUE ----> SENT ----> GRANTED     A round asks for one path, surveys the others, or both.
 *     ^        | ^ ^         |        A refusal leads to a survey, and that to another request.
 *     |        | +-+---------+        A grant is renewed; if overloaded, with a survey now and
 * then. |        v
 *     +--- UNANSWERED                 An eviction makes any state DUE.
 */
#pragma once

#include "dataplane/plan/reservation.h"

/* Has an active reservation look for a path from `due`, with its preferred next hop first. */
void request_start(struct worker *worker, struct reservation *reservation, tick_t due);

/* After its rate, its avoided paths or its preferred one may have changed. */
void request_update(struct worker *worker, struct reservation *reservation);

/* Ends a reservation of any role, and gives back its far link. */
void request_end(struct worker *worker, struct reservation *reservation, bool idles);

void request_rx_echo(struct worker *worker, unsigned port, const struct oam_msg *echo);

/* Ends reservations that have run out, sends what is due, and sets worker->plan_at. */
void requests_serve(struct worker *worker);

/* For one that has been granted: whether either of its links has more reserved than it can carry.
 */
bool request_is_overloaded(const struct worker *worker, const struct reservation *reservation);

/* How long a QP's frames may wait for its grant. */
tick_t request_hold_limit(const struct worker *worker, const struct reservation *reservation);
