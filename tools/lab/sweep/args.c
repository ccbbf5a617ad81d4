#include "tools/lab/sweep/args.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool args_take_flag(struct arg_reader *args, const char *flag, const char *short_flag, bool *value)
{
    if (strcmp(*args->next, flag) && (!short_flag || strcmp(*args->next, short_flag)))
        return false;
    args->next++;
    *value = true;
    return true;
}

bool args_take_option(struct arg_reader *args, const char *flag, const char **value)
{
    size_t length = strlen(flag);
    const char *word = *args->next;

    if (strncmp(word, flag, length) || (word[length] && word[length] != '='))
        return false;
    args->next++;
    if (word[length])
        *value = word + length + 1;
    else
        *value = args->next < args->end && strncmp(*args->next, "--", 2) ? *args->next++ : "";
    if (!**value)
        args->result = error_set(args->error, EINVAL, "%s needs a value", flag);
    return true;
}

int exit_status(int result, const struct error *error, int status)
{
    if (!result)
        return 0;
    fprintf(stderr, "rocesw-lab: %s\n", error->text);
    return result == -ENOMEM ? EXIT_FAILED : status;
}
