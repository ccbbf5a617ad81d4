#include "lib/api/ipc.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Makes the request's line, without its newline. */
static int encode_request(const char *const *words, size_t count, char **line, struct error *error)
{
    json_t *array = json_array();

    for (size_t i = 0; array && i < count; i++) {
        if (json_array_append_new(array, json_string(words[i]))) {
            json_decref(array);
            return error_set(error, EINVAL, "word %zu of the command is not UTF-8 text", i + 1);
        }
    }

    json_t *request = json_pack("{s:i, s:o}", "version", IPC_VERSION, "words", array);
    *line = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!*line)
        return error_no_memory(error);
    if (strlen(*line) >= IPC_MAX_LINE_BYTES)
        return error_set(error, EINVAL, "a request has at most %d bytes", IPC_MAX_LINE_BYTES);
    return 0;
}

/* Explains errno. */
static int socket_failure(struct error *error)
{
    int code = errno;

    switch (code) {
    case EAGAIN:
        return error_set(error, ETIMEDOUT, "timed out waiting for the switch");
    case ENOENT:
    case ECONNREFUSED:
        return error_set(error, code, "no switch is running here (%s)", strerror(code));
    case EACCES:
        return error_set(error, code, "permission denied: the socket is for its owner and group");
    case EINTR:
        return error_set(error, code, "interrupted");
    default:
        return error_set(error, code == EINVAL ? EIO : code, "%s", strerror(code));
    }
}

static int send_text(int descriptor, const char *text)
{
    for (size_t left = strlen(text); left;) {
        ssize_t sent = send(descriptor, text, left, MSG_NOSIGNAL);

        if (sent < 0)
            return -1;
        text += sent;
        left -= (size_t)sent;
    }
    return 0;
}

/* Returns the stream that the reply will come on, or null with errno set. */
static FILE *send_request(const struct sockaddr_un *address, const char *line, uint64_t timeout_ms)
{
    struct timeval timeout = {(time_t)(timeout_ms / 1000), (suseconds_t)(timeout_ms % 1000 * 1000)};
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    FILE *stream = NULL;

    if (descriptor < 0)
        return NULL;
    /* The timeout for sending bounds connect() too. */
    if (!setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) &&
        !setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) &&
        !connect(descriptor, (const struct sockaddr *)address, sizeof(*address)) &&
        !send_text(descriptor, line) && !send_text(descriptor, "\n"))
        stream = fdopen(descriptor, "r");
    if (!stream) {
        int cause = errno;

        close(descriptor);
        errno = cause;
    }
    return stream;
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson's parser bounds the depth */
static int merge(json_t *whole, json_t *piece)
{
    const char *key;
    json_t *value;

    json_object_foreach (piece, key, value) {
        json_t *known = json_object_get(whole, key);
        int failed;

        if (json_is_object(known) && json_is_object(value))
            failed = merge(known, value);
        else if (json_is_array(known) && json_is_array(value))
            failed = json_array_extend(known, value);
        else
            failed = json_object_set(whole, key, value);
        if (failed)
            return -1;
    }
    return 0;
}

/* Reads one line into `reply`. `line` has room for the longest. */
static int read_piece(FILE *stream, char *line, json_t *reply, struct error *error)
{
    bool got = fgets(line, IPC_MAX_LINE_BYTES + 1, stream);

    if (ferror(stream))
        return socket_failure(error);
    if (!got || feof(stream))
        return error_set(error, ECONNRESET, "the switch closed the connection before it finished");

    json_t *piece = strchr(line, '\n') ? json_loads(line, JSON_ALLOW_NUL, NULL) : NULL;
    json_t *version = json_object_get(piece, "version");
    int result = 0;

    if (json_is_integer(version) && json_integer_value(version) != IPC_VERSION)
        result = error_set(error, EPROTONOSUPPORT,
                           "the switch speaks version %lld of the protocol, and this program %d",
                           json_integer_value(version), IPC_VERSION);
    else if (!json_is_integer(version) || !json_is_string(json_object_get(piece, "status")))
        result = error_set(error, EPROTO, "the reply is not that of a rocesw switch");
    else if (merge(reply, piece))
        result = error_no_memory(error);
    json_decref(piece);
    return result;
}

static bool has_status(json_t *reply, const char *status)
{
    const char *text = json_string_value(json_object_get(reply, "status"));

    return text && !strcmp(text, status);
}

static int exchange(const struct sockaddr_un *address, const char *request, uint64_t timeout_ms,
                    json_t *reply, struct error *error)
{
    FILE *stream = send_request(address, request, timeout_ms);
    if (!stream)
        return socket_failure(error);

    char *line = malloc(IPC_MAX_LINE_BYTES + 1);
    int result;

    do
        result = line && reply ? read_piece(stream, line, reply, error) : error_no_memory(error);
    while (!result && has_status(reply, "more"));
    free(line);
    fclose(stream);
    return result;
}

static int unpack(json_t *reply, const struct notifier *warnings, json_t **result,
                  struct error *error)
{
    const char *cause = json_string_value(json_object_get(reply, "error"));
    json_t *body = json_object_get(reply, "result"), *warning;
    size_t index;

    json_array_foreach (json_object_get(reply, "warnings"), index, warning) {
        if (json_is_string(warning))
            notify(warnings, "%s", json_string_value(warning));
    }
    if (!has_status(reply, "ok") || !json_is_object(body))
        return error_set(error, has_status(reply, "invalid") ? EINVAL : EREMOTEIO, "%s",
                         cause ? cause : "the switch gave neither a result nor a reason");
    *result = json_incref(body);
    return 0;
}

int ipc_call(const char *path, const char *const *words, size_t count, uint64_t timeout_ms,
             const struct notifier *warnings, json_t **result, struct error *error)
{
    struct sockaddr_un address;
    json_t *reply = json_object();
    char *request = NULL;
    int status = ipc_address(path, &address, error);

    *result = NULL;
    if (!status)
        status = encode_request(words, count, &request, error);
    if (!status && request) {
        status = exchange(&address, request, timeout_ms, reply, error);
        if (status)
            error_prefix(error, "%s", path);
        else
            status = unpack(reply, warnings, result, error);
    }
    free(request);
    json_decref(reply);
    return status;
}
