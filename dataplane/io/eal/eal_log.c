#include "dataplane/io/eal/eal_log.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_log.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char kept[4096]; /* the first lines since the last clear: they name the cause */
static bool echoing;

static ssize_t keep(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    pthread_mutex_lock(&lock);
    size_t used = strlen(kept);
    snprintf(kept + used, sizeof(kept) - used, "%.*s", (int)size, text);
    pthread_mutex_unlock(&lock);
    return echoing ? write(STDERR_FILENO, text, size) : (ssize_t)size;
}

FILE *eal_log_open(bool echo)
{
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep});

    if (!stream)
        return NULL;
    echoing = echo;
    setvbuf(stream, NULL, _IOLBF, 0);
    rte_openlog_stream(stream);
    return stream;
}

void eal_log_clear(void)
{
    pthread_mutex_lock(&lock);
    kept[0] = '\0';
    pthread_mutex_unlock(&lock);
}

/* Whether a line only repeats that something failed. */
static bool adds_nothing(const char *line)
{
    return strstr(line, "FATAL: ") || strstr(line, "Failed to attach device on primary") ||
           strstr(line, "Driver cannot attach the device");
}

static void join_lines(char *lines, char *joined, size_t size)
{
    char *rest;

    joined[0] = '\0';
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        size_t used = strlen(joined);
        size_t length = strlen(line);

        if (adds_nothing(line) || strstr(joined, line))
            continue;
        length -= line[length - 1] == '.';
        snprintf(joined + used, size - used, "%s%.*s", used ? "; " : "", (int)length, line);
    }
}

int eal_log_error(struct error *error, int code, const char *what)
{
    char complaints[600];

    pthread_mutex_lock(&lock);
    join_lines(kept, complaints, sizeof(complaints));
    kept[0] = '\0';
    pthread_mutex_unlock(&lock);
    /* Many drivers return a bare -1, which is no EPERM. */
    bool vague = code <= EPERM;
    if (!complaints[0])
        snprintf(complaints, sizeof(complaints), "%s",
                 vague ? "the driver gives no reason; check its arguments" : rte_strerror(code));
    return error_set(error, vague ? EIO : code, "%s: %s", what, complaints);
}
