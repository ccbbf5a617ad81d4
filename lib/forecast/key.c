/* The shared key, from its file. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sodium.h>

#include "lib/forecast/datagram.h"

#define SECRET_MIN_BYTES 16
#define SECRET_MAX_BYTES 1024
#define FILE_MAX_BYTES 4096

static bool is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Past a byte order mark, every second byte is zero. */
static bool is_utf16(const uint8_t *content, size_t length)
{
    bool any[2] = {false, false};

    for (size_t i = 2; i < length; i++)
        any[i % 2] |= content[i] != 0;
    return any[0] != any[1];
}

static bool has_crlf_in_text(const uint8_t *secret, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (secret[i] > 0x7f)
            return false;
    return memmem(secret, length, "\r\n", 2) != NULL;
}

int datagram_key_derive(const uint8_t *content, size_t length, struct datagram_key *key,
                        struct error *error)
{
    const uint8_t *end = content + length;
    bool is_wide = is_utf16(content, length);

    if (length >= 3 && !memcmp(content, "\xef\xbb\xbf", 3))
        content += 3;
    while (content < end && is_space(*content))
        content++;
    while (content < end && is_space(end[-1]))
        end--;
    if (end - content < SECRET_MIN_BYTES || end - content > SECRET_MAX_BYTES)
        return error_set(error, EINVAL,
                         "a key has %d to %d bytes; `head -c 32 /dev/urandom | base64` makes one",
                         SECRET_MIN_BYTES, SECRET_MAX_BYTES);
    /* In either form the key would differ from a copy that was never saved on Windows. */
    if (is_wide || has_crlf_in_text(content, (size_t)(end - content)))
        return error_set(error, EINVAL, "the key %s: save it as UTF-8, with Unix line ends",
                         is_wide ? "is in UTF-16" : "has CRLF between its lines");
    if (sodium_init() < 0)
        return error_set(error, EIO, "libsodium did not start");
    crypto_generichash_blake2b(key->bytes, sizeof(key->bytes), content, (size_t)(end - content),
                               NULL, 0);
    return 0;
}

static int read_key(int fd, struct datagram_key *key, struct error *error)
{
    uint8_t content[FILE_MAX_BYTES];
    struct stat file;

    if (fstat(fd, &file) || !S_ISREG(file.st_mode) || file.st_size > FILE_MAX_BYTES)
        return error_set(error, EINVAL, "a key is in a plain file of at most %d bytes",
                         FILE_MAX_BYTES);

    ssize_t length = read(fd, content, sizeof(content));
    int result = length < 0 ? error_set(error, errno, "%s", strerror(errno))
                            : datagram_key_derive(content, (size_t)length, key, error);
    sodium_memzero(content, sizeof(content));
    return result;
}

int datagram_key_load(const char *path, struct datagram_key *key, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int result = fd < 0 ? error_set(error, errno, "%s", strerror(errno)) : read_key(fd, key, error);

    if (fd >= 0)
        close(fd);
    if (result)
        error_prefix(error, "%s", path);
    return result;
}
