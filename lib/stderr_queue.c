#include "lib/stderr_queue.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FLUSH_TIMEOUT_S 1

/* Callers fill one buffer while the thread writes the other. It holds no lock as it writes. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const char *program;
    bool has_thread, is_writing;
    uint64_t lost, reported; /* lines */
    unsigned filling;
    size_t length;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
static char buffers[2][STDERR_QUEUE_BYTES];

static uint64_t count_lines(const char *text, size_t length)
{
    uint64_t lines = 0;

    for (size_t i = 0; i < length; i++)
        lines += text[i] == '\n';
    return lines;
}

/* Returns how many lines it could not write. */
static uint64_t write_all(const char *text, size_t length)
{
    while (length) {
        ssize_t written = write(STDERR_FILENO, text, length);

        if (written > 0) {
            text += written;
            length -= (size_t)written;
        } else if (written < 0 && errno == EAGAIN) { /* another process has made it non-blocking */
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (!written || errno != EINTR) {
            break;
        }
    }
    return count_lines(text, length);
}

static bool report_loss(uint64_t lines)
{
    char line[128];
    int length = snprintf(line, sizeof(line),
                          "%.32s: warning: %" PRIu64 " line%s of this log could not be written\n",
                          queue.program, lines, lines == 1 ? "" : "s");

    return !write_all(line, (size_t)length);
}

static void *write_queued(void *unused)
{
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!queue.length)
            pthread_cond_wait(&queue.changed, &queue.lock);

        const char *text = buffers[queue.filling];
        size_t length = queue.length;
        uint64_t unreported = queue.lost - queue.reported;
        queue.filling ^= 1;
        queue.length = 0;
        queue.is_writing = true;
        pthread_mutex_unlock(&queue.lock);

        uint64_t lost = write_all(text, length);
        bool reported = unreported && report_loss(unreported);

        pthread_mutex_lock(&queue.lock);
        queue.lost += lost;
        queue.reported += reported ? unreported : 0;
        queue.is_writing = false;
        pthread_cond_broadcast(&queue.changed);
    }
    return unused;
}

int stderr_queue_start(const char *program, struct error *error)
{
    struct stat status;
    sigset_t all, before;
    pthread_t thread;

    queue.program = program;
    if (!fstat(STDERR_FILENO, &status) && S_ISREG(status.st_mode))
        return 0;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int code = pthread_create(&thread, NULL, write_queued, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        return error_set(error, code, "cannot start the log's thread: %s", strerror(code));
    pthread_detach(thread);
    queue.has_thread = true;
    return 0;
}

void stderr_queue_write(const char *text, size_t length)
{
    pthread_mutex_lock(&queue.lock);
    if (!queue.has_thread) {
        if (queue.program && queue.lost > queue.reported &&
            report_loss(queue.lost - queue.reported))
            queue.reported = queue.lost;
        queue.lost += write_all(text, length);
    } else if (length > STDERR_QUEUE_BYTES - queue.length) {
        queue.lost += count_lines(text, length);
    } else {
        memcpy(buffers[queue.filling] + queue.length, text, length);
        queue.length += length;
        pthread_cond_broadcast(&queue.changed);
    }
    pthread_mutex_unlock(&queue.lock);
}

uint64_t stderr_queue_lost_lines(void)
{
    pthread_mutex_lock(&queue.lock);
    uint64_t lost = queue.lost;
    pthread_mutex_unlock(&queue.lock);
    return lost;
}

void stderr_queue_flush(void)
{
    struct timespec limit;

    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec += FLUSH_TIMEOUT_S;
    pthread_mutex_lock(&queue.lock);
    while ((queue.length || queue.is_writing) &&
           !pthread_cond_clockwait(&queue.changed, &queue.lock, CLOCK_MONOTONIC, &limit))
        continue;
    pthread_mutex_unlock(&queue.lock);
}
