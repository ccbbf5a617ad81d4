/* Escapes users' text for JSON, HTML, CSV and sh. Null reads as empty, and non-UTF-8 as Latin-1. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Null if memory ran out. */
json_t *json_text(const char *text);

/* For the content of an HTML or SVG element, or a quoted attribute. */
void html_text(FILE *out, const char *text);

/* One field. Text that a spreadsheet would run as a formula gets a ' before it. */
void csv_text(FILE *out, const char *text);

/* Removes the ' that csv_text added. */
const char *csv_unguarded(const char *text);

/* "rocesw-lab run" and a list of words, quoted for a shell. To free; null if memory ran out. */
char *command_text(const json_t *arguments);
