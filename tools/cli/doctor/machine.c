/* What the switch needs of the machine: hugepages, an IOMMU, firmware, cores and plain veths. */
#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/io/eal/sysfile.h"
#include "dataplane/io/netdev/veth.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/cli/doctor/context.h"

#define CPUS "/sys/devices/system/cpu"
#define PCI "/sys/bus/pci/devices"
#define DDP "intel/ice/ddp"
#define ISOLATE "add 'isolcpus=%s nohz_full=%s rcu_nocbs=%s' to the kernel's command line"
#define MORE_HUGEPAGES                                                                             \
    "with 1G more for each further 100G port or receive queue; roceswd says if it needs more"
#define INTEL 0x8086

struct sysfs_line {
    char text[4096];
};

/* A file's first line; empty if there is none. */
static PRINTF_LIKE(2, 3) struct sysfs_line
    read_line(const struct doctor_context *doctor, const char *format, ...)
{
    struct sysfs_line name, path = {""}, line = {""};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(name.text, sizeof(name.text), format, arguments);
    va_end(arguments);
    APPEND(&path, "%s%s", doctor->root, name.text);

    FILE *file = fopen(path.text, "re");
    if (file) {
        if (!fgets(line.text, sizeof(line.text), file))
            line.text[0] = '\0';
        fclose(file);
    }
    line.text[strcspn(line.text, "\n")] = '\0';
    return line;
}

