#include "tools/cli/doctor/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "tools/cli/client.h"

#define TEXT_BYTES 1024
#define MOST_WORDS 8

void finding(const struct finding_topic *topic, enum finding_level level, const char *format, ...)
{
    static const char *const names[FINDING_LEVELS] = {"ok", "skipped", "warning", "failed"};
    struct doctor_context *doctor = topic->doctor;
    char text[TEXT_BYTES];
    va_list arguments;

    if (doctor->status)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    doctor->counts[level]++;
    if (json_array_append_new(doctor->findings,
                              json_pack("{sssosssosn}", "check", topic->check, "subject",
                                        ipc_text(topic->subject), "status", names[level], "found",
                                        ipc_text(text), "fix")))
        doctor->status = error_no_memory(doctor->error);
}

static json_t *last_finding(const struct finding_topic *topic)
{
    const json_t *findings = topic->doctor->findings;

    return json_array_get(findings, json_array_size(findings) - 1);
}

void finding_count(const struct finding_topic *topic, const char *key, uint64_t count)
{
    if (!topic->doctor->status)
        json_object_set_new(last_finding(topic), key, json_integer((json_int_t)count));
}

void finding_fix(const struct finding_topic *topic, const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;

    if (topic->doctor->status)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_object_set_new(last_finding(topic), "fix", ipc_text(text));
}

static json_t *call(struct doctor_context *doctor, const char *const *words, size_t count)
{
    json_t *result = NULL;

    if (!doctor->status)
        doctor->status = client_call(doctor->options, words, count, NULL, &result, doctor->error);
    return result;
}

json_t *doctor_show(struct doctor_context *doctor, const char *noun, const char *port)
{
    json_t *result = call(doctor, (const char *[]){"show", noun, port}, port ? 3 : 2);
    json_t *value = json_incref(json_object_get(result, noun));

    json_decref(result);
    return value;
}

void doctor_command(struct doctor_context *doctor, const char *format, ...)
{
    char line[TEXT_BYTES], *rest;
    const char *words[MOST_WORDS];
    size_t count = 0;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    while (count < MOST_WORDS && (words[count] = strtok_r(count ? NULL : line, " ", &rest)))
        count++;
    json_decref(call(doctor, words, count));
}

const char *doctor_setting(const struct doctor_context *doctor, const char *section,
                           const char *name, const char *key)
{
    char heading[TEXT_BYTES];

    snprintf(heading, sizeof(heading), "%s%s%s", section, name ? " " : "", name ? name : "");
    return json_get_text(json_object_get(doctor->config, heading), key);
}

bool doctor_port_has(const struct doctor_context *doctor, const char *port, const char *key,
                     const char *value)
{
    return !strcmp(doctor_setting(doctor, "port", port, key), value);
}

/* A port's receive queues are read by its worker and the workers numbered after it. */
tick_t port_longest_gap(const struct doctor_context *doctor, const json_t *port)
{
    size_t workers = json_array_size(doctor->workers);
    uint64_t queues = 1, longest_ns = 0;
    struct error unused;

    count_parse(doctor_setting(doctor, "port", json_get_text(port, "name"), "rx_queues"), &queues,
                &unused);
    for (uint64_t queue = 0; queue < min_u64(queues, workers); queue++) {
        const json_t *worker =
            json_array_get(doctor->workers, (json_get_count(port, "worker") + queue) % workers);

        longest_ns = max_u64(longest_ns, json_get_count(worker, "longest_gap_ns"));
    }
    return longest_ns * TICKS_PER_NS;
}

tick_t port_ring_hold(const json_t *port)
{
    return json_get_count(port, "ring_hold_ns") * TICKS_PER_NS;
}

struct unit_text rough_time(tick_t ticks)
{
    tick_t unit = ticks > 10 * TICKS_PER_MS ? TICKS_PER_MS : TICKS_PER_US;

    return time_text(div_round_up(ticks, unit) * unit);
}

void doctor_sleep(tick_t ticks)
{
    nanosleep(&(struct timespec){(time_t)(ticks / TICKS_PER_S),
                                 (long)(ticks % TICKS_PER_S / TICKS_PER_NS)},
              NULL);
}
