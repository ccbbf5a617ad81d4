/*
 * Writes best.ini in the most general form that works: [priority N], which roceswd reads too, else
 * sections for roles, else for single ports. A scenario's specific sections can override a general
 * one, so each form is loaded and compared with the setting that the trials had.
 */
#include "tools/lab/tune/fragment.h"

#include <errno.h>
#include <stdlib.h>

#include "dataplane/stats/switch_info.h"
#include "lib/text.h"
#include "tools/lab/engine/network.h"

enum fragment_form {
    FORM_PRIORITY,
    FORM_ROLES,
    FORM_PORTS,
    FORMS,
};

static struct watermarks in_force(const struct lab_trial_switch *each, unsigned port,
                                  unsigned priority)
{
    return sampler_describe_port(each->target.sampler.source.sw, port, priority).start;
}

static struct ini_name section_for(const struct lab_trial_switch *each, unsigned port,
                                   unsigned priority, enum fragment_form form)
{
    const struct fabric *fabric = each->lab_trial->network->fabric;
    const struct fabric_node *node = &fabric->nodes[each->node];
    uint32_t end = node->ends[port];
    struct ini_name section = {""};

    if (form == FORM_ROLES)
        APPEND(&section, "%s port %s ", role_names[node->role],
               role_names[fabric_node_at(fabric, end ^ 1)->role]);
    else if (form == FORM_PORTS)
        APPEND(&section, "%s port %s ", node->name.text, fabric_port_name(fabric, end).text);
    APPEND(&section, "priority %u", priority);
    return section;
}

/* Adds a section for each queue of `loaded` that differs from `wanted`, and counts those. */
static int add_differing_sections(const struct lab_trial_switch *wanted,
                                  const struct lab_trial_switch *loaded, enum fragment_form form,
                                  json_t *sections)
{
    int differing = 0;

    for (unsigned port = 0; port < sw_port_count(wanted->target.sampler.source.sw); port++) {
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            struct watermarks want = in_force(wanted, port, priority);
            struct watermarks have = in_force(loaded, port, priority);

            if (watermarks_equal(&want, &have))
                continue;
            differing++;

            struct ini_name section = section_for(wanted, port, priority, form);
            if (form < FORMS && !json_object_get(sections, section.text))
                json_object_set_new(sections, section.text,
                                    json_sprintf("%s%s", watermarks_lines(&want).text,
                                                 want.ecn > have.ecn ? "ecn = yes\n" : ""));
        }
    }
    return differing;
}

static json_t *join_sections(json_t *sections)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    const char *name;
    json_t *lines;

    if (!out)
        return NULL;
    json_object_foreach (sections, name, lines)
        fprintf(out, "\n[%s]\n%s", name, json_string_value(lines));
    fclose(out);

    json_t *joined = json_string(text);
    free(text);
    return joined;
}

/* Loads what there is so far, and adds the next form. Returns how many ports differed, or -errno.
 */
static int refine(const struct trial_request *scenario, const struct lab_trial *wanted,
                  enum fragment_form form, json_t *sections, struct error *error)
{
    struct trial_request request = *scenario;
    json_t *text = join_sections(sections);
    struct lab_trial loaded;

    if (!text)
        return error_no_memory(error);
    request.fragment = json_object_size(sections) ? json_string_value(text) : NULL;

    int result = lab_trial_open(&loaded, &request, error);
    for (uint32_t i = 0; i < wanted->count && result >= 0; i++)
        result += add_differing_sections(&wanted->switches[i], &loaded.switches[i], form, sections);
    lab_trial_close(&loaded);
    json_decref(text);
    return result;
}

static struct ini_name file_of_scenario(unsigned n)
{
    struct ini_name name = {"best"};

    if (n)
        APPEND(&name, "-scenario%u", n + 1);
    APPEND(&name, ".ini");
    return name;
}

const char *fragment_of_scenario(const json_t *fragments, unsigned n)
{
    const json_t *own = json_object_get(fragments, file_of_scenario(n).text);

    return json_string_value(own ? own : json_object_get(fragments, file_of_scenario(0).text));
}

static int add_scenario_fragment(const struct trial_request *request,
                                 const struct lab_trial *wanted, unsigned n, json_t *fragments,
                                 struct error *error)
{
    json_t *sections = json_object();
    int differing = sections ? 1 : error_no_memory(error);

    for (enum fragment_form form = 0; form <= FORMS && differing > 0; form++)
        differing = refine(request, wanted, form, sections, error);
    /* A general ecn_max below one of the scenario's specific ecn_min values fails to load. */
    if (differing == -EINVAL) {
        json_object_clear(sections);
        differing = 1;
        for (enum fragment_form form = FORM_PORTS; form <= FORMS && differing > 0; form++)
            differing = refine(request, wanted, form, sections, error);
    }
    if (differing > 0)
        differing =
            error_set(error, EIO, "the result cannot be written as sections of this scenario");
    if (!differing &&
        json_object_set_new(fragments, file_of_scenario(n).text, join_sections(sections)))
        differing = error_no_memory(error);
    if (!differing && n &&
        !strcmp(fragment_of_scenario(fragments, n), fragment_of_scenario(fragments, 0)))
        json_object_del(fragments, file_of_scenario(n).text);
    json_decref(sections);
    return differing;
}

static int add_switch_fragment(struct lab_trial_switch *each, json_t *fragments,
                               struct error *error)
{
    struct ini_name name = {""};
    int result = tune_target_keep(&each->target, error);
    char *text = tune_target_fragment(&each->target);

    APPEND(&name, "best-%s.ini", each->lab_trial->network->fabric->nodes[each->node].name.text);
    if (!result && json_object_set_new(fragments, name.text, json_string(text)))
        result = error_no_memory(error);
    free(text);
    return result;
}

int fragments_make(const struct trial_request *requests, unsigned count,
                   const struct tune_sample *names, const struct tune_setting *setting,
                   json_t **fragments, struct error *error)
{
    int result = 0;

    *fragments = json_object();
    for (unsigned n = 0; n < count && !result; n++) {
        struct lab_trial wanted;

        result = lab_trial_open(&wanted, &requests[n], error);
        if (!result)
            result = lab_trial_apply(&wanted, names, setting, error);
        if (!result)
            result = add_scenario_fragment(&requests[n], &wanted, n, *fragments, error);
        for (uint32_t i = 0; count == 1 && wanted.count > 1 && i < wanted.count && !result; i++)
            result = add_switch_fragment(&wanted.switches[i], *fragments, error);
        lab_trial_close(&wanted);
    }
    return result;
}
