#include "lib/net/lldp.h"

#define TLV_HEADER_BYTES 2
#define TLV_TYPE_SHIFT 9
#define TLV_LENGTH_MASK 0x1ff

#define TLV_END 0
#define TLV_CHASSIS 1
#define TLV_PORT 2
#define TLV_TTL 3
#define TLV_NAME 5
#define TLV_ORGANIZATION 127

/* An organisation's TLV starts with its OUI and a subtype; these are 802.1's (802.1Q annex D). */
#define IEEE_8021 0x0080c200U
#define ORGANIZATION_BYTES 4
#define SUBTYPE_ETS 0x09
#define SUBTYPE_RECOMMENDED_ETS 0x0a
#define SUBTYPE_PFC 0x0b
#define SUBTYPE_APPLICATIONS 0x0c

#define WILLING 0x80
#define PFC_BYTES 2
#define PFC_CAPABILITY_MASK 0x0f
#define ETS_CLASSES 1
#define ETS_PERCENTS 5
#define ETS_ALGORITHMS 13
#define ETS_BYTES 21
#define APPLICATION_BYTES 3
#define APPLICATION_PRIORITY_SHIFT 5
#define APPLICATION_SELECTOR_MASK 0x07

static const uint8_t nearest_bridge[6] = {0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e};

struct tlv {
    unsigned type;
    uint32_t length;
    const uint8_t *value;
};

bool is_lldp(const uint8_t *frame, uint32_t length)
{
    return length >= ETH_BYTES && load_be16(frame + ETH_TYPE) == TYPE_LLDP &&
           !memcmp(frame + ETH_DESTINATION, nearest_bridge, sizeof(nearest_bridge));
}

struct lldp_text lldp_text_of(uint8_t subtype, const void *bytes, size_t length)
{
    struct lldp_text text = {subtype, .length = (uint8_t)min_u64(length, LLDP_TEXT_BYTES)};

    memcpy(text.bytes, bytes, text.length);
    return text;
}

/*
 * Reads one TLV; false if it is truncated. The End TLV is optional since 802.1AB-2016, so the
 * frame's end counts as one.
 */
static bool take_tlv(const uint8_t **at, const uint8_t *end, struct tlv *tlv)
{
    *tlv = (struct tlv){.type = TLV_END};
    if (*at == end || **at >> 1 == TLV_END)
        return true;
    if (end - *at < TLV_HEADER_BYTES)
        return false;
    tlv->type = load_be16(*at) >> TLV_TYPE_SHIFT;
    tlv->length = load_be16(*at) & TLV_LENGTH_MASK;
    tlv->value = *at + TLV_HEADER_BYTES;
    if (tlv->length > end - tlv->value)
        return false;
    *at = tlv->value + tlv->length;
    return true;
}

static bool take_identifier(const uint8_t **at, const uint8_t *end, unsigned type,
                            struct lldp_text *identifier)
{
    struct tlv tlv;

    if (!take_tlv(at, end, &tlv) || tlv.type != type || tlv.length < 2 ||
        tlv.length > 1 + LLDP_TEXT_BYTES)
        return false;
    *identifier = lldp_text_of(tlv.value[0], tlv.value + 1, tlv.length - 1);
    return true;
}

static unsigned class_shift(unsigned priority)
{
    return 28 - 4 * priority;
}

static void read_ets(const uint8_t *body, uint32_t length, uint8_t flags, struct dcbx_ets *ets)
{
    if (length < ETS_BYTES || ets->present)
        return;
    ets->present = true;
    ets->willing = body[0] & flags;
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        ets->priority_class[priority] =
            load_be32(body + ETS_CLASSES) >> class_shift(priority) & 0x0f;
    memcpy(ets->class_percent, body + ETS_PERCENTS, PRIORITIES);
    memcpy(ets->class_algorithm, body + ETS_ALGORITHMS, PRIORITIES);
}

static void read_applications(const uint8_t *body, uint32_t length, struct lldp_message *message)
{
    if (message->application_count)
        return;
    for (uint32_t at = 1; at + APPLICATION_BYTES <= length; at += APPLICATION_BYTES)
        message->applications[message->application_count++] = (struct dcbx_application){
            .priority = body[at] >> APPLICATION_PRIORITY_SHIFT,
            .selector = body[at] & APPLICATION_SELECTOR_MASK,
            .value = load_be16(body + at + 1),
        };
}

static void read_organization(const struct tlv *tlv, struct lldp_message *message)
{
    const uint8_t *body = tlv->value + ORGANIZATION_BYTES;
    uint32_t length = tlv->length - ORGANIZATION_BYTES;

    switch (load_be32(tlv->value)) {
    case IEEE_8021 | SUBTYPE_ETS:
        read_ets(body, length, WILLING, &message->ets);
        break;
    case IEEE_8021 | SUBTYPE_RECOMMENDED_ETS:
        read_ets(body, length, 0, &message->recommended_ets);
        break;
    case IEEE_8021 | SUBTYPE_PFC:
        if (length >= PFC_BYTES && !message->pfc.present)
            message->pfc =
                (struct dcbx_pfc){true, body[0] & WILLING, body[0] & PFC_CAPABILITY_MASK, body[1]};
        break;
    case IEEE_8021 | SUBTYPE_APPLICATIONS:
        read_applications(body, length, message);
        break;
    default:
        break;
    }
}

