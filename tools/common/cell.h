/* Formats single JSON values for people. A key's suffix gives the unit: _bytes, _ns or _bps. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Writes UTF-8 text with its control characters escaped, so that none can drive the terminal. */
void print_escaped(FILE *out, const char *text, size_t length);

/* Each returns a string to free, or null if memory ran out. A null `value` reads as JSON null. */
char *cell_text(const char *key, json_t *value);
char *cell_label(const char *key); /* the key without its unit */
