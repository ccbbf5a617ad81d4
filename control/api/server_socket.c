/*
 * A socket is live if it accepts a connection. Starting switches take turns through PATH.lock from
 * that test until they listen, and a stopping switch removes the path while it still listens. So
 * none can remove the socket of another that is alive.
 */
#include "control/api/server_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/api/ipc.h"

#define SOCKET_MODE 0660
#define FOLDER_MODE 0755
#define LOCK_ATTEMPTS 16

static int system_failure(struct error *error, const char *action)
{
    return error_set(error, errno, "cannot %s: %s", action, strerror(errno));
}

static bool names_file(const char *path, const struct stat *file)
{
    struct stat named;

    return !lstat(path, &named) && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

static int make_folders(struct server_socket *listener, struct error *error)
{
    struct sockaddr_un copy = listener->address;
    char *path = copy.sun_path;

    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!mkdir(path, FOLDER_MODE)) {
            if (!listener->first_made_end)
                listener->first_made_end = strlen(path);
        } else if (errno != EEXIST) {
            return error_set(
                error, errno,
                "cannot make the folder %s: %s; set [switch] socket to a path that this user may "
                "write, such as /tmp/rocesw.sock, and give rocesw the same with --socket",
                path, strerror(errno));
        }
        *slash = '/';
    }
    return 0;
}

static void remove_folders(const struct server_socket *listener)
{
    struct sockaddr_un copy = listener->address;
    char *path = copy.sun_path, *slash;

    while (listener->first_made_end && (slash = strrchr(path, '/')) &&
           slash >= path + listener->first_made_end) {
        *slash = '\0';
        rmdir(path);
    }
}

/*
 * Returns the lock's descriptor. It tries again if another switch has just removed the lock's
 * file or its folder.
 */
static int take_lock(struct server_socket *listener, const char *lock_path, struct error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        int result = make_folders(listener, error);
        if (result)
            return result;

        int lock = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, SOCKET_MODE);
        struct stat file;

        if (lock < 0 && errno == ENOENT)
            continue;
        if (lock < 0)
            return system_failure(error, "create its lock file");
        if (flock(lock, LOCK_EX | LOCK_NB))
            result = errno == EWOULDBLOCK
                         ? error_set(error, EADDRINUSE, "another switch is starting on it")
                         : system_failure(error, "lock it");
        else if (!fstat(lock, &file) && names_file(lock_path, &file))
            return lock;
        close(lock);
        if (result)
            return result;
    }
    return error_set(error, ENOENT, "cannot create its lock file: %s", strerror(ENOENT));
}

static void release_lock(int lock, const char *lock_path)
{
    struct stat file;

    /* Our lock file is empty. A file with content is a user's that happens to have this name. */
    if (!fstat(lock, &file) && S_ISREG(file.st_mode) && !file.st_size)
        unlink(lock_path);
    close(lock);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int remove_if_stale(const struct sockaddr_un *address, struct error *error)
{
    struct stat file;

    if (lstat(address->sun_path, &file))
        return errno == ENOENT ? 0 : system_failure(error, "examine it");
    if (!S_ISSOCK(file.st_mode))
        return error_set(error, ENOTSOCK, "it exists and is not a socket");

    int probe = new_socket();
    if (probe < 0)
        return system_failure(error, "make a socket");

    int answer = connect(probe, (const struct sockaddr *)address, sizeof(*address)) ? errno : 0;
    close(probe);
    if (!answer || answer == EAGAIN || answer == EPROTOTYPE)
        return error_set(error, EADDRINUSE, "it is in use by a running switch or other program");
    if (answer != ECONNREFUSED && answer != ENOENT)
        return error_set(error, answer, "cannot tell whether it is in use: %s", strerror(answer));
    if (unlink(address->sun_path) && errno != ENOENT)
        return system_failure(error, "remove the one that a dead switch left");
    return 0;
}

static int start_listening(struct server_socket *listener, struct error *error)
{
    const char *path = listener->address.sun_path;

    /*
     * bind() gives the file the descriptor's mode less the umask, so it is never too open, and
     * chmod() only restores what the umask took. The umask itself is shared with other threads.
     */
    listener->descriptor = new_socket();
    if (listener->descriptor < 0 || fchmod(listener->descriptor, SOCKET_MODE))
        return system_failure(error, "make a socket");
    if (bind(listener->descriptor, (const struct sockaddr *)&listener->address,
             sizeof(listener->address)) ||
        lstat(path, &listener->file))
        return system_failure(error, "create it");
    if (chmod(path, SOCKET_MODE) || listen(listener->descriptor, SOMAXCONN))
        return system_failure(error, "listen on it");
    return 0;
}

static int claim(struct server_socket *listener, struct error *error)
{
    char lock_path[sizeof(listener->address.sun_path) + sizeof(".lock")];

    snprintf(lock_path, sizeof(lock_path), "%s.lock", listener->address.sun_path);

    int lock = take_lock(listener, lock_path, error);
    if (lock < 0)
        return lock;

    int result = remove_if_stale(&listener->address, error);
    if (!result)
        result = start_listening(listener, error);
    release_lock(lock, lock_path);
    return result;
}

int server_socket_open(const char *path, struct server_socket *listener, struct error *error)
{
    *listener = (struct server_socket){.descriptor = -1};

    int result = ipc_address(path, &listener->address, error);
    if (result)
        return result;

    result = claim(listener, error);
    if (result) {
        error_prefix(error, "socket %s", path);
        server_socket_close(listener);
    }
    return result;
}

void server_socket_close(struct server_socket *listener)
{
    if (listener->descriptor >= 0) {
        if (names_file(listener->address.sun_path, &listener->file))
            unlink(listener->address.sun_path);
        close(listener->descriptor);
    }
    remove_folders(listener);
    *listener = (struct server_socket){.descriptor = -1};
}
