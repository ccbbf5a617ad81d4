#include "tools/lab/report/links.h"

static double measure_of(const struct link_result *link, enum link_measure measure)
{
    if (measure == BY_QUEUE)
        return link->mean_queue_bytes >= 1 ? link->mean_queue_bytes : 0;
    return measure == BY_PAUSE ? (double)link->paused : link->use;
}

struct busy_links links_busiest(const struct results *results, enum link_measure measure)
{
    struct busy_links busy = {0};

    for (size_t i = 0; i < results->link_count; i++) {
        double value = measure_of(&results->links[i], measure);
        size_t place = busy.count;

        if (!(value > 0))
            continue;
        for (; place && measure_of(busy.links[place - 1], measure) < value; place--) {
            if (place < BUSY_LINKS)
                busy.links[place] = busy.links[place - 1];
        }
        if (place < BUSY_LINKS)
            busy.links[place] = &results->links[i];
        busy.count += busy.count < BUSY_LINKS;
    }
    return busy;
}

static bool is_among(const struct link_result *link, const struct link_result **links, size_t count)
{
    while (count && links[count - 1] != link)
        count--;
    return count;
}

size_t links_select_busiest(const struct results *results, const struct link_result **chosen,
                            size_t limit)
{
    struct busy_links lists[LINK_MEASURES];
    size_t count = 0;

    for (enum link_measure measure = 0; measure < LINK_MEASURES; measure++)
        lists[measure] = links_busiest(results, measure);
    for (size_t place = 0; place < BUSY_LINKS; place++) {
        for (const struct busy_links *list = lists; list < lists + LINK_MEASURES; list++) {
            if (count < limit && place < list->count &&
                !is_among(list->links[place], chosen, count))
                chosen[count++] = list->links[place];
        }
    }
    return count;
}