/* The caller frees it with globfree. */
static glob_t find_files(const struct doctor_context *doctor, const char *pattern)
{
    struct sysfs_line whole = {""};
    glob_t found = {0};

    for (const char *at = doctor->root; *at; at++)
        APPEND(&whole, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    APPEND(&whole, "%s", pattern);
    glob(whole.text, 0, NULL, &found);
    return found;
}

/* Whether a port uses a physical NIC. With no switch running, assumes that one will. */
static bool may_use_nic(const struct doctor_context *doctor, bool through_vfio)
{
    const json_t *port;
    size_t index;

    json_array_foreach (doctor->ports, index, port) {
        if (json_get_bool(port, "nic") &&
            !(through_vfio && !strncmp(json_get_text(port, "driver"), "mlx", 3)))
            return true;
    }
    return !doctor->ports;
}

static uint64_t hugepage_mebibytes(const struct doctor_context *doctor, const char *pattern)
{
    glob_t files = find_files(doctor, pattern);
    uint64_t kibibytes = 0, pages;

    /* Each size has a folder such as hugepages-2048kB. */
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (sysfile_read(files.gl_pathv[i], "", &pages))
            kibibytes += pages * strtoull(strrchr(files.gl_pathv[i], '-') + 1, NULL, 10);
    globfree(&files);
    return kibibytes / 1024;
}

void check_hugepages(struct doctor_context *doctor)
{
    const struct finding_topic topic = {doctor, "hugepages", "machine"};
    uint64_t all = hugepage_mebibytes(doctor, "/sys/kernel/mm/hugepages/hugepages-*/nr_hugepages");
    uint64_t free =
        hugepage_mebibytes(doctor, "/sys/kernel/mm/hugepages/hugepages-*/free_hugepages");

    if (!all && !may_use_nic(doctor, false)) {
        finding(&topic, FINDING_OK, "none are reserved, and the switch's ports need none");
    } else if (!all) {
        finding(&topic, FINDING_WARNING, "none are reserved; a NIC needs them, other ports do not");
        finding_fix(&topic, "run 'dpdk-hugepages.py --setup 2G', " MORE_HUGEPAGES);
    } else if (!free && !doctor->ports) {
        finding(&topic, FINDING_WARNING, "all %" PRIu64 " MiB are in use, so a NIC gets none", all);
        finding_fix(&topic,
                    "stop what uses them, or run 'dpdk-hugepages.py --reserve %" PRIu64
                    "G', " MORE_HUGEPAGES,
                    div_round_up(all, 1024) + 2);
    } else {
        finding(&topic, FINDING_OK, "%" PRIu64 " of %" PRIu64 " MiB are free", free, all);
    }
}

void check_iommu(struct doctor_context *doctor)
{
    const struct finding_topic topic = {doctor, "iommu", "machine"};
    bool bypassed =
        *read_line(doctor, "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode").text == 'Y';
    /* In no-IOMMU mode VFIO invents IOMMU groups, so they do not show that there is an IOMMU. */
    glob_t found =
        find_files(doctor, bypassed ? "/sys/class/iommu/*" : "/sys/kernel/iommu_groups/*");

    if (found.gl_pathc) {
        finding(&topic, FINDING_OK, "it is on");
    } else if (!may_use_nic(doctor, true)) {
        finding(&topic, FINDING_OK, "it is off, and the switch's ports need none");
    } else {
        finding(&topic, FINDING_WARNING, "it is off, %s",
                bypassed ? "and VFIO's unsafe mode lets a NIC write to any memory"
                         : "so VFIO cannot give a NIC to DPDK; mlx5 and other ports need none");
        finding_fix(&topic, "enable VT-d or AMD-Vi in the firmware, and add 'intel_iommu=on "
                            "iommu=pt' to the kernel's command line (on AMD, 'iommu=pt' alone); "
                            "or bind the NIC to uio_pci_generic, which needs no IOMMU");
    }
    globfree(&found);
}

/* Whether DPDK's ice driver takes the device in this folder of /sys/bus/pci/devices. */
static bool is_ice(const struct doctor_context *doctor, const char *address)
{
    static const struct {
        unsigned long first, last;
    } ids[] = {{0x0dbd, 0x0dbd}, {0x0dcd, 0x0dcd}, {0x1248, 0x124f}, {0x1261, 0x1267},
               {0x12d1, 0x12de}, {0x151d, 0x151d}, {0x1591, 0x1593}, {0x1599, 0x159b},
               {0x1888, 0x1888}, {0x188a, 0x189a}, {0x579c, 0x579f}};
    unsigned long vendor = strtoul(read_line(doctor, PCI "/%s/vendor", address).text, NULL, 16);
    unsigned long id = strtoul(read_line(doctor, PCI "/%s/device", address).text, NULL, 16);

    for (size_t i = 0; vendor == INTEL && i < ARRAY_SIZE(ids); i++)
        if (id >= ids[i].first && id <= ids[i].last)
            return true;
    return false;
}

static bool has_ddp_package(const struct doctor_context *doctor)
{
    /* The driver reads ice.pkg, or a file that is named after the card's serial number. */
    static const char *const patterns[] = {
        "/lib/firmware/" DDP "/ice.pkg", "/lib/firmware/" DDP "/ice-????????????????.pkg",
        "/lib/firmware/updates/" DDP "/ice.pkg",
        "/lib/firmware/updates/" DDP "/ice-????????????????.pkg"};
    bool any = false;

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        glob_t found = find_files(doctor, patterns[i]);

        any |= found.gl_pathc && !access(found.gl_pathv[0], R_OK);
        globfree(&found);
    }
    return any;
}

void check_firmware(struct doctor_context *doctor)
{
    /* A switch that runs has loaded what its NICs need. */
    glob_t devices = doctor->ports ? (glob_t){0} : find_files(doctor, PCI "/*");

    for (size_t i = 0; i < devices.gl_pathc; i++) {
        const struct finding_topic topic = {doctor, "firmware", basename(devices.gl_pathv[i])};

        if (!is_ice(doctor, topic.subject))
            continue;
        if (has_ddp_package(doctor)) {
            finding(&topic, FINDING_OK, "ice's DDP package is installed");
            continue;
        }
        finding(&topic, FINDING_WARNING,
                "DPDK's ice driver cannot open it without /lib/firmware/" DDP "/ice.pkg");
        finding_fix(&topic, "from Debian's non-free-firmware, install firmware-misc-nonfree "
                            "(Debian 12) or firmware-intel-misc (Debian 13)");
    }
    globfree(&devices);
}

