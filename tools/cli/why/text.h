/* What `why` has found, as sentences on standard output. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether the value is true, above zero, or a list that has members. */
bool is_set(const json_t *row, const char *key);

/* Prints `text`, with each {key} replaced by the row's value. */
void say(const json_t *row, const char *text);

/* Why an egress queue is slow, and who feeds it. */
void say_cause(const json_t *queue);
void say_senders(const json_t *queue);

void say_port(const json_t *why);

/* Takes what pause_trees_find gives. */
void say_trees(const json_t *found);
