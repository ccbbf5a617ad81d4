#include "tests/rig/passport.h"

#include <stdlib.h>

#define QP_SLOTS 16384

static struct passport *passports;
static struct followed_qp *slots[QP_SLOTS], *qps[QP_SLOTS];
static unsigned qp_count;

static struct followed_qp **slot_of(struct qp_key key)
{
    for (uint64_t at = mix64(mix64(key.addresses) + key.rest);; at++) {
        struct followed_qp **slot = &slots[at % QP_SLOTS];

        if (!*slot || ((*slot)->key.addresses == key.addresses && (*slot)->key.rest == key.rest))
            return slot;
    }
}

struct followed_qp *followed_qp_find(struct qp_key key)
{
    return *slot_of(key);
}

struct followed_qp *followed_qp_nth(unsigned n)
{
    return n < qp_count ? qps[n] : NULL;
}

static struct followed_qp *qp_of(const struct sw *sw, unsigned port, const struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    const uint8_t *data = frame_data(frame);
    struct qp_key key = qp_key_of(data, &headers, fabric_priority(sw, frame), 0);
    struct followed_qp **slot = slot_of(key);

    if (!*slot) {
        assert_in_range(qp_count, 0, QP_SLOTS - 2);
        *slot = qps[qp_count++] = malloc(sizeof(**slot));
        **slot = (struct followed_qp){
            .key = key,
            .source = fabric_end(fabric.network->fabric, fabric_port_end(sw, port) ^ 1)->node,
            .destination = fabric_destination(frame)};
    }
    if (data[headers.l4 + UDP_BYTES + BTH_OPCODE] != OPCODE_CNP)
        (*slot)->source_port = load_be16(data + headers.l4);
    return *slot;
}

void passport_issue(const struct worker *reader, unsigned port, struct rte_mbuf *frame)
{
    struct passport *passport = passport_of(frame);

    if (!passport) {
        passport = malloc(sizeof(*passport));
        passport->next = passports;
        passports = passport;
        frame->pool = (struct rte_mempool *)passport;
    }
    assert_in_range(reader->index, 0, MOST_READERS - 1);
    passport->qp = qp_of(reader->sw, port, frame);
    passport->stream = &passport->qp->streams[reader->index];
    passport->serial = ++passport->stream->entered;
    passport->was_held_back = passport->took_detour = false;
    passport->hops = 0;
}

void passports_release(void)
{
    for (struct passport *next; passports; passports = next) {
        next = passports->next;
        free(passports);
    }
    while (qp_count)
        free(qps[--qp_count]);
    memset(slots, 0, sizeof(slots));
}
