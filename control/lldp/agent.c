#include "control/lldp/agent.h"

#include <stdlib.h>

#include "control/show/show.h"

/* The defaults of 802.1AB 9.2.5: msgTxInterval, msgTxHold times that, msgFastTx and txFastInit. */
#define INTERVAL (30 * TICKS_PER_S)
#define TTL_S 120
#define FAST_INTERVAL TICKS_PER_S
#define FAST_FRAMES 4

#define POLL_INTERVAL (250 * TICKS_PER_MS) /* which also bounds the rate of sending */
#define ADOPTION_TIME (10 * TICKS_PER_S)   /* for a willing neighbour to adopt our PFC */
#define WARNING_GAP (10 * TICKS_PER_S)     /* on one port */
#define DEFAULT_ROCE_DSCP 26

struct lldp_neighbor {
    struct lldp_message message;
    tick_t received_at;
    uint16_t compared_pfc; /* our PFC priorities and theirs, when last compared */
    tick_t compared_since;
    bool warned;
};

struct lldp_port {
    bool up;
    bool physical;
    unsigned fast_frames;
    tick_t send_at;
    tick_t next_warning_at;
    uint64_t sent;
    uint64_t received;
    uint64_t discarded;
    uint32_t advertised_bytes; /* 0 while the port does not advertise */
    uint8_t advertised[LLDP_FRAME_BYTES];
    unsigned neighbor_count;
    struct lldp_neighbor *neighbors[LLDP_MAX_NEIGHBORS];
};

struct lldp {
    struct lldp_sender sender;
    struct notifier notifier;
    tick_t poll_at;
    unsigned port_count;
    struct lldp_port ports[];
};

int lldp_create(unsigned port_count, const struct lldp_sender *sender,
                const struct notifier *notifier, struct lldp **lldp, struct error *error)
{
    *lldp = calloc(1, sizeof(**lldp) + port_count * sizeof(struct lldp_port));
    if (!*lldp)
        return error_no_memory(error);
    (*lldp)->sender = *sender;
    (*lldp)->notifier = notifier ? *notifier : (struct notifier){0};
    (*lldp)->port_count = port_count;
    return 0;
}

static void remove_neighbor(struct lldp_port *port, unsigned index)
{
    free(port->neighbors[index]);
    port->neighbors[index] = port->neighbors[--port->neighbor_count];
}

void lldp_set_link(struct lldp *lldp, unsigned port, bool up, bool physical)
{
    struct lldp_port *state = &lldp->ports[port];

    state->up = up;
    state->physical = physical;
    if (up)
        return;
    state->advertised_bytes = 0;
    while (state->neighbor_count)
        remove_neighbor(state, state->neighbor_count - 1);
}

void lldp_free(struct lldp *lldp)
{
    for (unsigned port = 0; lldp && port < lldp->port_count; port++)
        lldp_set_link(lldp, port, false, false);
    free(lldp);
}

/* Advertising */

static uint8_t lossless_of(const struct port_config *port)
{
    uint8_t lossless = 0;

    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        lossless |= (uint8_t)(port->priorities[priority].lossless << priority);
    return lossless;
}

/*
 * The priorities on which the neighbour should run PFC. A willing NIC that is told of any turns
 * 802.3x off, so a port that pauses by other means, or not at all, names none.
 */
static uint8_t pfc_of(const struct port_config *port)
{
    bool uses_pfc = port->pfc_send == PFC_SEND_FRAMES ||
                    (port->pfc_send == PFC_SEND_BACKPRESSURE && port->pfc_obey == PFC_OBEY_NIC) ||
                    (port->pfc_send == PFC_SEND_OFF && port->pfc_obey != PFC_OBEY_OFF);

    return uses_pfc ? lossless_of(port) : 0;
}

/*
 * Each priority is its own traffic class. Each percent goes to the class that has least for its
 * weight, so that the sum is 100, which NICs require, and no class has 0.
 */
