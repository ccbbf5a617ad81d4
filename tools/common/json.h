/* Helpers for reading and building JSON objects. A null object reads as empty. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The key's value; NAN, 0, false or "" if it is missing or of another type. */
double json_get_number(const json_t *object, const char *key);
uint64_t json_get_count(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
const char *json_get_text(const json_t *object, const char *key);

/* Null for NAN; whole if the key ends in a unit, and otherwise to four decimals. */
json_t *json_measure(const char *key, double value);

/* The members named in `keys`, which ends with null, as a new object. */
json_t *json_pick(const json_t *object, const char *const *keys);
