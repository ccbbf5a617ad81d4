/* `pause` and `inject`: what `rocesw doctor` tests a link with. For the control thread. */
#pragma once

#include "dataplane/switch.h"

/* Zero is a valid state. */
struct link_test {
    tick_t pause_until[MAX_PORTS][PRIORITIES];
};

/* Each takes the words that follow the port's name, and fails with -EINVAL if they are wrong. */
int link_test_pause(struct link_test *link_test, struct sw *sw, unsigned port,
                    const char *const *words, tick_t now, struct error *error);
int link_test_inject(struct sw *sw, unsigned port, const char *const *words, struct error *error);

/* Lifts the pauses whose time is over. Returns when the next one's is. */
tick_t link_test_poll(const struct link_test *link_test, struct sw *sw, tick_t now);
