/*
 * Writes a reply as lines. When a line is long enough, the objects and the array that are open are
 * closed, and opened again on the next. So each line is a piece of the reply with the same shape,
 * and a client joins them by merging objects and concatenating arrays.
 */
#include "lib/api/ipc.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIECE_BYTES (64 * 1024)
#define MAX_DEPTH 8 /* what lies deeper is written whole, as an array's elements are */

struct writer {
    ipc_line_sink *sink;
    void *context;
    int failure; /* once set, nothing more is written */
    unsigned depth;
    struct {
        const char *key;
        bool is_array;
    } open[MAX_DEPTH];
    size_t length;
    char *line;
};

/* A copy of `value` whose keys and strings are all UTF-8. */
static json_t *copy_as_utf8(json_t *value) /* NOLINT(misc-no-recursion): as deep as the reply */
{
    json_t *copy, *member;
    const char *key;
    size_t index;

    if (json_is_string(value))
        return ipc_text(json_string_value(value));
    if (json_is_array(value)) {
        copy = json_array();
        json_array_foreach (value, index, member)
            json_array_append_new(copy, copy_as_utf8(member));
        return copy;
    }
    if (!json_is_object(value))
        return json_incref(value);

    copy = json_object();
    json_object_foreach (value, key, member) {
        json_t *name = ipc_text(key);

        json_object_set_new(copy, json_string_value(name), copy_as_utf8(member));
        json_decref(name);
    }
    return copy;
}

static int put_bytes(const char *bytes, size_t length, void *context)
{
    struct writer *writer = context;

    if (!writer->failure && length > IPC_MAX_LINE_BYTES - writer->length)
        writer->failure = -EMSGSIZE;
    if (writer->failure)
        return -1;
    memcpy(writer->line + writer->length, bytes, length);
    writer->length += length;
    return 0;
}

static void put(struct writer *writer, const char *text)
{
    put_bytes(text, strlen(text), writer);
}

static void put_whole(struct writer *writer, json_t *value)
{
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY, start = writer->length;

    if (!json_dump_callback(value, put_bytes, writer, flags) || writer->failure)
        return;

    json_t *copy = copy_as_utf8(value);
    writer->length = start;
    if (json_dump_callback(copy, put_bytes, writer, flags) && !writer->failure)
        writer->failure = -ENOMEM;
    json_decref(copy);
}

/* Starts a member of an object, or with no key an element of an array. */
static void put_start(struct writer *writer, const char *key)
{
    if (!writer->failure && !strchr("{[", writer->line[writer->length - 1]))
        put(writer, ",");
    if (key) {
        json_t *name = ipc_text(key);

        put_whole(writer, name);
        put(writer, ":");
        json_decref(name);
    }
}

static void start_line(struct writer *writer)
{
    writer->length = (size_t)sprintf(writer->line, "{\"version\":%d", IPC_VERSION);
    for (unsigned i = 0; i < writer->depth; i++) {
        put_start(writer, writer->open[i].key);
        put(writer, writer->open[i].is_array ? "[" : "{");
    }
}

static void end_line(struct writer *writer, const char *status)
{
    for (unsigned i = writer->depth; i--;)
        put(writer, writer->open[i].is_array ? "]" : "}");
    put(writer, ",\"status\":\"");
    put(writer, status);
    put(writer, "\"}\n");
    if (!writer->failure)
        writer->failure = writer->sink(writer->context, writer->line, writer->length);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep */
static void put_value(struct writer *writer, const char *key, json_t *value)
{
    bool is_array = json_is_array(value);
    const char *name;
    json_t *member;
    size_t index;

    if (writer->failure)
        return;
    if (writer->length >= PIECE_BYTES) {
        end_line(writer, "more");
        start_line(writer);
    }
    put_start(writer, key);
    if (!key || writer->depth == MAX_DEPTH || !(is_array || json_is_object(value))) {
        put_whole(writer, value);
        return;
    }

    writer->open[writer->depth].key = key;
    writer->open[writer->depth++].is_array = is_array;
    put(writer, is_array ? "[" : "{");
    /* Only the loop that matches the value's type runs. */
    json_array_foreach (value, index, member)
        put_value(writer, NULL, member);
    json_object_foreach (value, name, member)
        put_value(writer, name, member);
    put(writer, is_array ? "]" : "}");
    writer->depth--;
}

/* Takes over `body`. */
static int write_reply(const char *status, const char *key, json_t *body, json_t *warnings,
                       ipc_line_sink *sink, void *context)
{
    struct writer writer = {.sink = sink, .context = context, .line = malloc(IPC_MAX_LINE_BYTES)};

    if (writer.line && body) {
        start_line(&writer);
        put_value(&writer, key, body);
        if (json_array_size(warnings))
            put_value(&writer, "warnings", warnings);
        end_line(&writer, status);
    } else {
        writer.failure = -ENOMEM;
    }
    free(writer.line);
    json_decref(body);
    return writer.failure;
}

int ipc_write_result(json_t *result, json_t *warnings, ipc_line_sink *sink, void *context)
{
    return write_reply("ok", "result", result ? json_incref(result) : json_object(), warnings, sink,
                       context);
}

int ipc_write_part(json_t *result, json_t *warnings, ipc_line_sink *sink, void *context)
{
    return write_reply("more", "result", json_incref(result), warnings, sink, context);
}

int ipc_write_failure(int code, const struct error *error, json_t *warnings, ipc_line_sink *sink,
                      void *context)
{
    return write_reply(code == -EINVAL ? "invalid" : "failed", "error",
                       ipc_text(*error->text ? error->text : strerror(-code)), warnings, sink,
                       context);
}
