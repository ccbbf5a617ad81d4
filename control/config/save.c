/* `save -`: the configuration in force as INI text, without the watermarks of a tuning trial. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/api/handler.h"
#include "control/loop/background.h"
#include "control/tune/tuning.h"
#include "lib/config/parts.h"
#include "lib/text.h"

/* The next lines of the configuration that the cursor holds. Null if memory ran out. */
static json_t *next_chunk(struct reply_cursor *cursor)
{
    struct text text = {0};
    struct config_cursor at;
    FILE *out = open_memstream(&text.bytes, &text.length);

    _Static_assert(sizeof(at) <= sizeof(cursor->position), "it must fit");
    if (!out)
        return NULL;
    memcpy(&at, cursor->position, sizeof(at));
    cursor->more = config_write_part(cursor->held, &at, out);
    memcpy(cursor->position, &at, sizeof(at));

    bool failed = ferror(out);
    json_t *chunk = fclose(out) || failed ? NULL : json_stringn_nocheck(text.bytes, text.length);
    free(text.bytes);
    return chunk;
}

/* Every part is of the configuration as it was at the first. */
static int save(const struct command_context *context)
{
    struct reply_cursor *cursor = &context->reply->cursor;
    struct config *config;

    if (strcmp(context->call->arguments[0], "-") != 0)
        return error_set(context->error, EINVAL,
                         "the switch writes no file for a client: `rocesw save FILE` does that "
                         "itself, from the text that `save -` gives");
    if (!cursor->held) {
        int result = tuning_last_good(tuning_of(context->loop), &config, context->error);

        if (result)
            return result;
        reply_cursor_hold(cursor, config, background_free_config);
    }
    return command_reply(context, "text", json_pack("[o]", next_chunk(cursor)));
}
COMMAND_REGISTER(COMMAND_SAVE, COMMAND_READS, save);
