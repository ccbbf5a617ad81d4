#include "lib/net/pfc.h"

#define CONTROL_OPCODE 14
#define PFC_ENABLED 16
#define PFC_TIMES 18
#define OPCODE_PAUSE 0x0001
#define OPCODE_PFC 0x0101

static const uint8_t control_address[6] = {0x01, 0x80, 0xc2, 0x00, 0x00, 0x01};

bool is_mac_control(const uint8_t *frame)
{
    uint16_t type = load_be16(frame + ETH_TYPE);

    /* Others may use the experimental EtherType too, so the tunnel is known by its address. */
    return type == TYPE_MAC_CONTROL ||
           (type == TYPE_PFC_TUNNEL && !memcmp(frame, control_address, sizeof(control_address)));
}

enum mac_control pfc_decode(const uint8_t *frame, uint32_t length, struct pfc_message *message)
{
    if (length < PFC_TIMES)
        return MAC_CONTROL_TRUNCATED;

    uint16_t opcode = load_be16(frame + CONTROL_OPCODE);
    if (opcode != OPCODE_PFC)
        return opcode == OPCODE_PAUSE ? MAC_CONTROL_PAUSE : MAC_CONTROL_OTHER;
    if (length < PFC_TIMES + sizeof(message->quanta))
        return MAC_CONTROL_TRUNCATED;
    message->enabled = frame[PFC_ENABLED + 1];
    for (size_t priority = 0; priority < PRIORITIES; priority++)
        message->quanta[priority] = load_be16(frame + PFC_TIMES + 2 * priority);
    return MAC_CONTROL_PFC;
}

void pfc_encode(uint8_t *frame, const struct mac_address *source, uint16_t type,
                const struct pfc_message *message)
{
    memset(frame, 0, PFC_FRAME_BYTES);
    memcpy(frame + ETH_DESTINATION, control_address, sizeof(control_address));
    memcpy(frame + ETH_SOURCE, source->bytes, sizeof(source->bytes));
    store_be16(frame + ETH_TYPE, type);
    store_be16(frame + CONTROL_OPCODE, OPCODE_PFC);
    store_be16(frame + PFC_ENABLED, message->enabled);
    for (size_t priority = 0; priority < PRIORITIES; priority++)
        store_be16(frame + PFC_TIMES + 2 * priority, message->quanta[priority]);
}
