#include "control/api/handler.h"

#include <assert.h>
#include <errno.h>

#include "lib/api/ipc.h"

/* The linker gathers the COMMAND_REGISTER lines, and names the ends of the list. */
extern const struct command_handler *const first_handler[] __asm__("__start_rocesw_commands");
extern const struct command_handler *const after_handlers[] __asm__("__stop_rocesw_commands");

static void add_warning(void *array, const char *text)
{
    json_array_append_new(array, ipc_text(text));
}

struct notifier warnings_into(json_t *array)
{
    return (struct notifier){add_warning, array};
}

const struct command_handler *command_handler_find(enum command_id id)
{
    size_t count = ((uintptr_t)after_handlers - (uintptr_t)first_handler) / sizeof(void *);

    for (size_t n = 0; n < count; n++)
        if (first_handler[n]->id == id)
            return first_handler[n];
    return NULL;
}

int command_run(struct control_loop *loop, const struct command_call *call, tick_t now,
                struct server_reply *reply)
{
    const struct command_handler *handler = command_handler_find(call->id);

    if (!handler)
        return error_set(&reply->error, ENOSYS, "this switch cannot do that");

    const struct notifier warnings = warnings_into(reply->warnings);
    const struct command_context context = {
        loop, call, now, json_object(), &warnings, &reply->error, reply,
    };
    int result = context.result ? handler->run(&context) : error_no_memory(&reply->error);

    assert(result <= 0);
    if (result || !(reply->cursor.more || reply->deferred))
        reply_cursor_release(&reply->cursor);
    if (!result && !reply->deferred && handler->effect == COMMAND_CHANGES)
        control_loop_confirm_change(loop, &warnings);
    if (result || reply->deferred)
        json_decref(context.result);
    else
        reply->result = context.result;
    return result;
}

int command_reply(const struct command_context *context, const char *key, json_t *value)
{
    return json_object_set_new(context->result, key, value) ? error_no_memory(context->error) : 0;
}
