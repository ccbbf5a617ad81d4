#include "lib/api/ipc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* The length of the character at `text`, or 0 if it is not well formed (RFC 3629, section 4). */
static size_t utf8_length(const unsigned char *text)
{
    unsigned lead = text[0];
    unsigned lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;

    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4 || text[1] < lowest || text[1] > highest)
        return 0;
    for (size_t i = 2; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    }
    return length;
}

json_t *ipc_text(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    json_t *string = text ? json_string(text) : json_null();

    if (string || !text)
        return string;

    char *valid = malloc(strlen(text) * strlen(replacement) + 1), *end = valid;
    if (!valid)
        return NULL;
    while (*text) {
        size_t length = utf8_length((const unsigned char *)text);

        end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    string = json_stringn(valid, (size_t)(end - valid));
    free(valid);
    return string;
}

int ipc_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!length)
        return error_set(error, ENOENT, "the socket's path is empty");
    if (length >= sizeof(address->sun_path))
        return error_set(error, ENAMETOOLONG, "%.200s: a socket's path has at most %zu bytes", path,
                         sizeof(address->sun_path) - 1);
    memcpy(address->sun_path, path, length);
    return 0;
}

static int read_request(struct ipc_request *request, struct error *error)
{
    json_t *version = json_object_get(request->message, "version");
    json_t *words = json_object_get(request->message, "words");

    if (json_is_integer(version) && json_integer_value(version) != IPC_VERSION)
        return error_set(error, EPROTONOSUPPORT,
                         "this switch speaks version %d of the protocol, not %lld", IPC_VERSION,
                         json_integer_value(version));
    if (!json_is_integer(version) || !json_is_array(words))
        return error_set(error, EINVAL, "a request is {\"version\": %d, \"words\": [...]}",
                         IPC_VERSION);

    request->count = json_array_size(words);
    if (request->count > IPC_MAX_WORDS)
        return error_set(error, EINVAL, "a request has at most %d words", IPC_MAX_WORDS);
    request->words = calloc(request->count + 1, sizeof(*request->words));
    if (!request->words)
        return error_no_memory(error);
    for (size_t i = 0; i < request->count; i++) {
        request->words[i] = json_string_value(json_array_get(words, i));
        if (!request->words[i])
            return error_set(error, EINVAL, "word %zu of the request is not a string", i + 1);
    }
    return 0;
}

int ipc_request_parse(const char *line, size_t length, struct ipc_request *request,
                      struct error *error)
{
    json_error_t syntax;

    *request = (struct ipc_request){
        .message = json_loadb(line, length, JSON_REJECT_DUPLICATES, &syntax),
    };
    if (!request->message)
        return error_set(error, EINVAL, "the request is not valid JSON: %s", syntax.text);

    int result = read_request(request, error);
    if (result)
        ipc_request_free(request);
    return result;
}

void ipc_request_free(struct ipc_request *request)
{
    json_decref(request->message);
    free(request->words);
    *request = (struct ipc_request){0};
}