static struct dcbx_ets ets_of(const struct port_config *port)
{
    struct dcbx_ets ets = {.present = true};
    const struct priority_config *given = port->priorities;
    uint8_t *percent = ets.class_percent;
    uint8_t weighted = 0;

    for (uint8_t priority = 0; priority < PRIORITIES; priority++) {
        ets.priority_class[priority] = priority;
        ets.class_algorithm[priority] = given[priority].strict ? DCBX_STRICT : DCBX_ETS;
        weighted |= (uint8_t)(!given[priority].strict << priority);
    }
    for (unsigned assigned = 0; weighted && assigned < 100; assigned++) {
        uint64_t lowest = (uint64_t)__builtin_ctz(weighted);

        FOR_EACH_BIT (other, weighted)
            if (percent[other] * given[lowest].weight < percent[lowest] * given[other].weight)
                lowest = other;
        percent[lowest]++;
    }
    return ets;
}

static void list_applications(const struct config *config, const struct port_config *port,
                              struct lldp_message *message)
{
    uint8_t lossless = lossless_of(port);
    uint8_t roce = config->dscp_priority[DEFAULT_ROCE_DSCP];

    if (lossless && !(lossless >> roce & 1))
        roce = (uint8_t)__builtin_ctz(lossless);
    message->applications[message->application_count++] =
        (struct dcbx_application){roce, DCBX_UDP, ROCE_UDP_PORT};
    for (uint16_t dscp = 0; port->trust == TRUST_DSCP && dscp < DSCP_VALUES; dscp++)
        message->applications[message->application_count++] =
            (struct dcbx_application){config->dscp_priority[dscp], DCBX_DSCP, dscp};
}

static uint32_t build_lldpdu(const struct config *config, unsigned port, uint8_t *frame)
{
    const struct port_config *given = &config->ports[port];
    const struct mac_address *chassis = &config->ports[0].l3.mac;
    struct lldp_message message = {
        .source = given->l3.mac,
        .chassis = lldp_text_of(LLDP_CHASSIS_MAC, chassis->bytes, sizeof(chassis->bytes)),
        .port = lldp_text_of(LLDP_PORT_NAME, given->name, strlen(given->name)),
        .name = lldp_text_of(0, config->name, strlen(config->name)),
        .ttl_s = TTL_S,
        .pfc = {.present = true, .capability = PRIORITIES, .enabled = pfc_of(given)},
        .ets = ets_of(given),
    };

    message.recommended_ets = message.ets;
    list_applications(config, given, &message);
    return lldp_encode(frame, &message);
}

static void transmit(struct lldp *lldp, unsigned port, const uint8_t *frame, uint32_t length)
{
    lldp->ports[port].sent++;
    lldp->sender.send(lldp->sender.context, port, frame, length);
}

static bool same_text(const struct lldp_text *a, const struct lldp_text *b)
{
    return a->subtype == b->subtype && a->length == b->length &&
           !memcmp(a->bytes, b->bytes, a->length);
}

static bool same_sender(const struct lldp_message *a, const struct lldp_message *b)
{
    return same_text(&a->chassis, &b->chassis) && same_text(&a->port, &b->port);
}

/* Withdraws what was last advertised, unless `successor` replaces it under the same names. */
static void send_shutdown(struct lldp *lldp, unsigned port, const uint8_t *successor,
                          uint32_t length)
{
    struct lldp_port *state = &lldp->ports[port];
    struct lldp_message old, new;

    if (lldp_decode(state->advertised, state->advertised_bytes, &old) &&
        !(lldp_decode(successor, length, &new) && same_sender(&old, &new))) {
        old.ttl_s = 0;
        transmit(lldp, port, state->advertised, lldp_encode(state->advertised, &old));
    }
    state->advertised_bytes = 0;
}

void lldp_withdraw(struct lldp *lldp, const struct config *config)
{
    for (unsigned port = 0; port < config->port_count; port++)
        send_shutdown(lldp, port, NULL, 0);
}

static void start_fast_tx(struct lldp_port *state)
{
    state->fast_frames = FAST_FRAMES;
    state->send_at = 0;
}

