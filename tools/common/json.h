/* Helpers for reading and building JSON objects. A null object reads as empty. */
#pragma once

#include <jansson.h>

/* NAN if the key holds no number, and "" if it holds no text. */
double summary_number(const json_t *object, const char *key);
const char *summary_text(const json_t *object, const char *key);

/* Null for NAN; whole if the key ends in a unit, and otherwise to four decimals. */
json_t *json_measure(const char *key, double value);

/* The members named in `keys`, which ends with null, as a new object. */
json_t *json_pick(const json_t *object, const char *const *keys);
