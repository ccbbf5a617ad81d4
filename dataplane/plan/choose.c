#include "dataplane/plan/choose.h"

uint64_t usable_paths(const struct worker *worker, const struct reservation *reservation,
                      const struct route *route)
{
    uint64_t up = 0, undrained = 0;

    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;

        if (!hop_is_up(worker->tables, hop) || hop_known_port(worker->tables, hop) == NO_PORT)
            continue;
        up |= UINT64_C(1) << i;
        undrained |= (uint64_t)!hop_is_drained(worker->tables, hop) << i;
    }

    const uint64_t best = undrained & ~reservation->search.avoided;
    return best ? best : undrained ? undrained : up;
}

/* Returns LINK_FULL if the links together have room for `wanted` such as ours, in LINK_ONE. */
static uint16_t ceiling_of(const struct link_use *links, uint64_t members, uint64_t wanted)
{
    uint64_t least = LINK_ANY;
    int64_t room = 0;

    FOR_EACH_BIT (i, members) {
        least = min_u64(least, link_total(links[i]) + LINK_FULL - LINK_ONE);
        if (links[i].own <= LINK_FULL)
            room += (LINK_FULL - links[i].others) * LINK_ONE / links[i].own;
    }
    return room >= (int64_t)wanted ? LINK_FULL : (uint16_t)max_u64(least, LINK_FULL + 1);
}

/* A path's rank, of which the least is chosen, has these fields from the most significant. */
enum {
    RANK_EVICTIONS = 40,
    RANK_MOVE = 36,
    RANK_IDLE = 34,
    RANK_USE = 16, /* and below it a random number */
};

struct path_choice choose_path(struct worker *worker, const struct reservation *reservation,
                               const struct route *route, bool surveyed, enum choice_rule rule)
{
    const struct path_search *search = &reservation->search;
    uint64_t members = usable_paths(worker, reservation, route), least = UINT64_MAX;
    struct link_use near[MAX_NEXT_HOPS];
    unsigned ports[MAX_NEXT_HOPS];

    if (surveyed)
        members &= search->answered;
    FOR_EACH_BIT (i, members) {
        ports[i] = hop_port(worker->tables, route->members[i].hop);
        near[i] = reservation_link_use(worker, reservation, ports[i]);
    }

    /* Those that are looking for a link will need one too. */
    const uint64_t unplaced_mbps =
        worker->sw->reservations->link_mbps[SIDE_EGRESS][NO_PORT] +
        (reservation->until && reservation->port == NO_PORT ? 0 : reservation->mbps);
    struct path_choice choice = {
        .near_ceiling =
            ceiling_of(near, members, unplaced_mbps * LINK_ONE / max_u64(reservation->mbps, 1)),
        .far_ceiling = surveyed ? ceiling_of(search->far, members, LINK_ONE) : search->ceiling};
    /* A chain of evictions alternates between the two ends. */
    const bool spares_near = search->lost_uplink;
    FOR_EACH_BIT (i, members) {
        const struct hop *hop = route->members[i].hop;
        const struct link_use far = surveyed ? search->far[i] : (struct link_use){0};
        const bool near_full = link_total(near[i]) > choice.near_ceiling,
                   far_full = link_total(far) > choice.far_ceiling;
        /* What would be evicted, in quarters of its own rate. */
        uint64_t evictions =
            ((near_full ? 1 + 4U * near[i].others / near[i].own : 0) * (2U + spares_near) +
             (far_full ? 1 + 4U * far.others / far.own : 0) * (3U - spares_near))
            << 2 * (hop->id == search->lost_hop_id);
        uint64_t use = 2 * max_u64(link_total(near[i]), link_total(far)) +
                       min_u64(link_total(near[i]), link_total(far)) / 8;
        uint64_t move = hop->id == search->preferred_hop_id ? 0
                        : hop->id == reservation->hop_id    ? 1
                                                            : 2;
        uint64_t displaced =
            (uint64_t)(!near_full && link_total(near[i]) + near[i].idle > LINK_FULL) +
            (!far_full && link_total(far) + far.idle > LINK_FULL);
        uint64_t rank = displaced << RANK_IDLE | use << RANK_USE |
                        random_u64(&worker->random) >> (64 - RANK_USE);
        struct reservation *victims[MAX_EVICTIONS];

        choice.free_count += !evictions;
        if (!evictions)
            rank |= move << RANK_MOVE;
        else if (rule == CHOOSE_ANY)
            rank = UINT64_C(1) << RANK_EVICTIONS | use << RANK_USE | move;
        else
            rank |= evictions << RANK_EVICTIONS;
        if (rank >= least || (evictions && rule == CHOOSE_FREE) ||
            (evictions && rule == CHOOSE_EVICTING &&
             (far.own > choice.far_ceiling ||
              reservation_victims(worker, reservation, ports[i], choice.near_ceiling, victims) <
                  0)))
            continue;
        least = rank;
        choice.hop = hop;
        choice.port = ports[i];
        choice.evicts_near = near_full;
        choice.evicts_far = far_full;
    }
    return choice;
}