static void advertise(struct lldp *lldp, const struct config *config, unsigned port, tick_t now)
{
    struct lldp_port *state = &lldp->ports[port];
    unsigned mode = config->ports[port].lldp;
    uint8_t frame[LLDP_FRAME_BYTES];

    if (!state->up || mode == LLDP_NO || (mode == LLDP_AUTO && !state->physical)) {
        send_shutdown(lldp, port, NULL, 0);
        return;
    }

    uint32_t length = build_lldpdu(config, port, frame);
    if (length != state->advertised_bytes || memcmp(frame, state->advertised, length) != 0) {
        send_shutdown(lldp, port, frame, length);
        memcpy(state->advertised, frame, length);
        state->advertised_bytes = length;
        start_fast_tx(state);
    }
    if (now < state->send_at)
        return;
    transmit(lldp, port, frame, length);
    state->fast_frames -= state->fast_frames > 0;
    state->send_at = now + (state->fast_frames ? FAST_INTERVAL : INTERVAL);
}

/* Listening */

static bool add_neighbor(struct lldp_port *state)
{
    struct lldp_neighbor *neighbor =
        state->neighbor_count < LLDP_MAX_NEIGHBORS ? calloc(1, sizeof(*neighbor)) : NULL;

    if (!neighbor)
        return false;
    state->neighbors[state->neighbor_count++] = neighbor;
    start_fast_tx(state);
    return true;
}

/* The link's state is not checked, since a frame may arrive before the link is known to be up. */
void lldp_receive(struct lldp *lldp, unsigned port, const uint8_t *frame, uint32_t length,
                  tick_t now)
{
    struct lldp_port *state = &lldp->ports[port];
    struct lldp_message message;
    unsigned index = 0;

    if (!is_lldp(frame, length))
        return;
    state->received++;
    if (!lldp_decode(frame, length, &message)) {
        state->discarded++;
        return;
    }
    while (index < state->neighbor_count &&
           !same_sender(&state->neighbors[index]->message, &message))
        index++;

    bool known = index < state->neighbor_count;
    if (!message.ttl_s) {
        if (known)
            remove_neighbor(state, index);
    } else if (known || add_neighbor(state)) {
        state->neighbors[index]->message = message;
        state->neighbors[index]->received_at = now;
    } else {
        state->discarded++;
    }
}

static tick_t expiry_of(const struct lldp_neighbor *neighbor)
{
    return neighbor->received_at + neighbor->message.ttl_s * TICKS_PER_S;
}

struct lldp_string {
    char text[4 * LLDP_TEXT_BYTES + 1];
};

/* A neighbour's bytes go into the log, so all but printable ASCII is written as \xNN. */
static struct lldp_string printable(const struct lldp_text *text)
{
    struct lldp_string string = {""};
    size_t length = text->length, at = 0;

    while (length && !text->bytes[length - 1]) /* some agents send their terminator */
        length--;
    for (const uint8_t *byte = text->bytes; byte < text->bytes + length; byte++)
        at += (size_t)snprintf(string.text + at, sizeof(string.text) - at,
                               *byte >= ' ' && *byte <= '~' ? "%c" : "\\x%02x", *byte);
    return string;
}

static struct lldp_string identifier_text(const struct lldp_text *identifier, uint8_t mac_subtype,
                                          uint8_t address_subtype)
{
    struct mac_address mac;
    struct ip_address ip = {0};
    struct address_text address;
    uint8_t family = identifier->subtype == address_subtype ? identifier->bytes[0] : 0; /* IANA's */

    if (identifier->subtype == mac_subtype && identifier->length == sizeof(mac.bytes)) {
        memcpy(mac.bytes, identifier->bytes, sizeof(mac.bytes));
        address = mac_text(&mac);
    } else if ((family == 1 && identifier->length == 5) ||
               (family == 2 && identifier->length == 17)) {
        ip.version = family == 1 ? 4 : 6;
        memcpy(ip.bytes, identifier->bytes + 1, identifier->length - 1U);
        address = ip_text(&ip);
    } else {
        return printable(identifier);
    }

    struct lldp_string string;
    memcpy(string.text, address.text, sizeof(address.text));
    return string;
}

