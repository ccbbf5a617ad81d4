/* Users' text in other formats. Null reads as empty, and what is not UTF-8 as Latin-1. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Null if memory ran out. */
json_t *json_text(const char *text);

/* For the content of an HTML or SVG element, or a quoted attribute. */
void html_text(FILE *out, const char *text);

/* One field. Text that a spreadsheet would run as a formula gets a ' before it. */
void csv_text(FILE *out, const char *text);

/* Takes that ' off again. */
const char *csv_unguarded(const char *text);

/* "rocesw-lab run" and a list of words, quoted for a shell. To free; null if memory ran out. */
char *command_text(const json_t *arguments);
