#include "dataplane/io/eal/sysfile.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sysfile_read(const char *path, const char *key, uint64_t *value)
{
    FILE *file = fopen(path, "re");
    char line[256];
    bool found = false;

    if (!file)
        return false;
    while (fgets(line, sizeof(line), file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        const char *start = line + strlen(key);
        char *end;

        *value = strtoull(start, &end, 10);
        found = end != start;
        break;
    }
    fclose(file);
    return found;
}

bool sysfile_write(const char *path, uint64_t value)
{
    FILE *file = fopen(path, "we");

    if (!file)
        return false;
    fprintf(file, "%" PRIu64 "\n", value);
    return fclose(file) == 0;
}

int sysfile_cpu_node(const char *root, int cpu)
{
    char pattern[PATH_MAX];
    glob_t links;

    snprintf(pattern, sizeof(pattern), "%s/sys/devices/system/cpu/cpu%d/node[0-9]*", root, cpu);
    if (glob(pattern, 0, NULL, &links) != 0)
        return -1;

    int node = (int)strtol(strrchr(links.gl_pathv[0], '/') + strlen("/node"), NULL, 10);
    globfree(&links);
    return node;
}