/* Reads a list such as "2-5,8". Other text, such as "(null)", is empty. */
static cpu_set_t cpus_in(const char *list)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    while (*list >= '0' && *list <= '9') {
        char *end;
        unsigned long cpu = strtoul(list, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : cpu;

        for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &cpus);
        list = end + (*end == ',');
    }
    return cpus;
}

static bool is_listed(const char *list, unsigned cpu)
{
    cpu_set_t cpus = cpus_in(list);

    return CPU_ISSET(cpu, &cpus);
}

static unsigned workers_on(const struct doctor_context *doctor, unsigned cpu)
{
    const json_t *worker;
    unsigned count = 0;
    size_t index;

    json_array_foreach (doctor->workers, index, worker)
        count +=
            json_is_integer(json_object_get(worker, "cpu")) && json_get_count(worker, "cpu") == cpu;
    return count;
}

/* An SMT sibling of `cpu` on which other work may run, or -1. */
static int busy_sibling(const struct doctor_context *doctor, unsigned cpu, const char *isolated)
{
    cpu_set_t siblings =
        cpus_in(read_line(doctor, CPUS "/cpu%u/topology/thread_siblings_list", cpu).text);

    for (unsigned other = 0; other < CPU_SETSIZE; other++)
        if (other != cpu && CPU_ISSET(other, &siblings) &&
            (!is_listed(isolated, other) || workers_on(doctor, other)))
            return (int)other;
    return -1;
}

static void check_core(const struct finding_topic *topic, unsigned cpu, const char *isolated)
{
    struct doctor_context *doctor = topic->doctor;
    struct sysfs_line governor = read_line(doctor, CPUS "/cpu%u/cpufreq/scaling_governor", cpu);
    const char *cores = doctor_setting(doctor, "switch", NULL, "cores");
    int sibling = busy_sibling(doctor, cpu, isolated);
    unsigned warnings = doctor->counts[FINDING_WARNING];

    if (workers_on(doctor, cpu) > 1) {
        finding(topic, FINDING_WARNING, "it shares CPU %u with another worker", cpu);
        finding_fix(topic, "give each worker a CPU of its own in [switch] cores");
    }
    if (!is_listed(isolated, cpu) || !is_listed(read_line(doctor, CPUS "/nohz_full").text, cpu)) {
        struct sysfs_line list = {""}; /* the kernel takes no spaces */

        for (const char *at = cores; *at; at++)
            APPEND(&list, "%.*s", *at != ' ', at);
        finding(topic, FINDING_WARNING, "CPU %u %s", cpu,
                is_listed(isolated, cpu) ? "still takes the timer's interrupts"
                                         : "is not isolated, so other work can stall it");
        finding_fix(topic, ISOLATE, list.text, list.text, list.text);
    }
    if (sibling >= 0) {
        finding(topic, FINDING_WARNING, "CPU %u shares its core with CPU %d", cpu, sibling);
        finding_fix(topic, "isolate CPU %d and leave it idle, or turn SMT off", sibling);
    }
    if (*governor.text && strcmp(governor.text, "performance") != 0) {
        finding(topic, FINDING_WARNING, "CPU %u has the %.40s governor", cpu, governor.text);
        finding_fix(topic, "run 'cpupower -c %u frequency-set -g performance'", cpu);
    }
    if (warnings == doctor->counts[FINDING_WARNING])
        finding(topic, FINDING_OK, "CPU %u is isolated", cpu);
}