static struct lldp_string chassis_text(const struct lldp_message *message)
{
    return identifier_text(&message->chassis, LLDP_CHASSIS_MAC, LLDP_CHASSIS_ADDRESS);
}

static struct lldp_string priorities_text(uint8_t priorities)
{
    struct lldp_string string = {"none"};
    size_t at = 0;

    FOR_EACH_BIT (priority, priorities)
        at += (size_t)snprintf(string.text + at, sizeof(string.text) - at, "%s%u", at ? "," : "",
                               (unsigned)priority);
    return string;
}

/* Warns once of each lasting PFC mismatch. */
static void check_pfc_mismatch(struct lldp *lldp, const struct port_config *given,
                               struct lldp_port *state, struct lldp_neighbor *neighbor, tick_t now)
{
    const struct lldp_message *message = &neighbor->message;
    uint8_t ours = pfc_of(given);
    uint8_t theirs = message->pfc.present ? message->pfc.enabled : ours;
    uint16_t both = (uint16_t)(ours << 8 | theirs);
    bool may_adopt = message->pfc.willing && state->advertised_bytes;

    if (both != neighbor->compared_pfc) {
        neighbor->compared_pfc = both;
        neighbor->compared_since = now;
        neighbor->warned = false;
    }
    if (ours == theirs || neighbor->warned || now < state->next_warning_at ||
        (may_adopt && now < neighbor->compared_since + ADOPTION_TIME))
        return;
    neighbor->warned = true;
    state->next_warning_at = now + WARNING_GAP;

    struct lldp_string name =
        message->name.length ? printable(&message->name) : chassis_text(message);
    const char *by_lldp = message->pfc.willing && !may_adopt
                              ? "it is willing, so `lldp = yes` would set it up"
                              : NULL;
    if (ours == lossless_of(given))
        notify(&lldp->notifier,
               "warning: port %s: the lossless priorities are %s here but %s at its neighbour "
               "%.100s; %s",
               given->name, priorities_text(ours).text, priorities_text(theirs).text, name.text,
               by_lldp ? by_lldp : "set the same at both ends");
    else
        notify(&lldp->notifier,
               "warning: port %s: its pfc_send and pfc_obey use no PFC, but its neighbour %.100s "
               "has PFC on %s, and so obeys no 802.3x pause; %s",
               given->name, name.text, priorities_text(theirs).text,
               by_lldp ? by_lldp : "turn PFC off there");
}

tick_t lldp_poll(struct lldp *lldp, const struct config *config, tick_t now)
{
    if (now < lldp->poll_at)
        return lldp->poll_at;
    for (unsigned port = 0; port < config->port_count; port++) {
        struct lldp_port *state = &lldp->ports[port];

        if (config->ports[port].is_vacant) {
            lldp_set_link(lldp, port, false, false);
            *state = (struct lldp_port){0};
            continue;
        }
        advertise(lldp, config, port, now);
        for (unsigned index = state->neighbor_count; index--;) {
            if (now >= expiry_of(state->neighbors[index]))
                remove_neighbor(state, index);
            else
                check_pfc_mismatch(lldp, &config->ports[port], state, state->neighbors[index], now);
        }
    }
    lldp->poll_at = now + POLL_INTERVAL;
    return lldp->poll_at;
}

/* Showing */

static json_t *priorities_json(uint8_t priorities)
{
    json_t *list = json_array();

    FOR_EACH_BIT (priority, priorities)
        json_array_append_new(list, json_integer((json_int_t)priority));
    return list;
}

static const char *algorithm_name(uint8_t algorithm)
{
    static const char *const names[] = {"strict", "shaper", "ets"};

    if (algorithm < ARRAY_SIZE(names))
        return names[algorithm];
    return algorithm == DCBX_VENDOR ? "vendor" : "reserved";
}

