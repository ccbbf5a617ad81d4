/* `set` and `check`, and what is short for a `set`: remove, and block, drain, pin and their
 * reverses. */
#include <errno.h>
#include <string.h>

#include "control/api/handler.h"
#include "control/config/apply.h"
#include "lib/config/patch.h"
#include "lib/config/pins.h"
#include "lib/config/schema.h"
#include "lib/text.h"

/* Replies with the outcome of the update that the cursor holds, or defers until there is one. */
static int reply_when_ended(const struct command_context *context)
{
    struct server_reply *reply = context->reply;
    const struct update_outcome *outcome = config_update_outcome(reply->cursor.held);

    reply->deferred = !outcome;
    if (!outcome)
        return 0;
    json_array_extend(reply->warnings, outcome->warnings);
    reply->error = outcome->error;
    return outcome->result;
}

/* Applies the patch as one `set`, and releases it. */
static int change(const struct command_context *context, struct config_patch *patch)
{
    struct config_update *update = (context->call->id == COMMAND_CHECK
                                        ? config_update_check
                                        : config_update_patch)(context->loop, patch, context->now);

    if (!update)
        return error_no_memory(context->error);
    reply_cursor_hold(&context->reply->cursor, update, config_update_release);
    return reply_when_ended(context);
}

/* `words` are a section and its KEY=VALUE assignments, as the user gave them. */
static int change_by_words(const struct command_context *context, const char *const *words,
                           size_t count)
{
    struct config_patch patch = {0};

    config_patch_source(&patch, &(struct ini_source){.words = words, .word_count = count});
    return change(context, &patch);
}

static int set(const struct command_context *context)
{
    if (context->reply->cursor.held)
        return reply_when_ended(context);
    return change_by_words(context, context->call->arguments, context->call->argument_count);
}
COMMAND_REGISTER(COMMAND_SET, COMMAND_CHANGES, set);
COMMAND_REGISTER(COMMAND_CHECK, COMMAND_READS, set);

/* Starts a patch in the section of the port that the command names. */
static int begin_port_patch(const struct command_context *context, struct config_patch *patch)
{
    const char *name = context->call->arguments[0];
    unsigned port;
    int result = config_find_port(sw_config(context->loop->sw), name, &port, context->error);

    if (result)
        return result;
    config_patch_layer(patch, NULL);
    config_patch_section(patch, section_text(SECTION_PORT, name, 0).text);
    return 0;
}

static int set_port_flag(const struct command_context *context, const char *key, bool flag)
{
    struct config_patch patch = {0};

    if (context->reply->cursor.held)
        return reply_when_ended(context);
    if (begin_port_patch(context, &patch))
        return -EINVAL;
    config_patch_set(&patch, key, VALUE_BOOL(flag));
    return change(context, &patch);
}

static int remove_port(const struct command_context *context)
{
    struct config_patch patch = {0};

    if (context->reply->cursor.held)
        return reply_when_ended(context);
    if (begin_port_patch(context, &patch))
        return -EINVAL;
    config_patch_restore(&patch, "interface", NULL);
    config_patch_restore(&patch, "device", NULL);
    return change(context, &patch);
}
COMMAND_REGISTER(COMMAND_REMOVE, COMMAND_CHANGES, remove_port);

static int block(const struct command_context *context)
{
    return set_port_flag(context, "blocked", context->call->id == COMMAND_BLOCK);
}
COMMAND_REGISTER(COMMAND_BLOCK, COMMAND_CHANGES, block);
COMMAND_REGISTER(COMMAND_UNBLOCK, COMMAND_CHANGES, block);

static int drain(const struct command_context *context)
{
    return set_port_flag(context, "drain", context->call->id == COMMAND_DRAIN);
}
COMMAND_REGISTER(COMMAND_DRAIN, COMMAND_CHANGES, drain);
COMMAND_REGISTER(COMMAND_UNDRAIN, COMMAND_CHANGES, drain);

static int pin(const struct command_context *context)
{
    const struct command_call *call = context->call;
    const char *const *given = call->arguments;
    size_t count = call->argument_count - (call->id == COMMAND_PIN);
    const char *egress = call->id == COMMAND_PIN ? given[count] : "";
    struct ini_name key = {""};
    struct pin wanted;

    if (context->reply->cursor.held)
        return reply_when_ended(context);
    APPEND(&key, "%s-%s%s%s", given[0], given[1], count == 3 ? "/" : "",
           count == 3 ? given[2] : "");
    if (pin_parse(key.text, &wanted, context->error))
        return -EINVAL;

    const struct pin *found =
        pin_find(sw_config(context->loop->sw), &wanted.source, &wanted.destination, wanted.qp);
    if (call->id == COMMAND_UNPIN && (!found || found->qp != wanted.qp))
        return error_set(context->error, EINVAL, "there is no pin %s; `show config` lists them",
                         key.text);
    if (call->id == COMMAND_PIN && (!*egress || strpbrk(egress, "= \t")))
        return error_set(context->error, EINVAL, "'%.64s' is neither a port nor an address",
                         egress);

    struct ini_name setting = pin_key(&wanted);
    APPEND(&setting, "=%s", egress);
    return change_by_words(context, (const char *const[]){"pins", setting.text}, 2);
}
COMMAND_REGISTER(COMMAND_PIN, COMMAND_CHANGES, pin);
COMMAND_REGISTER(COMMAND_UNPIN, COMMAND_CHANGES, pin);