void check_cores(struct doctor_context *doctor)
{
    struct finding_topic topic = {doctor, "cores", "machine"};
    struct sysfs_line isolated = read_line(doctor, CPUS "/isolated");
    const json_t *worker;
    size_t index;

    if (!doctor->ports && *isolated.text) {
        finding(&topic, FINDING_OK, "isolated, for [switch] cores: %.200s", isolated.text);
    } else if (!doctor->ports) {
        finding(&topic, FINDING_WARNING, "none is isolated, so other work can stall the workers");
        finding_fix(&topic, ISOLATE ", with a CPU for each worker", "LIST", "LIST", "LIST");
    } else if (!strcmp(doctor_setting(doctor, "switch", NULL, "idle"), "sleep")) {
        finding(&topic, FINDING_WARNING, "idle workers sleep, and may wake late");
        finding_fix(&topic, "set idle = spin in [switch], if the workers can have whole CPUs");
    }
    json_array_foreach (doctor->workers, index, worker) {
        char subject[32];

        snprintf(subject, sizeof(subject), "worker %zu", index);
        topic.subject = subject;
        if (json_is_integer(json_object_get(worker, "cpu"))) {
            check_core(&topic, (unsigned)json_get_count(worker, "cpu"), isolated.text);
        } else {
            finding(&topic, FINDING_WARNING, "it has no CPU of its own");
            finding_fix(&topic, "name an isolated CPU in [switch] cores (now isolated: %.200s)",
                        *isolated.text ? isolated.text : "none");
        }
    }
}

/* `port` is null with no switch. */
static void check_veth(const struct finding_topic *topic, unsigned index, const json_t *port)
{
    uint64_t mtu = json_get_count(port, "mtu");
    struct veth_peer peer;
    struct linux_link link;

    if (link_get(index, LINK_OWN_NAMESPACE, &link) < 0 || !veth_find_peer(&link, &peer))
        return;
    if (peer.link.mtu < mtu) {
        finding(topic, FINDING_WARNING, "its peer has MTU %u, so longer frames to it are dropped",
                peer.link.mtu);
        finding_fix(topic, "run '%sip link set %s mtu %" PRIu64 "'", peer.prefix, peer.link.name,
                    mtu);
    }
    if (!peer.seen) {
        finding(topic, FINDING_SKIPPED, "its peer's namespace has no name, or takes root to enter");
        finding_fix(topic, "there, run 'ethtool -K %s " VETH_OFFLOAD_FIX "'", peer.link.name);
    } else if (peer.offloads) {
        finding(topic, port ? FINDING_FAILED : FINDING_WARNING,
                "its peer has checksum or segmentation offload on, so that host's TCP and UDP fail "
                "through a switch");
        finding_fix(topic, "run '%sethtool -K %s " VETH_OFFLOAD_FIX "'", peer.prefix,
                    peer.link.name);
    } else if (!strcmp(json_get_text(port, "driver"), "af_xdp") && peer.offloads_tags &&
               json_array_size(json_object_get(port, "trunk"))) {
        finding(topic, FINDING_FAILED, "its peer offloads VLAN tags, so XDP cannot see them");
        finding_fix(topic, "run '%sethtool -K %s " VETH_TAG_FIX "'", peer.prefix, peer.link.name);
    } else {
        finding(topic, FINDING_OK, "its peer's offloads are off");
    }
}

void check_veths(struct doctor_context *doctor)
{
    struct finding_topic topic = {doctor, "veth", NULL};
    struct if_nameindex *all = doctor->ports ? NULL : if_nameindex();
    const json_t *port;
    size_t at;

    for (const struct if_nameindex *one = all; one && one->if_index; one++) {
        topic.subject = one->if_name;
        check_veth(&topic, one->if_index, NULL);
    }
    if (all)
        if_freenameindex(all);
    json_array_foreach (doctor->ports, at, port) {
        topic.subject = json_get_text(port, "name");

        const char *interface = doctor_setting(doctor, "port", topic.subject, "interface");
        if (*interface && if_nametoindex(interface)) {
            check_veth(&topic, if_nametoindex(interface), port);
        } else if (*interface) {
            finding(&topic, FINDING_SKIPPED, "there is no %s in this network namespace", interface);
            finding_fix(&topic, "run the doctor in the switch's namespace");
        }
    }
}
