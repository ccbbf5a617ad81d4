/*
 * The control socket's protocol: one JSON object a line, in each direction (docs/cli.md).
 * Nothing here keeps state between calls, so any thread may call.
 */
#pragma once

#include <jansson.h>
#include <sys/un.h>

#include "lib/error.h"

#define IPC_VERSION 1
#define IPC_MAX_LINE_BYTES (1 << 20) /* with its newline */
#define IPC_MAX_WORDS 4096

/*
 * A JSON string from any bytes: what is not UTF-8 becomes U+FFFD. json_string() refuses such text,
 * so use this for all that comes from a file, a device or a user. Null text gives JSON's null.
 */
json_t *ipc_text(const char *text);

int ipc_address(const char *path, struct sockaddr_un *address, struct error *error);

/* The server's side. */

struct ipc_request {
    json_t *message; /* owns the words */
    const char **words;
    size_t count;
};

/* Fails with -EINVAL if the line is no request, and with -EPROTONOSUPPORT for another version. */
int ipc_request_parse(const char *line, size_t length, struct ipc_request *request,
                      struct error *error);
void ipc_request_free(struct ipc_request *request);

/* Takes one line, with its newline. Returns 0 or a negative errno. */
typedef int ipc_line_sink(void *context, const char *line, size_t length);

/*
 * Each writes a reply, in as many lines as it needs. `result` and `warnings` may be null. If a
 * result cannot be written whole, a failure written next ends the reply properly.
 */
int ipc_write_result(json_t *result, json_t *warnings, ipc_line_sink *sink, void *context);
int ipc_write_failure(int code, const struct error *error, json_t *warnings, ipc_line_sink *sink,
                      void *context);

/* Writes the first rows of a result, or the next. A result or a failure must follow. */
int ipc_write_part(json_t *result, json_t *warnings, ipc_line_sink *sink, void *context);

/* The client's side. */

/*
 * Connects, sends one command and reads its whole reply; the caller frees `result`. Warnings go
 * to `warnings`. Fails with -EINVAL only if the command was wrong, with -ETIMEDOUT after
 * `timeout_ms` of silence, and with -EINTR on a signal.
 */
int ipc_call(const char *path, const char *const *words, size_t count, uint64_t timeout_ms,
             const struct notifier *warnings, json_t **result, struct error *error);
