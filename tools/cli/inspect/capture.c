/* `capture`: writes the frames that the switch copies as pcapng. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/cli/inspect/collector.h"
#include "tools/cli/signals.h"

#define SIGNAL_CHECK_MS 100

struct capture_client {
    struct capture_keys keys;
    struct collector collector;
    bool is_ordinary_file, has_failed;
    uint64_t packets, missed;
};

static bool has_file(const struct capture_client *capture)
{
    return capture->keys.file && strcmp(capture->keys.file, "-") != 0;
}

static int cannot_write(struct capture_client *capture, struct error *error)
{
    capture->has_failed = true;
    return error_set(error, errno == EPIPE ? EPIPE : EIO, "cannot write %.700s: %s",
                     has_file(capture) ? capture->keys.file : "the output", strerror(errno));
}

/* Called once the switch has accepted the command, so that a typo does not truncate an old file. */
static int open_output(void *context, struct error *error)
{
    struct capture_client *capture = context;
    int *output = &capture->collector.output;
    struct stat status;

    if (*output < 0)
        *output = has_file(capture)
                      ? open(capture->keys.file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)
                      : STDOUT_FILENO;
    if (*output < 0 || fstat(*output, &status))
        return cannot_write(capture, error);
    capture->is_ordinary_file = S_ISREG(status.st_mode);
    return 0;
}

/* Opens a named pipe before the capture starts, which would time out while open() blocks. */
static int await_reader(struct capture_client *capture, struct error *error)
{
    struct stat status;

    if (!has_file(capture) || stat(capture->keys.file, &status) || !S_ISFIFO(status.st_mode))
        return 0;
    if (isatty(STDERR_FILENO))
        fputs("rocesw: waiting for the pipe's reader\n", stderr);
    return open_output(capture, error);
}

/*
 * Writes at most PIPE_BUF bytes at a time to a pipe, so that a stuck reader cannot block signals.
 */
static int write_all(struct capture_client *capture, const uint8_t *bytes, size_t length,
                     struct error *error)
{
    struct pollfd output = {.fd = capture->collector.output, .events = POLLOUT};

    while (length) {
        if (poll(&output, 1, SIGNAL_CHECK_MS) <= 0) {
            if (!sleep_until(0))
                return error_set(error, EINTR, "interrupted while the reader took nothing");
            continue;
        }

        ssize_t written =
            write(output.fd, bytes, capture->is_ordinary_file ? length : min_u64(length, PIPE_BUF));
        if (written < 0)
            return cannot_write(capture, error);
        bytes += written;
        length -= (size_t)written;
    }
    return 0;
}

static int take(void *context, const json_t *reply, struct error *error)
{
    static uint8_t bytes[IPC_MAX_LINE_BYTES];
    struct capture_client *capture = context;
    const json_t *piece;
    size_t index, length;

    json_array_foreach (json_object_get(reply, "pcapng"), index, piece) {
        if (sodium_base642bin(bytes, sizeof(bytes), json_string_value(piece),
                              json_string_length(piece), NULL, &length, NULL,
                              sodium_base64_VARIANT_ORIGINAL))
            return error_set(error, EPROTO, "the switch's answer is not base64");

        int result = write_all(capture, bytes, length, error);
        if (result)
            return result;
    }
    capture->packets = (uint64_t)json_integer_value(json_object_get(reply, "packets"));
    capture->missed = (uint64_t)json_integer_value(json_object_get(reply, "missed_packets"));
    return 0;
}

static int print_totals(const struct capture_client *capture, bool json, struct error *error)
{
    if (json && has_file(capture)) {
        json_t *totals = json_pack("{s{sI sI}}", "capture", "packets", (json_int_t)capture->packets,
                                   "missed_packets", (json_int_t)capture->missed);
        int result = client_print_json(totals, error);

        json_decref(totals);
        return result;
    }
    fprintf(stderr, "rocesw: captured %" PRIu64 " frame%s", capture->packets,
            capture->packets == 1 ? "" : "s");
    if (capture->missed)
        fprintf(stderr,
                "; %" PRIu64 " more found the buffer full, and were forwarded all the same: "
                "lower snap=, raise buffer= or narrow the filter",
                capture->missed);
    fputc('\n', stderr);
    return 0;
}

static int capture_run(const struct invocation *invocation, const struct command_call *call,
                       struct error *error)
{
    struct capture_client capture = {0};
    int result = command_keys(call, &capture.keys, error);

    if (result)
        return result;
    if (!has_file(&capture) && isatty(STDOUT_FILENO))
        return error_set(
            error, EINVAL,
            "pcapng is not for a terminal: give file=, or pipe it to `wireshark -ki-`");
    fflush(stdout);
    capture.collector = (struct collector){
        "capture", invocation, &capture.keys.filter, take, open_output, &capture, -1};
    result = await_reader(&capture, error);
    if (!result)
        result = collector_run(&capture.collector, error);
    if (has_file(&capture) && capture.collector.output >= 0 && close(capture.collector.output) &&
        !result)
        result = cannot_write(&capture, error);
    if (result && capture.packets && capture.is_ordinary_file && !capture.has_failed)
        APPEND(error, "; the file has the %" PRIu64 " frames so far", capture.packets);
    return result ? result : print_totals(&capture, invocation->options.json, error);
}

CLI_HANDLER_REGISTER(COMMAND_CAPTURE, capture_run);
