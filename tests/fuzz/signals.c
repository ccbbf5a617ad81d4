/*
 * Probes, markers and echoes into a leaf. An echo counts only if it fits what the switch asked, so
 * besides frames an input has steps that make the switch ask, and that spoil the true answers.
 */
#include "dataplane/paths/oam.h"
#include "tests/fuzz/leaf.h"

#define STEP_SHIFT 5
#define TRAIN_FRAMES 9

enum step {
    STEP_FRAME,
    STEP_TRAIN,  /* a burst of copies of one frame */
    STEP_ANSWER, /* the piece is a mask of kinds, and then what to flip */
    STEP_RUN,
    STEP_CHANGE,
    STEP_FORECAST,
    STEPS,
};

static const char *const changes[] = {
    "port p2 drain=yes",   "port p3 drain=yes", "port p2 drain=no",       "port p3 drain=no",
    "port p0 blocked=yes", "paths policy=ecmp", "paths policy=proactive", "port p2 blocked=yes",
};

static void foretell(uint8_t host)
{
    const struct forecast transfer = {
        .job = "job",
        .id = host,
        .source = {4, {10, 0, host % 2, 2}},
        .destination = {4, {10, 0, 8 + host % 8, 2}},
        .priority = FORECAST_ANY_PRIORITY,
        .confidence = 100,
        .bytes = 10000000,
        .start = 100 * US,
    };
    struct error error;

    assert_int_equal(planner_take(&planner, &transfer, rig.now, &error), 0);
}

static void take_step(uint8_t how, struct bytes piece)
{
    uint8_t amount = how & ((1 << STEP_SHIFT) - 1);

    switch ((how >> STEP_SHIFT) % STEPS) {
    case STEP_FRAME:
        burst_add(how, piece);
        break;
    case STEP_TRAIN:
        for (unsigned n = 1; n <= TRAIN_FRAMES; n++)
            burst_add(n < TRAIN_FRAMES ? how | HOW_HELD : how, piece);
        break;
    case STEP_ANSWER:
        leaf_answer(piece.length ? piece.at[0] : 0,
                    (struct bytes){piece.at + !!piece.length, sub_floor(piece.length, 1)});
        leaf_run(amount * 4 * US);
        break;
    case STEP_RUN:
        leaf_run(US << amount % 12);
        break;
    case STEP_CHANGE:
        rig_set("%s", changes[amount % ARRAY_SIZE(changes)]);
        break;
    default:
        foretell(amount);
    }
}

static void read_steps(struct bytes input)
{
    leaf_start();
    for_each_piece(input, take_step);
    leaf_stop();
}

const struct reader readers[] = {{'s', .bytes = read_steps}, {0}};

static void seed_step(enum step step, uint8_t amount)
{
    seed_piece(step << STEP_SHIFT | amount, "", 0);
}

static void seed_answers(uint8_t kind)
{
    const uint8_t flips[61] = {1 << kind};

    seed_step(STEP_ANSWER, 8);
    seed_step(STEP_ANSWER, 8);
    seed_piece(STEP_ANSWER << STEP_SHIFT | 8, flips, sizeof(flips));
}

/* A long WRITE books a path, and draining each uplink in turn moves it behind a marker. */
static void seed_conversation(bool ipv6, uint8_t kind)
{
    struct frame_spec spec = {.to = 8, .dscp = LOSSLESS_DSCP, .qp = 1, .ipv6 = ipv6};
    uint8_t frame[100];

    spec.length = sizeof(frame);
    seed_text('s', "");
    if (kind == OAM_RESERVATION) {
        seed_step(STEP_FORECAST, 0);
        seed_step(STEP_FORECAST, 3);
    }
    for (uint8_t turn = 0; turn < 4; turn++) {
        spec.opcode = turn == 1 && kind == OAM_RESERVATION ? 6 : 7;
        seed_piece(STEP_TRAIN << STEP_SHIFT | HOW_SEALED, frame, build_frame(frame, &spec));
        seed_answers(kind);
        if (kind == OAM_MARKER && turn == 2)
            seed_step(STEP_CHANGE, 2);
        if (kind == OAM_MARKER && (turn == 1 || turn == 2))
            seed_step(STEP_CHANGE, turn - 1);
    }
}

void target_seeds(void)
{
    uint8_t frame[LONGEST_TEST_FRAME];

    for (unsigned kind = OAM_HELLO; kind < OAM_KINDS; kind++) {
        for (int ipv6 = 0; ipv6 < 2; ipv6++) {
            seed_conversation(ipv6, kind);
            seed_text('s', "");
            seed_piece(HOW_SEALED | 2, frame, signal_frame(frame, ipv6, kind, false));
            seed_piece(HOW_SEALED | 2, frame, signal_frame(frame, ipv6, kind, true));
        }
    }
    teach("\xff\xff\xff\xff \xff\xff\xff\xff\xff\xff\xff\xff \x7f\xff\xff\xff\xff\xff\xff\xff");
}
