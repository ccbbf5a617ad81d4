#include "dataplane/io/eal/eal.h"

#include <errno.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>

#include "dataplane/io/devargs.h"
#include "dataplane/io/eal/clock.h"
#include "dataplane/io/eal/eal_arguments.h"
#include "dataplane/io/eal/eal_log.h"
#include "dataplane/io/eal/eal_state.h"

#define THREAD_NAME_BYTES 16

static struct eal_arguments arguments;
static cpu_set_t process_cpus;
static bool started;

/* Threads inherit the mask, and signals are for the control thread. */
static void block_signals(sigset_t *before)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;

    sigfillset(&blocked);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

/* Drivers write to the sockets of peers that may have died. */
static void survive_broken_pipes(void)
{
    struct sigaction action;

    if (sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        signal(SIGPIPE, SIG_IGN);
}

/* The EAL prints its usage and some complaints past its log, straight to the standard streams. */
static int init_quietly(int count, char **words, FILE *log)
{
    FILE *real_stdout = stdout, *real_stderr = stderr;
    FILE *nowhere = fopencookie(NULL, "w", (cookie_io_functions_t){0});
    sigset_t signals;

    block_signals(&signals);
    stdout = nowhere ? nowhere : stdout;
    stderr = log;
    int parsed = rte_eal_init(count, words);
    stdout = real_stdout;
    stderr = real_stderr;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (nowhere)
        fclose(nowhere);
    return parsed;
}

static int init(struct error *error)
{
    int count = (int)arguments.line.count;
    FILE *log = eal_log_open(arguments.verbose);
    /* The EAL reorders and overwrites the array that it is given. */
    char **words = calloc((size_t)count + 1, sizeof(*words));
    int status = 0;

    if (!log || !words) {
        free(words);
        return error_no_memory(error);
    }
    memcpy(words, arguments.line.items, (size_t)count * sizeof(*words));

    int parsed = init_quietly(count, words, log);
    started = parsed >= 0;
    if (!started)
        status = eal_log_error(error, rte_errno, "DPDK cannot start");
    else if (parsed + 1 < count)
        status = error_set(error, EINVAL, "eal: '%s' is not an option", words[parsed + 1]);
    free(words);
    return status;
}

int eal_start(const struct device_spec *specs, unsigned count, const char *extra,
              const struct notifier *notifier, struct error *error)
{
    if (sched_getaffinity(0, sizeof(process_cpus), &process_cpus) < 0)
        return error_set(error, errno, "cannot read the CPU affinity: %s", strerror(errno));

    int status = eal_arguments_build(&arguments, specs, count, extra, &process_cpus, error);
    if (status == 0) {
        clock_calibration_begin();
        status = init(error);
        sched_setaffinity(0, sizeof(process_cpus), &process_cpus);
        /*
         * The EAL makes this directory even if it stays empty. Remove it now, so SIGKILL leaves
         * none.
         */
        rmdir(rte_eal_get_runtime_dir());
    }
    if (status < 0) {
        eal_stop();
        return status;
    }
    clock_calibration_end();
    survive_broken_pipes();
    if (arguments.verbose)
        notify(notifier, "DPDK runs %s hugepages", rte_eal_has_hugepages() ? "on" : "without");
    return 0;
}

void eal_stop(void)
{
    if (started) {
        rte_eal_cleanup();
        rmdir(rte_eal_get_runtime_dir());
    }
    started = false;
    eal_arguments_free(&arguments);
}

int eal_check_later_device(const struct device_spec *spec, struct error *error)
{
    struct devargs devargs;

    if (spec->interface || devargs_parse(&devargs, spec->device, error) < 0)
        return 0; /* device_check reports a bad one */
    if (!arguments.heap_frames && (devargs.hardware || devargs_is(&devargs, "virtio_user")))
        return error_set(error, EINVAL,
                         "port %s: %s needs frames in DPDK's own memory, and the switch started "
                         "with no such port; put it in the file and restart",
                         spec->name, devargs.name);
    return 0;
}

const char *eal_user_vdev(const char *name)
{
    for (unsigned i = 0; i < arguments.port_vdevs.count; i++) {
        const char *text = arguments.port_vdevs.items[i];
        struct devargs devargs;
        struct error ignored;

        if (devargs_parse(&devargs, text, &ignored) == 0 && strcmp(devargs.name, name) == 0)
            return text;
    }
    return NULL;
}

bool eal_needs_heap_frames(void)
{
    return arguments.heap_frames;
}

/* Lives on the starter's stack until `ready` is posted. */
struct thread_launch {
    void (*run)(void *);
    void *argument;
    char name[THREAD_NAME_BYTES];
    sem_t ready;
    bool registered;
};

static void *thread_main(void *opaque)
{
    struct thread_launch *launch = opaque;
    void (*run)(void *) = launch->run;
    void *argument = launch->argument;
    bool registered = rte_thread_register() == 0;

    pthread_setname_np(pthread_self(), launch->name);
    launch->registered = registered;
    sem_post(&launch->ready);
    if (registered) {
        run(argument);
        rte_thread_unregister();
    }
    return NULL;
}

/* Returns a positive errno, as pthread_create does. */
static int create_thread(pthread_t *thread, int cpu, struct thread_launch *launch)
{
    cpu_set_t cpus = process_cpus;
    pthread_attr_t attributes;
    sigset_t signals;

    if (cpu >= 0) {
        CPU_ZERO(&cpus);
        CPU_SET(cpu, &cpus);
    }
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
    block_signals(&signals);
    int code = pthread_create(thread, &attributes, thread_main, launch);
    if (code == 0)
        sem_wait(&launch->ready);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    pthread_attr_destroy(&attributes);
    return code;
}

int eal_thread_start(pthread_t *thread, const char *name, int cpu, void (*run)(void *),
                     void *argument, struct error *error)
{
    struct thread_launch launch = {.run = run, .argument = argument};

    snprintf(launch.name, sizeof(launch.name), "%s", name);
    sem_init(&launch.ready, 0, 0);
    int code = create_thread(thread, cpu, &launch);
    sem_destroy(&launch.ready);

    if (code == EINVAL && cpu >= 0)
        return error_set(error, code,
                         "CPU %d does not exist, or this process may not use it; the machine has "
                         "CPUs 0-%ld",
                         cpu, sysconf(_SC_NPROCESSORS_CONF) - 1);
    if (code != 0)
        return error_set(error, code, "cannot start thread %s: %s", name, strerror(code));
    if (!launch.registered) {
        pthread_join(*thread, NULL);
        return error_set(error, ENOSPC, "cannot start thread %s: DPDK allows %d threads", name,
                         RTE_MAX_LCORE);
    }
    return 0;
}
