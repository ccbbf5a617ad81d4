#include "tools/lab/sweep/process_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_STDERR_BYTES 16384

struct child {
    pid_t pid;
    int stderr_output; /* a file in memory, which unlike a pipe never fills and blocks the child */
    size_t task;
};

struct process_pool_state {
    const struct process_pool *pool;
    sigset_t awaited, mask_before;
    struct child children[PROCESS_POOL_MAX_JOBS];
    size_t running;
    bool stopping;
};

size_t process_pool_cores(void)
{
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof(cpus), &cpus))
        return 1;
    return min_u64((size_t)CPU_COUNT(&cpus), PROCESS_POOL_MAX_JOBS);
}

static int work_as_child(const struct process_pool_state *state, const struct child *child,
                         pid_t parent)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || nothing < 0 ||
        dup2(nothing, STDOUT_FILENO) < 0 || dup2(child->stderr_output, STDERR_FILENO) < 0)
        return EXIT_FAILED;

    sigset_t mask = state->mask_before;
    sigdelset(&mask, SIGUSR1);
    signal(SIGUSR1, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return state->pool->work(state->pool->context, child->task);
}

static int start(struct process_pool_state *state, size_t task, struct error *error)
{
    struct child child = {
        .pid = -1, .stderr_output = memfd_create("stderr", MFD_CLOEXEC), .task = task};
    pid_t parent = getpid();

    fflush(NULL);
    if (child.stderr_output >= 0)
        child.pid = fork();
    if (!child.pid)
        _exit(work_as_child(state, &child, parent));
    if (child.pid > 0) {
        state->children[state->running++] = child;
        return 0;
    }

    int result = error_set(error, errno, "cannot start a run: %s", strerror(errno));
    if (child.stderr_output >= 0)
        close(child.stderr_output);
    return result;
}

static void reap(struct process_pool_state *state)
{
    for (size_t i = state->running; i--;) {
        struct child child = state->children[i];
        char stderr_output[MAX_STDERR_BYTES];
        int status;

        if (waitpid(child.pid, &status, WNOHANG) != child.pid)
            continue;

        ssize_t length = pread(child.stderr_output, stderr_output, sizeof(stderr_output) - 1, 0);
        stderr_output[length > 0 ? length : 0] = '\0';
        close(child.stderr_output);
        state->children[i] = state->children[--state->running];
        state->stopping |=
            !state->pool->done(state->pool->context, child.task, status, stderr_output);
    }
}

/* Kills by SIGUSR1: no child catches it, but one that is writing its files blocks it until done. */
static void kill_children(struct process_pool_state *state)
{
    for (size_t i = 0; i < state->running; i++) {
        kill(state->children[i].pid, SIGUSR1);
        kill(state->children[i].pid, SIGCONT);
    }
    for (; state->running; state->running--) {
        waitpid(state->children[state->running - 1].pid, NULL, 0);
        close(state->children[state->running - 1].stderr_output);
    }
}

static void block_signals(struct process_pool_state *state)
{
    struct sigaction hangup;

    sigemptyset(&state->awaited);
    sigaddset(&state->awaited, SIGCHLD);
    sigaddset(&state->awaited, SIGINT);
    sigaddset(&state->awaited, SIGTERM);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&state->awaited, SIGHUP);
    signal(SIGCHLD, SIG_DFL); /* with SIGCHLD ignored, waitpid would find no child */
    pthread_sigmask(SIG_BLOCK, &state->awaited, &state->mask_before);
}

int process_pool_run(const struct process_pool *pool, struct error *error)
{
    struct process_pool_state state = {.pool = pool};
    size_t next = 0;
    int result = 0;

    block_signals(&state);
    while (!result) {
        if (next < pool->task_count && state.running < pool->jobs && !state.stopping) {
            result = start(&state, next++, error);
            continue;
        }
        if (!state.running)
            break;

        /* Lower signal numbers come first, so SIGINT is seen before the SIGCHLDs that it caused. */
        int number = sigwaitinfo(&state.awaited, NULL);
        if (number == SIGCHLD)
            reap(&state);
        else if (number > 0)
            result = error_set(error, EINTR, "interrupted");
    }
    kill_children(&state);
    pthread_sigmask(SIG_SETMASK, &state.mask_before, NULL);
    return result;
}
