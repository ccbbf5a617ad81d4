#include "control/sd_notify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/api/ipc.h"

static int send_state(const char *path, const char *state, struct error *error)
{
    struct sockaddr_un address;
    int result = ipc_address(path, &address, error);

    if (result)
        return result;
    if (*path == '@') /* an abstract name */
        address.sun_path[0] = '\0';

    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0 || sendto(descriptor, state, strlen(state), MSG_NOSIGNAL,
                                 (struct sockaddr *)&address, length) < 0)
        result = error_set(error, EIO, "%s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return result;
}

void sd_notify_send(const char *state, const struct notifier *log)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct error error;

    if (path && *path && send_state(path, state, &error))
        notify(log, "warning: cannot tell the service manager %s: %s", state, error.text);
}
