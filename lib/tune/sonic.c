/* The fields are those of sonic-wred-profile.yang and sonic-buffer-profile.yang. */
#include "lib/tune/sonic.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/text.h"

#define MAX_NAME_LENGTH 32 /* of a WRED profile */
#define MIN_DYNAMIC_TH (-8)
#define MAX_DYNAMIC_TH 7

double sonic_probability(double probability)
{
    return fmax(round(100 * probability), 1) / 100;
}

double sonic_alpha(double alpha)
{
    return exp2(fmin(fmax(round(log2(alpha)), MIN_DYNAMIC_TH), MAX_DYNAMIC_TH));
}

/* CONFIG_DB holds every value as text. */
static json_t *number(uint64_t value)
{
    return json_sprintf("%" PRIu64, value);
}

/* `host/100G/3` becomes ROCESW_HOST_100G_3. A name that is too long or taken ends with `index`. */
static struct group_name profile_name(const json_t *profiles, const struct tune_group *group,
                                      unsigned index)
{
    struct group_name name = {"ROCESW_"};

    APPEND(&name, "%s", group->name.text);
    for (char *at = name.text; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
    if (strlen(name.text) > MAX_NAME_LENGTH || json_object_get(profiles, name.text)) {
        name.text[MAX_NAME_LENGTH - strlen("-63")] = '\0';
        APPEND(&name, "-%u", index);
    }
    return name;
}

static void put_for_color(json_t *profile, const char *before, const char *color, const char *after,
                          json_t *value)
{
    struct group_name key = {""};

    APPEND(&key, "%s%s%s", before, color, after);
    json_object_set_new(profile, key.text, value);
}

/* Without marking WRED is off too, since it would then drop. */
static json_t *wred_profile(const struct watermarks *marks)
{
    static const char *const colors[] = {"green", "yellow", "red"};
    json_t *profile = json_pack("{ss}", "ecn", marks->ecn ? "ecn_all" : "ecn_none");

    for (const char *const *color = colors; color < colors + ARRAY_SIZE(colors); color++) {
        put_for_color(profile, "wred_", *color, "_enable",
                      json_string(marks->ecn ? "true" : "false"));
        put_for_color(profile, "", *color, "_min_threshold", number(marks->ecn_min_bytes));
        put_for_color(profile, "", *color, "_max_threshold", number(marks->ecn_max_bytes));
        put_for_color(profile, "", *color, "_drop_probability",
                      number((uint64_t)llround(100 * sonic_probability(marks->ecn_probability))));
    }
    return profile;
}

/* SONiC's `xoff` is the size of the headroom. */
static json_t *buffer_profile(const struct tune_group *group, const struct watermarks *marks)
{
    uint64_t cell = max_u64(group->cell_bytes, 1);
    uint64_t headroom = marks->headroom_bytes == SETTING_AUTO ? group->needed_headroom_bytes
                                                              : marks->headroom_bytes;
    uint64_t offset = marks->xon_offset_bytes == SETTING_AUTO
                          ? 2 * cell * div_round_up(group->longest_frame_bytes, cell)
                          : marks->xon_offset_bytes;

    return json_pack("{ss so so so so so}", "pool", "ingress_lossless_pool", "dynamic_th",
                     json_sprintf("%ld", lround(log2(sonic_alpha(marks->alpha)))), "size",
                     number(group->xon_bytes + headroom), "xon", number(group->xon_bytes),
                     "xon_offset", number(offset), "xoff", number(headroom));
}

json_t *sonic_tables(const struct tune_sample *names, const struct tune_setting *setting)
{
    json_t *wred = json_object(), *buffer = json_object();

    FOR_EACH_BIT (i, setting->changed) {
        struct group_name name = profile_name(wred, &names->groups[i], i);

        json_object_set_new(wred, name.text, wred_profile(&setting->groups[i]));
        json_object_set_new(buffer, name.text,
                            buffer_profile(&names->groups[i], &setting->groups[i]));
    }
    return json_pack("{so so}", "WRED_PROFILE", wred, "BUFFER_PROFILE", buffer);
}
