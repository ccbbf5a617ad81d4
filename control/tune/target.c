#include "control/tune/target.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "lib/config/schema.h"

#define LOSS_POLL_INTERVAL (2 * TICKS_PER_MS)

static struct sw *sw_of(const struct tune_target *target)
{
    return target->sampler.source.sw;
}

static struct ini_name section_of(const struct config *config, const struct sampled_queue *sampled)
{
    return section_text(SECTION_PORT_PRIORITY, config->ports[sampled->port].name,
                        sampled->priority);
}

static void save_watermarks(const struct tune_sampler *sampler, struct config_edits *edits)
{
    const struct config *config = sw_config(sampler->source.sw);

    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        config_edits_save(edits, config, section_text(SECTION_PRIORITY, NULL, priority).text);
    for (unsigned i = 0; i < sampler->count; i++)
        config_edits_save(edits, config, section_of(config, &sampler->sampled[i]).text);
}

static void warn_of_no_marking(const struct tune_sampler *sampler, const struct notifier *warnings)
{
    const struct config *config = sw_config(sampler->source.sw);

    for (unsigned i = 0; i < sampler->count; i++) {
        const struct sampled_queue *sampled = &sampler->sampled[i];

        if (!config->ports[sampled->port].priorities[sampled->priority].ecn.enabled) {
            notify(warnings, "[%s] has ecn = no, so only its PFC watermarks have any effect",
                   section_of(config, sampled).text);
            return;
        }
    }
}

int tune_target_begin(struct tune_target *target, const struct sampler_source *source, tick_t now,
                      const struct notifier *warnings, struct error *error)
{
    assert(target->state != LEASE_HELD);

    struct tune_target made = {0};
    int result = sampler_init(&made.sampler, source, now, error);

    if (!result) {
        save_watermarks(&made.sampler, &made.original);
        result = made.original.failed ? error_no_memory(error) : 0;
    }
    if (result) {
        tune_target_release(&made);
        return result;
    }
    tune_target_release(target);
    *target = made;
    warn_of_no_marking(&target->sampler, warnings);
    return 0;
}

void tune_target_release(struct tune_target *target)
{
    sampler_release(&target->sampler);
    config_edits_release(&target->original);
    config_edits_release(&target->tried);
    config_edits_release(&target->good);
    config_edits_release(&target->override.undo);
    *target = (struct tune_target){0};
}

static bool overrides_watermarks(const struct config *config, const char *section)
{
    for (const struct setting *setting = watermark_table; setting->key; setting++)
        if (config_written(config, section, setting->key))
            return true;
    return false;
}

/*
 * Where all ports get the same, that goes in [priority N], so that a later `set priority N` is not
 * hidden behind overrides. `wanted` has an entry for each of the target's groups, or null.
 */
static void edit_priority(const struct tune_target *target, const struct config *start,
                          unsigned priority, const struct watermarks *const *wanted,
                          struct config_edits *edits)
{
    const struct tune_sampler *sampler = &target->sampler;
    struct watermarks marks[MAX_PORTS];
    const struct sampled_queue *ports[MAX_PORTS];
    unsigned count = 0;
    bool alike = true;

    for (unsigned i = 0; i < sampler->count; i++) {
        const struct sampled_queue *sampled = &sampler->sampled[i];

        if (sampled->priority != priority || !wanted[sampled->group])
            continue;
        ports[count] = sampled;
        marks[count] =
            override_safe_watermarks(sw_of(target), sampled->port, wanted[sampled->group]);
        alike = alike && watermarks_equal(&marks[count], &marks[0]);
        count++;
    }
    alike = alike && count && count == config_count_ports(start);
    if (alike)
        config_edits_set(edits, section_text(SECTION_PRIORITY, NULL, priority).text, &marks[0]);
    for (unsigned i = 0; i < count; i++) {
        struct ini_name section = section_of(start, ports[i]);

        if (!alike || overrides_watermarks(start, section.text))
            config_edits_set(edits, section.text, &marks[i]);
    }
}

static int make_trial(const struct tune_target *target, const struct tune_sample *names,
                      const struct tune_setting *setting, struct config_edits *edits,
                      struct config **config, struct error *error)
{
    const struct watermarks *wanted[TUNE_MAX_GROUPS] = {0};
    struct config *start = NULL;
    int result = config_edits_build(&target->original, sw_config(sw_of(target)), &start, error);

    if (result)
        return result;
    FOR_EACH_BIT (i, setting->changed) {
        assert(i < names->count);

        int own = sample_find(target->sampler.groups, names->groups[i].name.text);

        if (own >= 0)
            wanted[own] = &setting->groups[i];
    }
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        edit_priority(target, start, priority, wanted, edits);
    result = config_edits_build(edits, start, config, error);
    config_free(start);
    return result;
}

