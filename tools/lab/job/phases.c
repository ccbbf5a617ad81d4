#include "tools/lab/job/phases.h"

#include <ctype.h>
#include <errno.h>

#include "lib/config/setting.h"
#include "lib/text.h"
#include "tools/lab/traffic/array.h"

static const char *const kind_names[] = {
    "compute",
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "tree_all_reduce",
    "all_to_all",
    "pipeline",
    "pipeline_back",
    "send",
    "send_back",
    "receive",
    "receive_back",
    "wait",
    NULL,
};

const char *const parallel_group_names[PARALLEL_GROUPS] = {
    "all", "tensor", "pipeline", "data", "expert", "expert_data", "send", "send_back",
};

int phases_add(struct phases *phases, struct phase phase, struct error *error)
{
    if (phases->count == MAX_PHASES)
        return error_set(error, EINVAL, "there are more than %d phases", MAX_PHASES);
    if (!array_make_room(&phases->each, phases->count, sizeof(phase)))
        return error_no_memory(error);
    if (phase.kind == PHASE_SEND || phase.kind == PHASE_SEND_BACK) {
        phase.group = phase.kind == PHASE_SEND ? PARALLEL_SEND : PARALLEL_SEND_BACK;
        phase.overlaps = true;
    }
    phases->each[phases->count++] = phase;
    return 0;
}

/* Skips the separators inside a name, so that AllReduce and all-reduce both match. */
static const char *skip_separators(const char *text)
{
    return text + strspn(text, "-_ \t");
}

static bool is_named(const char *text, const char *end, const char *name)
{
    for (; *name; name = skip_separators(name + 1), text = skip_separators(text + 1)) {
        if (text >= end || tolower((unsigned char)*text) != *name)
            return false;
    }
    return text >= end;
}

/* Cuts the last word off `text` if it is `name`, and not the only one. */
static bool take_last_word(char *text, const char *name)
{
    char *end = strchr(text, '\0'), *word = end;

    while (word > text && !isblank((unsigned char)word[-1]))
        word--;
    if (word == text || !is_named(word, end, name))
        return false;
    *word = '\0';
    text_trim(text);
    return true;
}

/* What follows a collective's name: its size, and then perhaps a group and `overlap`. */
static int parse_collective(char *text, struct phase *phase, struct error *error)
{
    static const struct setting size = {"", SETTING_BYTES, .min = "1", .max = "1TiB"};

    if (phase->kind >= PHASE_SEND)
        return setting_parse(&size, text, &phase->amount, error);
    phase->overlaps = take_last_word(text, "overlap");
    for (enum parallel_group group = 0; group < PARALLEL_SEND; group++) {
        if (take_last_word(text, parallel_group_names[group])) {
            phase->group = group;
            break;
        }
    }
    if (!setting_parse(&size, text, &phase->amount, error))
        return 0;
    if (strpbrk(text, " \t"))
        APPEND(error, "; a group may follow it (all, tensor, pipeline, data, expert or "
                      "expert_data), and then `overlap`");
    return -EINVAL;
}

static int parse_phase(char *text, struct phase *phase, struct error *error)
{
    static const struct setting time = {"", SETTING_TIME, .min = "0s", .max = "3600s"};
    char *amount = text + strcspn(text, "0123456789.+");

    if (amount > text && amount[-1] == '-')
        amount--;
    for (unsigned kind = 0; kind_names[kind]; kind++) {
        if (!is_named(text, amount, kind_names[kind]))
            continue;
        phase->kind = kind;
        if (kind >= PHASE_RECEIVE)
            return *amount ? error_set(error, EINVAL, "%s takes no size", kind_names[kind]) : 0;
        if (!*amount)
            return error_set(error, EINVAL, "%s needs a %s after it", kind_names[kind],
                             kind == PHASE_COMPUTE ? "time" : "size");
        return kind == PHASE_COMPUTE ? setting_parse(&time, amount, &phase->amount, error)
                                     : parse_collective(amount, phase, error);
    }
    error_set(error, EINVAL, "'%.60s' does not begin with a phase", text);
    for (unsigned kind = 0; kind_names[kind]; kind++)
        APPEND(error, "%s %s", kind ? "," : ":", kind_names[kind]);
    return -EINVAL;
}

/* The phases in brackets, while they are being read. */
struct repeat {
    uint64_t times; /* 0 outside brackets */
    uint32_t first;
};

