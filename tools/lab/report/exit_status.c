#include "tools/lab/report/exit_status.h"

#include <errno.h>
#include <stdio.h>

int exit_status(int result, const struct error *error, int status)
{
    if (!result)
        return 0;
    fprintf(stderr, "rocesw-lab: %s\n", error->text);
    return result == -ENOMEM ? EXIT_FAILED : status;
}
