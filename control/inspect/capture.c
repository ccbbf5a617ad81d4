/* `capture`: a capture tap's frames, as a pcapng stream in base64 chunks. */
#include <errno.h>
#include <sodium.h>
#include <strings.h>

#include "control/api/rows.h"
#include "control/inspect/keys.h"
#include "control/inspect/pcapng.h"
#include "control/inspect/sessions.h"
#include "dataplane/switch.h"
#include "lib/text.h"

#define CHUNK_BYTES (48 * 1024)
#define CHUNKS_PER_REPLY 8 /* bounded, since other clients wait meanwhile */
#define CHUNK_CAPACITY (CHUNK_BYTES + MSG_MAX_BYTES + (MAX_PORTS + 2) * PCAPNG_MAX_OVERHEAD_BYTES)

struct capture_session {
    struct inspect_session session;
    uint64_t packets, max_packets;
    bool has_begun;
    uint8_t chunk[CHUNK_CAPACITY];
    char encoded[sodium_base64_ENCODED_LEN(CHUNK_CAPACITY, sodium_base64_VARIANT_ORIGINAL)];
};

static int take_reason(void *context, const char *name, struct error *error)
{
    struct nearest_word nearest = {.word = name};
    uint64_t *kinds = context;

    if (!strcasecmp(name, "any") || !strcasecmp(name, "all")) {
        *kinds |= (UINT64_C(1) << DROP_REASONS) - 1;
        return 0;
    }
    for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
        nearest_offer(&nearest, drop_labels[reason].name);
        if (strcasecmp(name, drop_labels[reason].name) != 0)
            continue;
        if (reason >= DROP_DEVICE_RX_FULL)
            return error_set(error, EINVAL, "the switch never sees a frame lost as %s", name);
        *kinds |= UINT64_C(1) << reason;
        return 0;
    }
    error_set(error, EINVAL, "'%.60s' is neither a reason for a drop nor any", name);
    nearest_suggest(&nearest, error);
    return -EINVAL;
}

static uint64_t directions_of(const struct capture_keys *keys)
{
    bool both =
        keys->direction == CAPTURE_BOTH || (keys->direction == CAPTURE_AUTO && !keys->drops);

    return (uint64_t)(both || keys->direction == CAPTURE_IN) << CAPTURED_IN |
           (uint64_t)(both || keys->direction == CAPTURE_OUT) << CAPTURED_OUT;
}

static int begin(struct inspect_session *session, const struct command_call *call, tick_t now,
                 struct error *error)
{
    struct capture_keys keys = {0};

    if (command_keys(call, &keys, error))
        return -EINVAL;

    struct capture_tap_spec spec = {.kinds = directions_of(&keys),
                                    .snap_bytes = (uint32_t)keys.snap_bytes,
                                    .buffer_bytes = keys.buffer_bytes};
    int result =
        keys.drops ? keys_parse_list("drops", keys.drops, take_reason, &spec.kinds, error) : 0;
    if (!result)
        result = keys_parse_filter(sw_config(session->sw), &keys.filter, &spec.filter, error);
    if (result)
        return result;

    struct capture_tap *tap = capture_tap_new(session->sw, &spec);
    if (!tap)
        return error_no_memory(error);
    session->instrument = &tap->instrument;
    session->ends_at = keys_end_time(now, keys.duration);
    ((struct capture_session *)session)->max_packets =
        keys.count == SETTING_NONE ? UINT64_MAX : keys.count;
    return 0;
}

static bool is_full(struct inspect_session *session)
{
    const struct capture_session *capture = (struct capture_session *)session;

    return capture->packets == capture->max_packets;
}

/* Writes every port as an interface, so that interface numbers equal port numbers. */
static uint8_t *write_head(uint8_t *to, const struct config *config, const struct capture_tap *tap)
{
    to = pcapng_section(to, "rocesw " ROCESW_VERSION);
    for (unsigned port = 0; port < config->port_count; port++)
        to = pcapng_interface(to, config->ports[port].name, tap->spec.snap_bytes);
    return to;
}

static uint8_t *write_copy(uint8_t *to, const struct inspect_session *session,
                           const struct captured_frame *copy)
{
    struct pcapng_packet packet = {.interface = copy->port,
                                   .wall_ns = session_wall_ns(session, copy->at),
                                   .bytes = copy->bytes,
                                   .kept_length = copy->kept_length,
                                   .length = copy->length};
    char comment[PCAPNG_MAX_TEXT_BYTES];

    if (copy->kind < DROP_REASONS) {
        snprintf(comment, sizeof(comment), "dropped: %s", drop_labels[copy->kind].name);
        packet.comment = comment;
    } else {
        packet.direction = copy->kind == CAPTURED_IN ? PCAPNG_INBOUND : PCAPNG_OUTBOUND;
    }
    return pcapng_packet(to, &packet);
}

/* Returns the chunk's length, which is short of CHUNK_BYTES only if there is no more for now. */
static size_t fill_chunk(struct capture_session *capture, struct capture_tap *tap)
{
    uint8_t *end = capture->chunk;
    struct captured_frame copy;

    if (!capture->has_begun)
        end = write_head(end, sw_config(capture->session.sw), tap);
    capture->has_begun = true;
    while (end < capture->chunk + CHUNK_BYTES && !is_full(&capture->session) &&
           capture_tap_peek(tap, &copy)) {
        end = write_copy(end, &capture->session, &copy);
        capture_tap_consume(tap, &copy);
        capture->packets++;
    }
    return (size_t)(end - capture->chunk);
}

static enum collect_progress collect(struct inspect_session *session, bool is_quiescent,
                                     json_t *result)
{
    struct capture_session *capture = (struct capture_session *)session;
    struct capture_tap *tap = (struct capture_tap *)session->instrument;
    json_t *chunks = json_array();
    bool has_more = true;

    for (unsigned n = 0; has_more && n < CHUNKS_PER_REPLY; n++) {
        size_t length = fill_chunk(capture, tap);

        sodium_bin2base64(capture->encoded, sizeof(capture->encoded), capture->chunk, length,
                          sodium_base64_VARIANT_ORIGINAL);
        if (length)
            json_array_append_new(chunks, json_string_nocheck(capture->encoded));
        has_more = length >= CHUNK_BYTES;
    }
    put(result, "pcapng", chunks);
    put_count(result, "packets", capture->packets);
    put_count(result, "missed_packets", capture_tap_missed(tap));
    if (has_more)
        return PROGRESS_MORE;
    return is_quiescent || is_full(session) ? PROGRESS_DONE : PROGRESS_WAITING;
}

static const struct inspect_session_ops capture_session_ops = {sizeof(struct capture_session),
                                                               begin, is_full, collect};

static int run_capture(const struct command_context *context)
{
    return session_begin(context, &capture_session_ops);
}
COMMAND_REGISTER(COMMAND_CAPTURE, COMMAND_CHANGES, run_capture);
