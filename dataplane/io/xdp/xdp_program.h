/*
 * Our XDP program on one interface. It is held by a BPF link, so the kernel detaches it when the
 * process ends, however that happens, and neither displaces nor is displaced by another program.
 * The port's device owns it, and only the control thread may call.
 */
#pragma once

#include <stdbool.h>

#include "dataplane/io/netdev/link.h"
#include "dataplane/io/xdp/xdp_passthrough.h"

/* Zero is a valid state, with nothing to close. */
struct xdp_program {
    struct bpf_object *object;
    bool attached;
    bool native;
    int native_errno; /* why it is not */
    int link_fd;
    uint32_t address_round;
};

int xdp_program_load(struct xdp_program *program, const struct xdp_passthrough *passthrough,
                     struct error *error);
int xdp_program_add_socket(struct xdp_program *program, uint32_t queue, int fd);

/* Copies the interface's addresses into the program's map. Returns their number, or -errno. */
int xdp_program_sync_addresses(struct xdp_program *program, const char *interface);

/* Attaches in the driver if it has XDP, else in the kernel's generic receive path. */
int xdp_program_attach(struct xdp_program *program, const struct linux_link *link,
                       struct error *error);

/* Frames that came on a queue with no socket. */
uint64_t xdp_program_no_socket_drops(const struct xdp_program *program);

void xdp_program_close(struct xdp_program *program);

/* Fails if the interface has an XDP program. */
int xdp_program_check_absent(const struct linux_link *link, struct error *error);