static int open_repeat(const struct phases *phases, char *text, struct repeat *repeat,
                       struct error *error)
{
    static const struct setting times = {"", SETTING_COUNT, .min = "1", .max = "1000000"};
    char *sign = strpbrk(text, "xX*");

    if (repeat->times)
        return error_set(error, EINVAL, "brackets cannot stand within brackets");
    if (!sign || *text_skip_blanks(sign + 1))
        return error_set(error, EINVAL, "a count belongs before brackets, as in 4 x (compute 1ms)");
    *sign = '\0';
    repeat->first = phases->count;
    return setting_parse(&times, text_trim(text), &repeat->times, error);
}

static int close_repeat(struct phases *phases, struct repeat *repeat, struct error *error)
{
    uint64_t end = repeat->first + (phases->count - repeat->first) * repeat->times;
    int result = repeat->times ? 0 : error_set(error, EINVAL, "')' closes no bracket");

    for (uint32_t from = repeat->first; !result && phases->count < end; from++)
        result = phases_add(phases, phases->each[from], error);
    repeat->times = 0;
    return result;
}

int phases_parse(struct phases *phases, const char *text, struct error *error)
{
    char *copy = strdup(text);
    struct repeat repeat = {0};
    int result = copy ? 0 : error_no_memory(error);

    for (char *rest = copy; rest && !result;) {
        const char ending = rest[strcspn(rest, ",()")];
        char *item = text_trim(strsep(&rest, ",()"));
        struct phase phase = {0};

        if (ending == '(')
            result = open_repeat(phases, item, &repeat, error);
        else if (*item && !(result = parse_phase(item, &phase, error)))
            result = phases_add(phases, phase, error);
        if (ending == ')' && !result)
            result = close_repeat(phases, &repeat, error);
    }
    free(copy);
    return !result && repeat.times ? error_set(error, EINVAL, "'(' is never closed") : result;
}

/* One stage, in a trial of an iteration in which nothing takes time. */
struct stage {
    uint32_t phase;
    uint32_t joined;     /* the last collective of all stages that it has entered */
    uint32_t arrived[2]; /* sends to it that it has not received: forward, and back */
};

/* `slowest` is a phase that every stage has reached. False if the stage must wait. */
static bool step_stage(const struct phase *phase, struct stage *stage, const struct stage *ends[2],
                       uint32_t slowest)
{
    bool is_back = phase->kind == PHASE_SEND_BACK || phase->kind == PHASE_RECEIVE_BACK;

    if (phase->kind == PHASE_SEND || phase->kind == PHASE_SEND_BACK) {
        if (stage != ends[!is_back])
            stage[is_back ? -1 : 1].arrived[is_back]++;
    } else if (phase->kind == PHASE_RECEIVE || phase->kind == PHASE_RECEIVE_BACK) {
        if (stage != ends[is_back] && !stage->arrived[is_back])
            return false;
        stage->arrived[is_back] -= stage != ends[is_back];
    } else if (phase_is_collective(phase) &&
               (phase->group == PARALLEL_ALL || phase->group == PARALLEL_PIPELINE)) {
        stage->joined = stage->phase;
        return phase->overlaps || slowest >= stage->joined;
    }
    return phase->kind != PHASE_WAIT || slowest >= stage->joined;
}

int phases_check_stages(const struct phases *phases, uint32_t stages, struct error *error)
{
    struct stage *all = calloc(stages, sizeof(*all));
    const struct stage *ends[] = {all, all + stages - 1};
    uint32_t slowest = 0;
    bool is_unreceived = false;

    if (!all)
        return error_no_memory(error);
    for (bool has_moved = true, is_back = false; has_moved; is_back = !is_back) {
        uint32_t least = phases->count;

        has_moved = false;
        for (uint32_t n = 0; n < stages; n++) {
            struct stage *stage = &all[is_back ? stages - 1 - n : n];

            for (; stage->phase < phases->count &&
                   step_stage(&phases->each[stage->phase], stage, ends, slowest);
                 stage->phase++)
                has_moved = true;
            least = (uint32_t)min_u64(least, stage->phase);
        }
        slowest = least;
    }
    for (uint32_t n = 0; n < stages; n++)
        is_unreceived |= all[n].arrived[0] || all[n].arrived[1];
    free(all);
    if (slowest < phases->count)
        return error_set(error, EINVAL, "a stage would wait for ever in phase %u, %s", slowest + 1,
                         kind_names[phases->each[slowest].kind]);
    return is_unreceived ? error_set(error, EINVAL, "a send has no receive to match it") : 0;
}
