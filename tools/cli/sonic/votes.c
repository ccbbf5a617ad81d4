#include "tools/cli/sonic/votes.h"

static json_int_t ports_of(const json_t *candidate)
{
    return json_integer_value(json_array_get(candidate, 1));
}

void votes_add(struct votes *votes, json_t *choice, size_t ports)
{
    json_t *candidate;
    size_t index;

    if (!votes->candidates)
        votes->candidates = json_array();
    json_array_foreach (votes->candidates, index, candidate)
        if (json_equal(json_array_get(candidate, 0), choice))
            break;
    candidate = json_array_get(votes->candidates, index);
    if (candidate)
        json_integer_set(json_array_get(candidate, 1), ports_of(candidate) + (json_int_t)ports);
    else if (json_object_size(choice))
        json_array_append_new(votes->candidates, json_pack("[OI]", choice, (json_int_t)ports));
    json_decref(choice);
}

void votes_decide(struct votes *votes, const char *subject, json_t *settings,
                  const struct notifier *notes)
{
    json_t *best = NULL, *candidate;
    json_int_t total = 0;
    size_t index;

    json_array_foreach (votes->candidates, index, candidate) {
        total += ports_of(candidate);
        if (!best || ports_of(candidate) > ports_of(best))
            best = candidate;
    }
    if (best)
        json_object_update_recursive(settings, json_array_get(best, 0));
    if (json_array_size(votes->candidates) > 1)
        notify(notes,
               "ports differ in %s; took the commonest, which %" JSON_INTEGER_FORMAT
               " of %" JSON_INTEGER_FORMAT " have",
               subject, ports_of(best), total);
    json_decref(votes->candidates);
    votes->candidates = NULL;
}