static json_t *ets_json(const struct dcbx_ets *ets)
{
    if (!ets->present)
        return json_null();

    json_t *classes = json_array(), *percents = json_array(), *algorithms = json_array();
    for (unsigned i = 0; i < PRIORITIES; i++) {
        json_array_append_new(classes, json_integer(ets->priority_class[i]));
        json_array_append_new(percents, json_integer(ets->class_percent[i]));
        json_array_append_new(algorithms, json_string(algorithm_name(ets->class_algorithm[i])));
    }
    return json_pack("{so so so}", "classes", classes, "percents", percents, "algorithms",
                     algorithms);
}

static json_t *applications_json(const struct lldp_message *message)
{
    static const char *const selectors[8] = {"reserved",   "ethertype", "tcp",      "udp",
                                             "tcp_or_udp", "dscp",      "reserved", "reserved"};
    json_t *rows = json_array();

    for (unsigned i = 0; i < message->application_count; i++) {
        json_t *row = add_row(rows);

        put_text(row, "selector", selectors[message->applications[i].selector]);
        put_count(row, "value", message->applications[i].value);
        put_count(row, "priority", message->applications[i].priority);
    }
    return rows;
}

static json_t *flag_if(bool known, bool flag)
{
    return known ? json_boolean(flag) : json_null();
}

static void describe_neighbor(const struct lldp_neighbor *neighbor, uint8_t our_pfc, tick_t now,
                              json_t *row)
{
    static const struct lldp_message nothing;
    const struct lldp_message *message = neighbor ? &neighbor->message : &nothing;
    const struct dcbx_pfc *pfc = &message->pfc;
    struct lldp_string port = identifier_text(&message->port, LLDP_PORT_MAC, LLDP_PORT_ADDRESS);

    put_text(row, "neighbor", message->name.length ? printable(&message->name).text : NULL);
    put_text(row, "chassis", neighbor ? chassis_text(message).text : NULL);
    put_text(row, "neighbor_port", neighbor ? port.text : NULL);
    put(row, "neighbor_lossless", pfc->present ? priorities_json(pfc->enabled) : json_null());
    put(row, "pfc_willing", flag_if(pfc->present, pfc->willing));
    put(row, "pfc_matches", flag_if(pfc->present, pfc->enabled == our_pfc));
    put_optional(row, "expires_ns", neighbor ? (expiry_of(neighbor) - now) / TICKS_PER_NS : 0);
    put(row, "ets_willing", flag_if(message->ets.present, message->ets.willing));
    put(row, "ets", ets_json(&message->ets));
    put(row, "recommended_ets", ets_json(&message->recommended_ets));
    put(row, "applications", applications_json(message));
}

static void describe(const struct port_config *given, const struct lldp_port *state,
                     const struct lldp_neighbor *neighbor, tick_t now, json_t *row)
{
    put_text(row, "port", given->name);
    put_flag(row, "advertising", state->advertised_bytes);
    put(row, "lossless", priorities_json(lossless_of(given)));
    put(row, "pfc", priorities_json(pfc_of(given)));
    describe_neighbor(neighbor, pfc_of(given), now, row);
    put_count(row, "tx_packets", state->sent);
    put_count(row, "rx_packets", state->received);
    put_count(row, "discarded_packets", state->discarded);
}

json_t *lldp_rows(const struct lldp *lldp, const struct config *config, unsigned first_port,
                  unsigned end_port, tick_t now)
{
    json_t *rows = json_array();

    for (unsigned port = first_port; port < end_port; port++) {
        const struct lldp_port *state = &lldp->ports[port];
        size_t before = json_array_size(rows);

        for (unsigned i = 0; i < state->neighbor_count; i++)
            if (now < expiry_of(state->neighbors[i]))
                describe(&config->ports[port], state, state->neighbors[i], now, add_row(rows));
        if (json_array_size(rows) == before && !config->ports[port].is_vacant)
            describe(&config->ports[port], state, NULL, now, add_row(rows));
    }
    return rows;
}
