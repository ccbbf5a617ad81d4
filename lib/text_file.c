/* Reads a whole file or pipe, and stops as soon as it is plain that it will be refused. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/text.h"

#define FIRST_ROOM_BYTES 4096
#define MAX_READ_BYTES (256 << 10)
#define GZIP_MARK "\x1f\x8b"

struct text_reader {
    const char *path;
    struct text_limits limits;
    struct text *text;
    size_t room;
    size_t checked;    /* bytes of the text */
    size_t line_start; /* of the last line in those */
};

static int refuse_size(const struct text_reader *reader, struct error *error)
{
    size_t most = reader->limits.file_bytes;

    return error_set(error, EFBIG, "%s: the file is larger than %zu MiB", reader->path, most >> 20);
}

static int refuse_errno(const struct text_reader *reader, struct error *error)
{
    int code = errno;

    return error_set(error, code, "%s: %s", reader->path, strerror(code));
}

/* Puts the place of byte `at` before the message. Lines may end in any way. */
static int locate(const struct text_reader *reader, size_t at, struct error *error)
{
    size_t feeds = 0, returns = 0;

    for (size_t i = 0; i < at; i++) {
        feeds += reader->text->bytes[i] == '\n';
        returns += reader->text->bytes[i] == '\r';
    }
    error_prefix(error, "%s:%zu", reader->path, 1 + (size_t)max_u64(feeds, returns));
    return -EINVAL;
}

static int check_no_nul(const struct text_reader *reader, size_t from, struct error *error)
{
    const struct text *text = reader->text;
    const char *nul = memchr(text->bytes + from, '\0', text->length - from);

    if (nul && text_check_printable(nul, 1, error))
        return locate(reader, (size_t)(nul - text->bytes), error);
    return 0;
}

/* Refuses a line that is too long in any encoding. The parser checks the exact length later. */
static int check_last_line(struct text_reader *reader, struct error *error)
{
    const struct text *text = reader->text;
    size_t start = text->length;

    while (start > reader->checked && text->bytes[start - 1] != '\n' &&
           text->bytes[start - 1] != '\r')
        start--;
    if (start > reader->checked)
        reader->line_start = start;
    if ((text->length - reader->line_start) / 4 <= reader->limits.line_bytes)
        return 0;
    text_refuse_line(reader->limits.line_bytes, error);
    return locate(reader, reader->line_start, error);
}

static int check_new_bytes(struct text_reader *reader, struct error *error)
{
    const struct text *text = reader->text;

    if (text->length > reader->limits.file_bytes)
        return refuse_size(reader, error);
    if (strncmp(text->bytes, GZIP_MARK, strlen(GZIP_MARK)) == 0)
        return error_set(error, EINVAL, "%s: the file is compressed: unpack it with gunzip",
                         reader->path);
    if ((!text_utf16_kind(text) && check_no_nul(reader, reader->checked, error)) ||
        check_last_line(reader, error))
        return -EINVAL;
    reader->checked = text->length;
    return 0;
}

static bool make_room(struct text_reader *reader)
{
    struct text *text = reader->text;

    if (text->length < reader->room)
        return true;

    size_t room = max_u64(FIRST_ROOM_BYTES, 2 * reader->room);
    char *bytes = realloc(text->bytes, room + 1);
    if (!bytes)
        return false;
    bytes[text->length] = '\0';
    text->bytes = bytes;
    reader->room = room;
    return true;
}

static int read_all(struct text_reader *reader, int fd, struct error *error)
{
    struct text *text = reader->text;
    ssize_t got = 1;
    int result = 0;

    while (got && !result) {
        if (!make_room(reader))
            return error_no_memory(error);
        got = read(fd, text->bytes + text->length,
                   min_u64(reader->room - text->length, MAX_READ_BYTES));
        if (got < 0)
            return refuse_errno(reader, error);
        text->length += (size_t)got;
        text->bytes[text->length] = '\0';
        if (!got || text->length >= TEXT_ENCODING_BYTES)
            result = check_new_bytes(reader, error);
    }
    return result;
}

/*
 * `fd` does not block, since opening a pipe would wait for a writer for ever. A pipe that has none
 * reads as empty; so does one whose program has failed, or that an earlier run of a sweep has read.
 */
static int read_open(struct text_reader *reader, int fd, struct error *error)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    struct stat file;

    if (fstat(fd, &file) || fcntl(fd, F_SETFL, 0) ||
        (S_ISFIFO(file.st_mode) && poll(&readable, 1, TEXT_PIPE_WAIT_S * 1000) < 0))
        return refuse_errno(reader, error);
    if (S_ISREG(file.st_mode) && (uint64_t)file.st_size > reader->limits.file_bytes)
        return refuse_size(reader, error);

    int result = read_all(reader, fd, error);
    if (!result && S_ISFIFO(file.st_mode) && !reader->text->length)
        return error_set(error, EINVAL,
                         "%s: the pipe is empty: nothing writes to it, or it has been read once",
                         reader->path);
    return result;
}

static int load(struct text_reader *reader, struct error *error)
{
    int fd = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    *reader->text = (struct text){0};
    if (fd < 0 && errno == EWOULDBLOCK) /* a file server holds a lease, and will give it up */
        fd = open(reader->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return refuse_errno(reader, error);

    int result = read_open(reader, fd, error);
    close(fd);
    return result;
}

int text_load(const char *path, size_t max_bytes, struct text *text, struct error *error)
{
    return load(&(struct text_reader){path, {max_bytes, max_bytes}, .text = text}, error);
}

int text_read(const char *path, struct text_limits limits, struct text *text, struct error *error)
{
    struct text_reader reader = {path, limits, .text = text};
    int result = load(&reader, error);

    if (result)
        return result;

    bool was_utf16 = text_utf16_kind(text);
    result = text_normalize(text, error);
    if (result)
        error_prefix(error, "%s", path);
    return !result && was_utf16 ? check_no_nul(&reader, 0, error) : result;
}
