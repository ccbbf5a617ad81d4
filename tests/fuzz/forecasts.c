/* Datagrams, as they come and correctly signed, and schedule files; then into a leaf's planner. */
#include "lib/forecast/endpoint.h"
#include "lib/forecast/receiver.h"
#include "lib/forecast/schedule.h"
#include "tests/fuzz/leaf.h"

#define HEADER_BYTES 32
#define TAG_BYTES 16
#define CLOCK_NS UINT64_C(1000000000000)

#define HOW_SIGNED 0x80 /* the piece is a struct datagram_header, and then records */
#define HOW_SENDS 0x40  /* a host then sends */
#define HOW_WAIT 0x0f

static const struct datagram_key key = {{1, 2, 3}};
static struct receiver *receiver;

static void plan(void *context, const struct forecast *forecast)
{
    struct error error = {""};

    assert_int_equal(forecast_check(forecast, &error), 0);
    if (!rig.sw)
        leaf_start();
    accepted(planner_take(&planner, forecast, rig.now, &error), &error);
}

static void plan_qp(void *context, const struct forecast_qp *qp)
{
    struct error error = {""};

    assert_int_equal(forecast_qp_check(qp, &error), 0);
    if (!rig.sw)
        leaf_start();
    accepted(planner_take_qp(&planner, qp, rig.now, &error), &error);
}

static void let_plan(uint8_t how)
{
    for (unsigned turn = 0; rig.sw && turn < (how & HOW_WAIT); turn++) {
        if (how & HOW_SENDS)
            rig_inject_frame((struct frame_spec){.to = 8, .dscp = LOSSLESS_DSCP, .qp = 1});
        leaf_run(20 * US);
        leaf_answer(0, (struct bytes){0});
    }
}

static void receive_signed(struct bytes piece)
{
    struct datagram_header header;
    struct datagram datagram = {.record_bytes = piece.length - sizeof(header)};

    if (piece.length < sizeof(header) ||
        datagram.record_bytes > DATAGRAM_MAX_BYTES - HEADER_BYTES - TAG_BYTES)
        return;
    memcpy(&header, piece.at, sizeof(header));
    memcpy(datagram.bytes + HEADER_BYTES, piece.at + sizeof(header), datagram.record_bytes);

    size_t length = datagram_seal(&datagram, &header, &key);
    uint8_t *exact = memcpy(malloc(length), datagram.bytes, length);
    assert_int_not_equal(receiver_process(receiver, exact, length, CLOCK_NS, 0), DATAGRAM_FORGED);
    assert_int_not_equal(receiver_process(receiver, exact, length, CLOCK_NS, 0), DATAGRAM_ACCEPTED);
    free(exact);
}

static void receive(uint8_t how, struct bytes piece)
{
    if (how & HOW_SIGNED)
        receive_signed(piece);
    else
        receiver_process(receiver, piece.at, piece.length, CLOCK_NS, 0);
    let_plan(how);
}

static void read_datagrams(struct bytes input)
{
    receiver = calloc(1, sizeof(*receiver));
    assert_non_null(receiver);
    receiver_start(receiver, 0, 0, CLOCK_NS / 4);
    receiver->key = key;
    receiver->sink = (struct forecast_sink){plan, plan_qp, NULL};
    receiver->rate = 100;
    receiver->max_age_ns = CLOCK_NS / 2;
    for_each_piece(input, receive);
    free(receiver);
    if (rig.sw)
        leaf_stop();
}

/* What the CLI's reading lets through, the switch's must too. */
static void read_schedule(const char *bytes, size_t length)
{
    struct schedule schedule = {0};
    struct error error = {""};
    struct text text = {0};

    if (accepted(schedule_parse("sent", bytes, strlen(bytes), &schedule, &error), &error))
        free(schedule.transfers);
    if (accepted(schedule_read(scratch_file("input", bytes, length).text, &text, &error), &error)) {
        if (schedule_parse("sent", text.bytes, text.length, &schedule, &error))
            fail_msg("%s", error.text);
        for (size_t i = 0; i < schedule.count; i++) {
            if (schedule.transfers[i].id == SCHEDULE_NO_ID)
                schedule.transfers[i].id = i;
            plan(NULL, &schedule.transfers[i]);
        }
        free(schedule.transfers);
        let_plan(HOW_SENDS | 4);
    }
    free(text.bytes);
    if (rig.sw)
        leaf_stop();
}

static void read_endpoint_and_key(const char *text, size_t length)
{
    struct error error = {""};
    struct datagram_key derived;
    union endpoint endpoint;

    accepted(datagram_key_derive((const uint8_t *)text, length, &derived, &error), &error);
    accepted(endpoint_parse(text, length, &endpoint, &error), &error);
}

const struct reader readers[] = {
    {'d', .bytes = read_datagrams},
    {'s', .text = read_schedule},
    {'e', .text = read_endpoint_and_key},
    {0},
};

static void seed_datagram(uint8_t how, struct datagram *datagram, uint64_t sequence)
{
    const struct datagram_header header = {7, sequence, CLOCK_NS};
    size_t length = datagram_seal(datagram, &header, &key);
    uint8_t *start = datagram->bytes + HEADER_BYTES - sizeof(header);

    if (how & HOW_SIGNED)
        seed_piece(how, memcpy(start, &header, sizeof(header)),
                   sizeof(header) + datagram->record_bytes);
    else
        seed_piece(how, datagram->bytes, length);
    *datagram = (struct datagram){0};
}

static void seed_job(uint8_t how, uint8_t transfers)
{
    struct forecast forecast = {.job = "job", .priority = 3, .confidence = 90, .bytes = 10000000};
    struct datagram datagram = {0};

    seed_text('d', "");
    for (uint8_t n = 0; n < transfers; n++) {
        forecast.id = n;
        forecast.source = (struct ip_address){4, {10, 0, n % 2 + n / 2 * 10, 2}};
        forecast.destination = (struct ip_address){4, {10, 0, 8, 2}};
        forecast.start = 200 * US;
        datagram_add(&datagram, &forecast);
    }
    datagram_add_qp(&datagram,
                    &(struct forecast_qp){forecast.source, forecast.destination, 2, 1, 26, false});
    seed_datagram(how | HOW_SENDS | 12, &datagram, 1);
    forecast.kind = transfers > 1 ? FORECAST_WITHDRAW : FORECAST_WITHDRAW_JOB;
    forecast.revision++;
    datagram_add(&datagram, &forecast);
    seed_datagram(how | 2, &datagram, 2);
}

void target_seeds(void)
{
    seed_job(0, 1);
    for (uint8_t transfers = 1; transfers <= 4; transfers++)
        seed_job(HOW_SIGNED, transfers);
    seed_text('s',
              "# two\nsource=10.0.0.2 destination=10.0.8.2 bytes=25MB start=50us job=a id=1\r\n"
              "source = 10.0.1.2 destination = 10.0.8.2 bytes = 1 GiB duration=2s\n");
    seed_text('s', "source=fd00::2 destination=fd00:8::2 bytes=1 qp=0x11 priority=3\n");
    seed_text('e', "[fd00::1]:4792");
    seed_text('e', "10.0.1.1:4792 and long enough for a key\r\n");
    teach_settings(transfer_settings);
}
