#include "lib/api/watch.h"

#include <stddef.h>

const struct setting top_settings[] = {
    {"interval", SETTING_TIME, offsetof(struct top_keys, interval), "1s", "100ms", "3600s",
     .help = "Between two samples"},
    {"count", SETTING_COUNT, offsetof(struct top_keys, count), "unlimited", "1",
     .flags = SETTING_TAKES_UNLIMITED, .help = "End after so many samples"},
    {"port", SETTING_TEXT, offsetof(struct top_keys, port),
     .help = "Only this port, and the QPs that come in or leave by it"},
    {"qps", SETTING_COUNT, offsetof(struct top_keys, qps), "auto", "0", "100",
     .flags = SETTING_TAKES_AUTO, .help = "The most QPs to list; auto fills a screen, or is 10"},
    {0},
};

const struct setting metrics_settings[] = {
    {"file", SETTING_TEXT, offsetof(struct metrics_keys, file),
     .help = "Replace this file atomically, in place of printing"},
    {0},
};
