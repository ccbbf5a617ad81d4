#include "tools/cli/fabric/sockets.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/text.h"

#define ADVICE "name one with --socket PATH or $ROCESW_SOCKET"

static const char *variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value && *value ? value : fallback;
}

static bool has_type(const char *path, mode_t type)
{
    struct stat file;

    return !stat(path, &file) && (file.st_mode & S_IFMT) == type;
}

static int add_socket(struct client_options *options, const char *path, struct error *error)
{
    if (options->socket_count == MAX_SOCKETS)
        return error_set(error, EINVAL, "there are more than %d sockets", MAX_SOCKETS);
    options->socket = options->sockets[options->socket_count++] = path;
    return 0;
}

static int add_folder(struct client_options *options, const char *folder, glob_t *found,
                      struct error *error)
{
    const size_t first = found->gl_pathc, before = options->socket_count;
    struct {
        char text[2 * PATH_MAX];
    } pattern = {""};
    int result = 0;

    if (access(folder, R_OK | X_OK) && errno != ENOENT)
        return error_set(error, EIO, "cannot look for sockets in %s: %s; " ADVICE, folder,
                         strerror(errno));
    for (const char *at = folder; *at; at++)
        APPEND(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    APPEND(&pattern, "/*");
    if (glob(pattern.text, (first ? GLOB_APPEND : 0) | GLOB_PERIOD, NULL, found) == GLOB_NOSPACE)
        return error_no_memory(error);
    for (size_t i = first; !result && i < found->gl_pathc; i++)
        if (has_type(found->gl_pathv[i], S_IFSOCK))
            result = add_socket(options, found->gl_pathv[i], error);
    if (!result && options->socket_count == before)
        return error_set(error, ENOENT, "no switch has a socket in %s; " ADVICE, folder);
    return result;
}

int sockets_expand(struct client_options *options, glob_t *found, struct error *error)
{
    struct client_options given = *options;
    int result = 0;

    if (!given.socket_count && variable("ROCESW_SOCKET", NULL))
        given.sockets[given.socket_count++] = variable("ROCESW_SOCKET", NULL);
    options->socket_count = 0;
    options->is_fabric = given.socket_count > 1;
    for (size_t i = 0; !result && i < given.socket_count; i++) {
        bool is_folder = has_type(given.sockets[i], S_IFDIR);

        options->is_fabric |= is_folder;
        result = is_folder ? add_folder(options, given.sockets[i], found, error)
                           : add_socket(options, given.sockets[i], error);
    }
    return result;
}

int sockets_choose_one(const struct client_options *options, glob_t *found, const char **path,
                       struct error *error)
{
    const char *folder = variable("ROCESW_SOCKET_DIR", SOCKET_FOLDER);
    struct client_options inside = {0};
    char names[512] = "";

    *path = options->socket ? options->socket : variable("ROCESW_SOCKET", NULL);
    if (*path && !has_type(*path, S_IFDIR))
        return 0;

    int result = add_folder(&inside, *path ? *path : folder, found, error);
    if (!result && !*path && inside.socket_count > 1) {
        for (size_t i = 0; i < inside.socket_count; i++)
            text_append(names, sizeof(names), "%s%s", i ? ", " : "", basename(inside.sockets[i]));
        return error_set(error, EINVAL,
                         "%s has several sockets (%s); " ADVICE ", or all with --socket %s", folder,
                         names, folder);
    }
    *path = inside.socket; /* completion asks any one of a folder's */
    return result;
}