int tune_target_try(struct tune_target *target, const struct tune_sample *names,
                    const struct tune_setting *setting, tick_t until, struct error *error)
{
    struct config_edits edits = {0}, undo = {0};
    struct config *config = NULL;
    int result = make_trial(target, names, setting, &edits, &config, error);

    if (!result && !target->override.undo.count)
        save_watermarks(&target->sampler, &undo);
    if (!result)
        result = undo.failed ? error_no_memory(error) : sw_apply(sw_of(target), config, error);
    if (result) {
        config_free(config);
        config_edits_release(&edits);
        config_edits_release(&undo);
        return result;
    }
    if (undo.count)
        target->override.undo = undo;
    config_edits_release(&target->tried);
    target->tried = edits;
    target->override.until = until;
    target->state = LEASE_HELD;
    target->is_baseline = !setting->changed;
    target->watched_at = 0;
    target->loss_count = sampler_loss_count(&target->sampler);
    return 0;
}

int tune_target_keep(struct tune_target *target, struct error *error)
{
    if (target->state != LEASE_HELD)
        return error_set(error, ESTALE, "there is no trial to keep");
    config_edits_release(&target->override.undo);
    config_edits_release(&target->good);
    target->good = target->tried;
    target->tried = (struct config_edits){0};
    target->state = LEASE_NONE;
    return 0;
}

int tune_target_revert(struct tune_target *target, struct error *error)
{
    target->state = LEASE_NONE;
    return override_revoke(&target->override, sw_of(target), error);
}

int tune_target_restore(struct tune_target *target, struct error *error)
{
    int result = config_edits_apply(&target->original, sw_of(target), error);

    if (!result) {
        config_edits_release(&target->override.undo);
        config_edits_release(&target->good);
        target->state = LEASE_NONE;
    }
    return result;
}

static void watch_qps(struct tune_target *target, tick_t now)
{
    if (!target->sampler.watch ||
        (target->watched_at && now < target->watched_at + LOSS_POLL_INTERVAL / 2))
        return;
    if (!target->watched_at)
        qp_watch_begin_trial(target->sampler.watch, now);
    sampler_watch_qps(&target->sampler, now);
    target->watched_at = now;
}

tick_t tune_target_poll(struct tune_target *target, tick_t now)
{
    if (target->state == LEASE_HELD) {
        uint64_t loss_count = sampler_loss_count(&target->sampler);

        if (loss_count > target->loss_count && !target->is_baseline) {
            target->state = LEASE_ABORTED;
            target->override.until = now;
        } else if (now >= target->override.until) {
            target->state = LEASE_EXPIRED;
        }
        target->loss_count = loss_count;
        watch_qps(target, now);
    }

    tick_t next = override_poll(&target->override, sw_of(target), now);
    return target->state == LEASE_HELD ? min_u64(next, now + LOSS_POLL_INTERVAL) : next;
}

void tune_target_sample(struct tune_target *target, tick_t now, tick_t until,
                        struct tune_sample *sample)
{
    tune_target_poll(target, now);
    if (target->state == LEASE_HELD)
        target->override.until = until;
    sampler_take_sample(&target->sampler, now, sample);
    sample->lease = target->state;
}

/* Each edit is a section's name, and then KEY=VALUE words whose values hold no blank. */
char *tune_target_fragment(const struct tune_target *target)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    for (size_t i = 0; i < target->good.count; i++) {
        const char *edit = target->good.each[i];
        const char *at = memrchr(edit, ' ', strcspn(edit, "="));

        fprintf(out, "\n[%.*s]", (int)(at - edit), edit);
        for (; *at; at++)
            fprintf(out, *at == '=' ? " %c " : "%c", *at == ' ' ? '\n' : *at);
        fputc('\n', out);
    }
    fclose(out);
    return text;
}

static bool section_differs(const struct config *a, const struct config *b, const char *section)
{
    for (const struct setting *setting = watermark_table; setting->key; setting++) {
        const char *one = config_written(a, section, setting->key);
        const char *other = config_written(b, section, setting->key);

        if (one && other ? strcmp(one, other) != 0 : one != other)
            return true;
    }
    return false;
}

bool tune_target_conflicts_with(const struct tune_target *target, const struct config *next)
{
    const struct config *config = sw_config(sw_of(target));

    if (!config_same_ports(config, next))
        return true;
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        if (section_differs(config, next, section_text(SECTION_PRIORITY, NULL, priority).text))
            return true;
    for (unsigned port = 0; port < config->port_count; port++) {
        const struct port_config *a = &config->ports[port], *b = &next->ports[port];

        if (a->speed_bps != b->speed_bps || a->wire_speed_bps != b->wire_speed_bps ||
            a->delay != b->delay || a->mtu != b->mtu || a->emulate_delay != b->emulate_delay ||
            a->emulate_jitter != b->emulate_jitter || a->peer_response != b->peer_response)
            return true;
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            if (a->priorities[priority].lossless != b->priorities[priority].lossless ||
                section_differs(config, next,
                                section_text(SECTION_PORT_PRIORITY, a->name, priority).text))
                return true;
    }
    return false;
}
