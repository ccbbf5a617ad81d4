/*
 * Transfers written by hand, one a line as KEY=VALUE pairs (docs/forecast-wire.md). Failures are
 * -EINVAL or -ENOMEM with the cause in `error`, and leave nothing to free. Any thread may call.
 */
#pragma once

#include "lib/config/setting.h"
#include "lib/forecast/forecast.h"
#include "lib/text.h"

#define SCHEDULE_MAX_BYTES (768 << 10) /* so that one fits in a request to a switch */
#define SCHEDULE_NO_ID UINT64_MAX      /* the id of a transfer that was given none */
#define SCHEDULE_REVISION UINT32_MAX   /* overrides every earlier announcement */
#define SCHEDULE_DEFAULT_JOB "manual"

/* The keys of a transfer. */
extern const struct setting transfer_settings[];

/* One transfer, from its words. Blanks may stand anywhere but inside a key or a number. */
int forecast_parse(const char *const *words, size_t count, struct forecast *forecast,
                   struct error *error);

struct schedule {
    struct forecast *transfers; /* in the file's order; the caller frees them */
    size_t count;
};

/* From text as text_normalize leaves it. Errors start with "NAME:LINE: ". */
int schedule_parse(const char *name, const char *text, size_t length, struct schedule *schedule,
                   struct error *error);

/* Reads a file, checks it whole, and drops its comments. The caller frees `text->bytes` either way.
 */
int schedule_read(const char *path, struct text *text, struct error *error);
