#include "control/kernel/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "dataplane/io/eal/sysfile.h"

#define NETNS_RUN_DIR "/run/netns"
#define THREAD_NETNS_PATH "/proc/thread-self/ns/net"

/* The sysctls that a tap's own setting cannot override. IPv4 forwarding is set on each tap. */
static const struct {
    const char *path;
    uint64_t value;
} sysctls[] = {
    {"/proc/sys/net/ipv4/conf/all/send_redirects", 0},
    {"/proc/sys/net/ipv4/conf/all/rp_filter", 0},
    {"/proc/sys/net/ipv4/conf/default/forwarding", 1}, /* or a macvlan sends no ICMP error */
    {"/proc/sys/net/ipv4/icmp_errors_use_inbound_ifaddr", 1},
    {"/proc/sys/net/ipv6/conf/all/accept_dad", 0},
    {"/proc/sys/net/ipv6/conf/all/forwarding", 1},
};
_Static_assert(ARRAY_SIZE(sysctls) <= NETNS_SYSCTLS, "each needs a place to be undone from");

struct netns_call {
    int fd; /* the namespace to enter first, or -1 */
    int (*work)(void *argument);
    void *argument;
    int result;
};

static void *run_in_netns(void *argument)
{
    struct netns_call *call = argument;

    call->result =
        call->fd >= 0 && setns(call->fd, CLONE_NEWNET) ? -errno : call->work(call->argument);
    return NULL;
}

int netns_run(const struct netns *netns, int (*work)(void *argument), void *argument)
{
    struct netns_call call = {netns->fd, work, argument, 0};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_in_netns, &call);

    if (failure)
        return -failure;
    pthread_join(thread, NULL);
    return call.result;
}

/* As `ip netns` does, so that a name is seen, and its removal too, in every mount namespace. */
static int share_run_dir(void)
{
    if (mkdir(NETNS_RUN_DIR, 0755) && errno != EEXIST)
        return -errno;
    if (!mount("", NETNS_RUN_DIR, "none", MS_SHARED | MS_REC, NULL))
        return 0;
    if (errno != EINVAL || mount(NETNS_RUN_DIR, NETNS_RUN_DIR, "none", MS_BIND | MS_REC, NULL) ||
        mount("", NETNS_RUN_DIR, "none", MS_SHARED | MS_REC, NULL))
        return -errno;
    return 0;
}

static int bind_name(const char *path)
{
    int result = share_run_dir();
    int file = result ? -1 : open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0);

    if (file < 0)
        return result ? result : -errno;
    close(file);
    if (mount(THREAD_NETNS_PATH, path, "none", MS_BIND, NULL)) {
        result = -errno;
        unlink(path);
    }
    return result;
}

static int create_netns(void *argument)
{
    struct netns *netns = argument;

    if (unshare(CLONE_NEWNET))
        return -errno;
    netns->fd = open(THREAD_NETNS_PATH, O_RDONLY | O_CLOEXEC);
    if (netns->fd < 0)
        return -errno;

    int result = netns->path[0] ? bind_name(netns->path) : 0;
    netns->made = !result;
    return result;
}

/* A name may be left as an empty file, with no namespace on it. */
static int open_existing(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct statfs system;

    if (fd < 0 || (!fstatfs(fd, &system) && system.f_type == NSFS_MAGIC))
        return fd;
    close(fd);
    return -1;
}

static int set_sysctls(void *argument)
{
    struct netns *netns = argument;

    for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
        if (!sysfile_read(sysctls[i].path, "", &netns->undo[i].value) ||
            netns->undo[i].value == sysctls[i].value)
            continue; /* a kernel may have no IPv6 */
        if (!sysfile_write(sysctls[i].path, sysctls[i].value))
            return -errno;
        netns->undo[i].changed = true;
    }
    return 0;
}

static int restore_sysctls(void *argument)
{
    const struct netns *netns = argument;

    for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++)
        if (netns->undo[i].changed)
            sysfile_write(sysctls[i].path, netns->undo[i].value);
    return 0;
}

int netns_open(struct netns *netns, const char *name, struct error *error)
{
    const char *step = "make";

    *netns = (struct netns){.fd = -1};
    if (name) {
        snprintf(netns->path, sizeof(netns->path), NETNS_RUN_DIR "/%s", name);
        netns->fd = open_existing(netns->path);
    }

    int result = netns->fd < 0 ? netns_run(netns, create_netns, netns) : 0;
    if (!result) {
        step = "set up";
        result = netns_run(netns, set_sysctls, netns);
    }
    if (!result)
        return 0;
    netns_close(netns);
    return error_set(error, -result, "cannot %s %s%s (%s)", step,
                     name ? "the network namespace " : "a network namespace", name ? name : "",
                     strerror(-result));
}

void netns_close(struct netns *netns)
{
    if (netns->fd < 0)
        return;
    if (!netns->made) {
        netns_run(netns, restore_sysctls, netns);
    } else if (netns->path[0]) {
        umount2(netns->path, MNT_DETACH);
        unlink(netns->path);
    }
    close(netns->fd);
    netns->fd = -1;
}
