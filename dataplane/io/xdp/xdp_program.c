#include "dataplane/io/xdp/xdp_program.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>

extern const char xdp_object[], xdp_object_end[];

static int map_fd(const struct xdp_program *program, const char *name)
{
    return bpf_object__find_map_fd_by_name(program->object, name);
}

int xdp_program_load(struct xdp_program *program, const struct xdp_passthrough *passthrough,
                     struct error *error)
{
    const uint32_t unused = 0;

    libbpf_set_print(NULL);
    program->object = bpf_object__open_mem(
        xdp_object, (size_t)((uintptr_t)xdp_object_end - (uintptr_t)xdp_object), NULL);

    int status = program->object ? bpf_object__load(program->object) : -errno;
    for (unsigned i = 0; status == 0 && i < passthrough->count; i++)
        status = bpf_map_update_elem(map_fd(program, "services"), &passthrough->services[i],
                                     &unused, BPF_ANY);
    if (status == 0)
        return 0;
    return error_set(error, -status, "cannot load the XDP program: %s; %s", strerror(-status),
                     status == -EPERM ? "it takes root, or CAP_BPF and CAP_NET_ADMIN"
                                      : "it needs Linux 5.9 with CONFIG_XDP_SOCKETS");
}

int xdp_program_add_socket(struct xdp_program *program, uint32_t queue, int fd)
{
    return bpf_map_update_elem(map_fd(program, "sockets"), &queue, &fd, BPF_ANY);
}

static bool read_address(const struct ifaddrs *one, const char *interface, struct xdp_address *key)
{
    const void *address = one->ifa_addr;
    size_t length = strlen(interface);

    /* An IPv4 address may have a label, as in eth0:1. */
    if (!address || strncmp(one->ifa_name, interface, length) != 0 ||
        (one->ifa_name[length] && one->ifa_name[length] != ':'))
        return false;
    if (one->ifa_addr->sa_family == AF_INET)
        *key = (struct xdp_address){
            {0, 0, htonl(0xffff), ((const struct sockaddr_in *)address)->sin_addr.s_addr}};
    else if (one->ifa_addr->sa_family == AF_INET6)
        memcpy(key, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(*key));
    else
        return false;
    return true;
}

/* Removes the addresses that this round did not find. */
static void sweep_addresses(int map, uint32_t round)
{
    struct xdp_address key, next;

    for (bool more = bpf_map_get_next_key(map, NULL, &next) == 0; more;) {
        uint32_t found_in;

        key = next;
        more = bpf_map_get_next_key(map, &key, &next) == 0;
        if (bpf_map_lookup_elem(map, &key, &found_in) == 0 && found_in != round)
            bpf_map_delete_elem(map, &key);
    }
}

int xdp_program_sync_addresses(struct xdp_program *program, const char *interface)
{
    int map = map_fd(program, "addresses"), count = 0;
    uint32_t round = ++program->address_round;
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return -errno;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        struct xdp_address key;

        if (read_address(one, interface, &key) && count++ < XDP_MAX_ADDRESSES)
            bpf_map_update_elem(map, &key, &round, BPF_ANY);
    }
    freeifaddrs(all);
    sweep_addresses(map, round);
    return count;
}

int xdp_program_check_absent(const struct linux_link *link, struct error *error)
{
    LIBBPF_OPTS(bpf_xdp_query_opts, found);
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    if (bpf_xdp_query((int)link->index, 0, &found) < 0 || !(found.drv_prog_id | found.skb_prog_id))
        return 0;

    uint32_t id = found.drv_prog_id ? found.drv_prog_id : found.skb_prog_id;
    int fd = bpf_prog_get_fd_by_id(id);
    if (fd >= 0) {
        bpf_obj_get_info_by_fd(fd, &info, &size);
        close(fd);
    }
    if (strcmp(info.name, "rocesw") == 0)
        return error_set(error, EBUSY, "another rocesw program is running on %s", link->name);
    return error_set(error, EBUSY,
                     "%s already has the XDP program '%s' (id %u); stop its owner, or run "
                     "'ip link set %s %s off'",
                     link->name, info.name, id, link->name,
                     found.drv_prog_id ? "xdp" : "xdpgeneric");
}

static int create_link(const struct xdp_program *program, const struct linux_link *link,
                       uint32_t mode)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode);

    return bpf_link_create(bpf_program__fd(bpf_object__next_program(program->object, NULL)),
                           (int)link->index, BPF_XDP, &options);
}

int xdp_program_attach(struct xdp_program *program, const struct linux_link *link,
                       struct error *error)
{
    int fd = create_link(program, link, XDP_FLAGS_DRV_MODE);

    program->native = fd >= 0;
    if (fd < 0) {
        program->native_errno = -fd;
        fd = create_link(program, link, XDP_FLAGS_SKB_MODE);
    }
    if (fd < 0)
        return xdp_program_check_absent(link, error)
                   ? -EBUSY
                   : error_set(error, -fd, "cannot attach the XDP program to %s: %s", link->name,
                               strerror(-fd));
    program->attached = true;
    program->link_fd = fd;
    return 0;
}

uint64_t xdp_program_no_socket_drops(const struct xdp_program *program)
{
    const uint32_t first = 0;
    uint64_t count = 0;

    bpf_map_lookup_elem(map_fd(program, "no_socket_drops"), &first, &count);
    return count;
}

void xdp_program_close(struct xdp_program *program)
{
    if (program->attached)
        close(program->link_fd);
    bpf_object__close(program->object);
    *program = (struct xdp_program){0};
}