bool lldp_decode(const uint8_t *frame, uint32_t length, struct lldp_message *message)
{
    if (!is_lldp(frame, length))
        return false;

    const uint8_t *at = frame + ETH_BYTES;
    const uint8_t *end = frame + length;
    struct tlv tlv;

    memset(message, 0, sizeof(*message));
    memcpy(message->source.bytes, frame + ETH_SOURCE, sizeof(message->source.bytes));
    if (!take_identifier(&at, end, TLV_CHASSIS, &message->chassis) ||
        !take_identifier(&at, end, TLV_PORT, &message->port) || !take_tlv(&at, end, &tlv) ||
        tlv.type != TLV_TTL || tlv.length < sizeof(message->ttl_s))
        return false;
    message->ttl_s = load_be16(tlv.value);
    while (take_tlv(&at, end, &tlv)) {
        if (tlv.type <= TLV_TTL) /* the first three may not repeat */
            return tlv.type == TLV_END;
        if (tlv.type == TLV_NAME && !message->name.length)
            message->name = lldp_text_of(0, tlv.value, tlv.length);
        else if (tlv.type == TLV_ORGANIZATION && tlv.length >= ORGANIZATION_BYTES)
            read_organization(&tlv, message);
    }
    return false;
}

/* Moves `at` past a new TLV, and returns the place of its value. */
static uint8_t *add_tlv(uint8_t **at, unsigned type, unsigned length)
{
    uint8_t *value = *at + TLV_HEADER_BYTES;

    store_be16(*at, (uint16_t)(type << TLV_TYPE_SHIFT | length));
    *at = value + length;
    return value;
}

static uint8_t *add_dcbx(uint8_t **at, unsigned subtype, unsigned length)
{
    uint8_t *value = add_tlv(at, TLV_ORGANIZATION, ORGANIZATION_BYTES + length);

    store_be32(value, IEEE_8021 | subtype);
    return value + ORGANIZATION_BYTES;
}

static void add_identifier(uint8_t **at, unsigned type, const struct lldp_text *identifier)
{
    uint8_t *value = add_tlv(at, type, 1U + identifier->length);

    value[0] = identifier->subtype;
    memcpy(value + 1, identifier->bytes, identifier->length);
}

static void add_ets(uint8_t **at, unsigned subtype, const struct dcbx_ets *ets)
{
    if (!ets->present)
        return;

    uint8_t *body = add_dcbx(at, subtype, ETS_BYTES);
    uint32_t classes = 0;

    body[0] = ets->willing ? WILLING : 0; /* a class count of 0 stands for 8 */
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        classes |= (uint32_t)ets->priority_class[priority] << class_shift(priority);
    store_be32(body + ETS_CLASSES, classes);
    memcpy(body + ETS_PERCENTS, ets->class_percent, PRIORITIES);
    memcpy(body + ETS_ALGORITHMS, ets->class_algorithm, PRIORITIES);
}

static void add_applications(uint8_t **at, const struct lldp_message *message)
{
    uint8_t *entry =
        add_dcbx(at, SUBTYPE_APPLICATIONS, 1 + APPLICATION_BYTES * message->application_count) + 1;

    for (unsigned i = 0; i < message->application_count; i++, entry += APPLICATION_BYTES) {
        const struct dcbx_application *application = &message->applications[i];

        entry[0] =
            (uint8_t)(application->priority << APPLICATION_PRIORITY_SHIFT | application->selector);
        store_be16(entry + 1, application->value);
    }
}

static void add_options(uint8_t **at, const struct lldp_message *message)
{
    if (message->name.length)
        memcpy(add_tlv(at, TLV_NAME, message->name.length), message->name.bytes,
               message->name.length);
    add_ets(at, SUBTYPE_ETS, &message->ets);
    add_ets(at, SUBTYPE_RECOMMENDED_ETS, &message->recommended_ets);
    if (message->pfc.present) {
        uint8_t *body = add_dcbx(at, SUBTYPE_PFC, PFC_BYTES);

        body[0] = (message->pfc.willing ? WILLING : 0) | message->pfc.capability;
        body[1] = message->pfc.enabled;
    }
    if (message->application_count)
        add_applications(at, message);
}

uint32_t lldp_encode(uint8_t *frame, const struct lldp_message *message)
{
    uint8_t *at = frame + ETH_BYTES;

    memset(frame, 0, LLDP_FRAME_BYTES);
    memcpy(frame + ETH_DESTINATION, nearest_bridge, sizeof(nearest_bridge));
    memcpy(frame + ETH_SOURCE, message->source.bytes, sizeof(message->source.bytes));
    store_be16(frame + ETH_TYPE, TYPE_LLDP);
    add_identifier(&at, TLV_CHASSIS, &message->chassis);
    add_identifier(&at, TLV_PORT, &message->port);
    store_be16(add_tlv(&at, TLV_TTL, sizeof(message->ttl_s)), message->ttl_s);
    if (message->ttl_s)
        add_options(&at, message);
    add_tlv(&at, TLV_END, 0);
    return (uint32_t)max_u64((uint64_t)(at - frame), ETH_MIN_FRAME_BYTES);
}
