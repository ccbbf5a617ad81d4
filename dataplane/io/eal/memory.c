#include "dataplane/io/eal/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "dataplane/io/eal/sysfile.h"

#define MIB (UINT64_C(1) << 20)
#define PAGE_BYTES 4096
#define HUGE_PAGE_BYTES (2 * MIB)
#define MAP_HUGE_2MIB (21 << MAP_HUGE_SHIFT)

/* Where one version of control groups keeps its memory figures. */
struct cgroup_layout {
    const char *marker; /* what precedes the group's path in /proc/self/cgroup */
    const char *root;
    const char *limit;
    const char *usage;
    const char *cache_keys[2]; /* in memory.stat: usage that the kernel can reclaim */
};

static const struct cgroup_layout layouts[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

static uint64_t group_figure(const struct cgroup_layout *layout, const char *group,
                             const char *file, const char *key, uint64_t otherwise)
{
    char path[2 * PATH_MAX];
    uint64_t value;

    snprintf(path, sizeof(path), "%s%s/%s", layout->root, group, file);
    return sysfile_read(path, key, &value) ? value : otherwise;
}

/* The least room in `group` and the groups above it. Consumes the string. */
static uint64_t group_room_bytes(const struct cgroup_layout *layout, char *group)
{
    uint64_t room = UINT64_MAX;

    for (;;) {
        uint64_t limit = group_figure(layout, group, layout->limit, "", UINT64_MAX);
        uint64_t used = group_figure(layout, group, layout->usage, "", 0);
        char *slash = strrchr(group, '/');

        for (size_t i = 0; i < ARRAY_SIZE(layout->cache_keys); i++)
            used = sub_floor(used,
                             group_figure(layout, group, "memory.stat", layout->cache_keys[i], 0));
        room = min_u64(room, sub_floor(limit, used));
        if (!slash)
            return room;
        *slash = '\0';
    }
}

static uint64_t available_bytes(void)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    uint64_t kib;
    uint64_t room = sysfile_read("/proc/meminfo", "MemAvailable:", &kib) ? kib * 1024 : UINT64_MAX;

    if (!groups)
        return room;
    while (fgets(line, sizeof(line), groups)) {
        line[strcspn(line, "\n")] = '\0';
        for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
            char *marker = strstr(line, layouts[i].marker);

            if (marker)
                room = min_u64(room,
                               group_room_bytes(&layouts[i], marker + strlen(layouts[i].marker)));
        }
    }
    fclose(groups);
    return room;
}

int memory_check(uint64_t bytes, struct error *error)
{
    uint64_t available = available_bytes();

    if (bytes <= available)
        return 0;
    return error_set(error, ENOMEM, "%" PRIu64 " MiB are needed, and %" PRIu64 " MiB are available",
                     div_round_up(bytes, MIB), available / MIB);
}

static void *map_anonymous(size_t bytes, int flags)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

int memory_map(struct memory_region *memory, size_t bytes, struct error *error)
{
    memory->bytes = div_round_up(bytes, HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES;
    memory->start = map_anonymous(memory->bytes, MAP_HUGETLB | MAP_HUGE_2MIB | MAP_POPULATE);
    if (memory->start != MAP_FAILED)
        return 0;

    int status = memory_check(memory->bytes, error);
    if (status < 0)
        return status;
    memory->start = map_anonymous(memory->bytes, 0);
    if (memory->start == MAP_FAILED)
        return error_set(error, errno, "cannot map %" PRIu64 " MiB: %s", memory->bytes / MIB,
                         strerror(errno));
    madvise(memory->start, memory->bytes, MADV_HUGEPAGE);
    for (size_t offset = 0; offset < memory->bytes; offset += PAGE_BYTES)
        ((volatile char *)memory->start)[offset] = 0;
    return 0;
}

void memory_unmap(const struct memory_region *memory)
{
    munmap(memory->start, memory->bytes);
}
