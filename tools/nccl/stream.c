#include "tools/nccl/stream.h"

#include "lib/util.h"

#define SMALL_GAP_NS 200000 /* gaps that differ by less are alike */
#define UNLIKE 0.25F        /* what is left of a lag's score after a transfer that it got wrong */
#define ROUGHLY_ALIKE 0.9F  /* as the sends of an uneven all-to-all are */
#define CONFIDENCE_TRANSFERS 8
#define LEAST_CONFIDENCE 0.5F
#define LEAST_BYTES 16384 /* a switch plans nothing smaller */

static struct stream_transfer *nth(struct stream *stream, uint64_t number)
{
    return &stream->history[number % STREAM_HISTORY];
}

struct stream_transfer *stream_begin_op(struct stream *stream, uint64_t task)
{
    uint64_t after = stream->begun;

    while (after > stream->ended && nth(stream, after - 1)->task != task)
        after--;
    if (after == stream->ended) {
        if (stream->begun - stream->ended >= STREAM_HISTORY - STREAM_LONGEST_STEP - 2)
            return NULL;
        after = ++stream->begun;
        *nth(stream, after - 1) = (struct stream_transfer){task, .began_ns = UINT64_MAX};
    }
    nth(stream, after - 1)->open_ops++;
    return nth(stream, after - 1);
}

void stream_end_op(struct stream_transfer *transfer, uint64_t bytes, uint64_t began_ns,
                   uint64_t ended_ns)
{
    transfer->bytes += bytes;
    transfer->began_ns = min_u64(transfer->began_ns, began_ns ? began_ns : ended_ns);
    transfer->ended_ns = max_u64(transfer->ended_ns, ended_ns);
    transfer->open_ops--;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return max_u64(a, b) - min_u64(a, b);
}

static uint64_t gap_before(struct stream *stream, uint64_t number)
{
    return sub_floor(nth(stream, number)->began_ns, nth(stream, number - 1)->began_ns);
}

static float likeness(struct stream *stream, uint64_t number, uint64_t earlier)
{
    const uint64_t bytes = nth(stream, number)->bytes, earlier_bytes = nth(stream, earlier)->bytes;
    const uint64_t gap = gap_before(stream, number), earlier_gap = gap_before(stream, earlier);

    if (distance(gap, earlier_gap) > min_u64(gap, earlier_gap) + SMALL_GAP_NS ||
        distance(bytes, earlier_bytes) > min_u64(bytes, earlier_bytes))
        return UNLIKE;
    return bytes == earlier_bytes ? 1 : ROUGHLY_ALIKE;
}

static void learn(struct stream *stream, uint64_t number)
{
    if (stream->step)
        stream->confidence += ((float)(likeness(stream, number, number - stream->step) > UNLIKE) -
                               stream->confidence) /
                              CONFIDENCE_TRANSFERS;
    else
        stream->confidence = LEAST_CONFIDENCE;
    stream->step = 0;
    for (unsigned lag = 1; lag < number && lag <= STREAM_LONGEST_STEP; lag++) {
        const float alike = likeness(stream, number, number - lag);

        stream->scores[lag] = stream->scores[lag] * alike + (float)(alike > UNLIKE);
        if (stream->scores[lag] > stream->scores[stream->step])
            stream->step = lag;
    }
}

/* A start that is still far off need not be exact. */
static bool has_changed(const struct stream_forecast *told, const struct stream_forecast *next,
                        uint64_t now_ns)
{
    if (told->number != next->number || !told->bytes)
        return next->bytes;
    return distance(told->bytes, next->bytes) > told->bytes / 128 ||
           distance(told->start_ns, next->start_ns) >
               max_u64(sub_floor(next->start_ns, now_ns), next->duration_ns) / 4;
}

unsigned stream_forecast(struct stream *stream, uint64_t now_ns,
                         struct stream_forecast out[STREAM_MOST_AHEAD])
{
    const uint64_t ended_before = stream->ended;
    unsigned count = 0;

    while (stream->ended < stream->begun && !nth(stream, stream->ended)->open_ops)
        learn(stream, stream->ended++);
    if (stream->ended == ended_before)
        return 0;

    uint64_t start_ns = nth(stream, stream->ended - 1)->began_ns;
    for (unsigned ahead = 0; ahead < STREAM_MOST_AHEAD; ahead++) {
        struct stream_forecast next = {.number = stream->ended + ahead};
        struct stream_forecast *told = &stream->told[next.number % STREAM_MOST_AHEAD];

        if (ahead < stream->step && stream->confidence >= LEAST_CONFIDENCE) {
            const struct stream_transfer *like = nth(stream, next.number - stream->step);

            next.start_ns = start_ns += gap_before(stream, next.number - stream->step);
            next.duration_ns = like->ended_ns - like->began_ns;
            next.bytes = like->bytes < LEAST_BYTES ? 0 : like->bytes;
        }
        if (has_changed(told, &next, now_ns))
            out[count++] = *told = next;
    }
    return count;
}
