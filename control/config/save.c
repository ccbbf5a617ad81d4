/* `save -`: the configuration in force as INI text, without the watermarks of a tuning trial. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/api/handler.h"
#include "control/tune/tuning.h"
#include "lib/text.h"

#define SAVE_CHUNK_BYTES 32768

/* Whole lines, in strings that each fit a line of the protocol. Null if memory ran out. */
static json_t *split_into_chunks(const char *text, size_t length)
{
    json_t *pieces = json_array();

    for (const char *end = text + length, *cut; text < end; text = cut) {
        cut = strchr(text + min_u64(SAVE_CHUNK_BYTES, (size_t)(end - text) - 1), '\n') + 1;
        if (json_array_append_new(pieces, json_stringn_nocheck(text, (size_t)(cut - text)))) {
            json_decref(pieces);
            return NULL;
        }
    }
    return pieces;
}

static int save(const struct command_context *context)
{
    struct config *config;
    struct text text = {0};
    json_t *chunks = NULL;

    if (strcmp(context->call->arguments[0], "-") != 0)
        return error_set(context->error, EINVAL,
                         "the switch writes no file for a client: `rocesw save FILE` does that "
                         "itself, from the text that `save -` gives");

    int result = tuning_last_good(tuning_of(context->loop), &config, context->error);
    if (result)
        return result;

    FILE *out = open_memstream(&text.bytes, &text.length);
    if (out) {
        config_write(config, out);

        bool failed = ferror(out);
        if (!fclose(out) && !failed)
            chunks = split_into_chunks(text.bytes, text.length);
    }
    free(text.bytes);
    config_free(config);
    return command_reply(context, "text", chunks);
}
COMMAND_REGISTER(COMMAND_SAVE, COMMAND_READS, save);
