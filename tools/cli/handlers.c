#include "tools/cli/handlers.h"

/* The linker defines these around the section that CLI_HANDLER_REGISTER fills. */
extern const struct cli_handler *const first_handler[] __asm__("__start_rocesw_cli_handlers");
extern const struct cli_handler *const after_handlers[] __asm__("__stop_rocesw_cli_handlers");

const struct cli_handler *cli_handler_find(enum command_id id)
{
    for (const struct cli_handler *const *entry = first_handler; entry != after_handlers; entry++)
        if ((*entry)->id == id)
            return *entry;
    return NULL;
}
