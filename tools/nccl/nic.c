#include "tools/nccl/nic.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/forecast/gid.h"

#define MAX_GIDS 256
#define MAX_NICS 64

struct gpu nic_find_gpu(void)
{
    void *cuda = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*get_device)(int *ordinal), (*get_bus_id)(char *id, int size, int ordinal);
    struct gpu gpu = {0};

    if (!cuda)
        return gpu;
    *(void **)&get_device = dlsym(cuda, "cuCtxGetDevice");
    *(void **)&get_bus_id = dlsym(cuda, "cuDeviceGetPCIBusId");
    if (!get_device || !get_bus_id || get_device(&gpu.ordinal) ||
        get_bus_id(gpu.bus_id, sizeof(gpu.bus_id) - 1, gpu.ordinal))
        gpu = (struct gpu){0};
    for (char *at = gpu.bus_id; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    dlclose(cuda);
    return gpu;
}

/* As NCCL reads its lists: prefixes, or whole names after `=`; and after `^`, all but those. */
static bool is_listed(const char *list, const char *name)
{
    if (!list || !*list)
        return true;

    const bool excludes = *list == '^', is_exact = list[excludes] == '=';
    for (const char *at = list + excludes + is_exact; *at; at += *at == ',') {
        const size_t length = strcspn(at, ":,");

        if (length && !strncmp(name, at, length) && !(is_exact && name[length]))
            return !excludes;
        at += strcspn(at, ",");
    }
    return excludes;
}

/* IPv4 comes before IPv6, as in NCCL. */
static void keep_better(struct ip_address *best, struct ip_address other)
{
    if (!ip_is_link_local(&other) && (!best->version || other.version < best->version))
        *best = other;
}

static struct ip_address interface_address(const char *list)
{
    struct ip_address best = {0};
    struct ifaddrs *all;

    if (getifaddrs(&all))
        return best;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const void *socket = each->ifa_addr;

        if (!socket || !is_listed(list, each->ifa_name))
            continue;
        if (each->ifa_addr->sa_family == AF_INET)
            keep_better(
                &best,
                ip_from(4, (const uint8_t *)&((const struct sockaddr_in *)socket)->sin_addr));
        if (each->ifa_addr->sa_family == AF_INET6)
            keep_better(&best,
                        ip_from(6, ((const struct sockaddr_in6 *)socket)->sin6_addr.s6_addr));
    }
    freeifaddrs(all);
    return best;
}

static struct ip_address roce_address(const char *device)
{
    const char *chosen = secure_getenv("NCCL_IB_GID_INDEX");
    const long only = chosen && *chosen ? strtol(chosen, NULL, 10) : -1;
    struct ip_address best = {0}, each;
    struct error ignored;

    for (unsigned index = 0; index < MAX_GIDS && best.version != 4; index++)
        if ((only < 0 || index == only) && gid_read(device, 1, index, &each, &ignored) == 1)
            keep_better(&best, each);
    return best;
}

/* How many folders, and so PCI bridges, two devices' paths in sysfs have in common. */
static unsigned nearness(const char *a, const char *b)
{
    unsigned folders = 0;

    for (; *a && *a == *b; a++, b++)
        folders += *a == '/';
    return folders;
}

/* GPUs that are equally near to several NICs take them in turn. */
static struct ip_address nearest_nic(const struct gpu *gpu)
{
    struct ip_address nearest[MAX_NICS] = {0};
    char pattern[PATH_MAX], gpu_path[PATH_MAX] = "", nic_path[PATH_MAX];
    unsigned count = 0, best = 0;
    glob_t nics;

    snprintf(pattern, sizeof(pattern), "%s/bus/pci/devices/%s", sysfs_root(), gpu->bus_id);
    if (!*gpu->bus_id || !realpath(pattern, gpu_path))
        *gpu_path = '\0';
    snprintf(pattern, sizeof(pattern), "%s/class/infiniband/*", sysfs_root());
    if (glob(pattern, 0, NULL, &nics))
        return nearest[0];
    for (size_t i = 0; i < nics.gl_pathc && i < MAX_NICS; i++) {
        const char *name = strrchr(nics.gl_pathv[i], '/') + 1;
        const unsigned near =
            realpath(nics.gl_pathv[i], nic_path) ? nearness(gpu_path, nic_path) : 0;

        if (near < best || !is_listed(secure_getenv("NCCL_IB_HCA"), name))
            continue;

        const struct ip_address address = roce_address(name);
        if (!address.version)
            continue;
        count = near > best ? 0 : count;
        best = near;
        nearest[count++] = address;
    }
    globfree(&nics);
    return nearest[count ? (unsigned)gpu->ordinal % count : 0];
}

int nic_find_address(const struct gpu *gpu, struct ip_address *address, struct error *error)
{
    const char *given = secure_getenv("ROCESW_ADDRESS"),
               *sockets = secure_getenv("NCCL_SOCKET_IFNAME");
    char exact[64];

    if (given && *given) {
        snprintf(exact, sizeof(exact), "=%s", given);
        if (ip_parse(given, address, error))
            *address = interface_address(exact);
        return address->version
                   ? 0
                   : error_set(
                         error, EINVAL,
                         "$ROCESW_ADDRESS is neither an IP address nor an interface that has one");
    }
    *address = nearest_nic(gpu);
    if (!address->version && sockets && *sockets)
        *address = interface_address(sockets);
    return address->version
               ? 0
               : error_set(error, ENOENT, "no RoCEv2 NIC has an address; set $ROCESW_ADDRESS");
}
