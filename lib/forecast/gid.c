#include "lib/forecast/gid.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/forecast/datagram.h"

#define LINE_BYTES 64

const char *sysfs_root(void)
{
    const char *given = secure_getenv("SYSFS_PATH");

    return given ? given : "/sys";
}

static int read_entry(const char *device, unsigned port, const char *folder, unsigned index,
                      char line[LINE_BYTES], struct error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/class/infiniband/%s/ports/%u/%s/%u", sysfs_root(), device,
             port, folder, index);

    FILE *file = fopen(path, "re");
    const int result = file && fgets(line, LINE_BYTES, file)
                           ? 0
                           : error_set(error, ENOENT, "%s cannot be read", path);
    if (file)
        fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return result;
}

int gid_read(const char *device, unsigned port, unsigned index, struct ip_address *address,
             struct error *error)
{
    char type[LINE_BYTES] = "", gid[LINE_BYTES] = "";
    int result = read_entry(device, port, "gid_attrs/types", index, type, error);

    if (!result && !strcmp(type, "RoCE v2")) {
        result = read_entry(device, port, "gids", index, gid, error);
        if (!result)
            result = ip_parse(gid, address, error);
        if (!result) {
            *address = datagram_address(address->bytes);
            result = 1;
        }
    }
    return result;
}
