/* `save`: the switch gives the text, and the file is written here, with the user's rights. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"

#define MAX_LINKS 40 /* as in Linux */
#define ACL_ATTRIBUTE "system.posix_acl_access"
#define TEMP_NAME ".rocesw-save-XXXXXX"

struct save_target {
    char text[2 * PATH_MAX]; /* the path; the kernel refuses one that is too long */
    int folder_bytes;        /* the length of the path's folder, with its slash */
    bool exists;
    struct stat status;
};

static int failure(struct error *error)
{
    int code = errno == EINVAL ? EIO : errno;

    return error_set(error, code, "%s", strerror(errno));
}

/* Resolves symbolic links in the path's last part. The file need not exist yet. */
static int follow_links(struct save_target *target, struct error *error)
{
    for (int links = 0; links <= MAX_LINKS; links++) {
        const char *slash = strrchr(target->text, '/');
        char link[PATH_MAX] = "";

        target->folder_bytes = slash ? (int)(slash + 1 - target->text) : 0;
        if (readlink(target->text, link, sizeof(link) - 1) < 0)
            return errno == EINVAL || errno == ENOENT ? 0 : failure(error);
        target->text[*link == '/' ? 0 : target->folder_bytes] = '\0';
        APPEND(target, "%s", link);
    }
    errno = ELOOP;
    return failure(error);
}

static int find_target(const char *path, struct save_target *target, struct error *error)
{
    target->exists = !stat(path, &target->status);
    if (!target->exists && errno != ENOENT)
        return failure(error);
    if (target->exists && S_ISDIR(target->status.st_mode))
        return error_set(error, EISDIR, "it is a folder");
    if (target->exists && !S_ISREG(target->status.st_mode))
        return error_set(error, ENOTSUP, "it is not a regular file; `save -` prints the text");
    /* Renaming would replace even a file that is protected against writing. */
    if (target->exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
        return failure(error);
    APPEND(target, "%s", path);
    return follow_links(target, error);
}

static int copy_permissions(int temp, const struct save_target *target, struct error *error)
{
    const struct stat *old = &target->status;
    char acl[XATTR_SIZE_MAX];
    struct stat made;

    if (!target->exists) {
        mode_t mask = umask(0);

        umask(mask);
        return fchmod(temp, DEFFILEMODE & ~mask) ? failure(error) : 0;
    }
    if (fstat(temp, &made))
        return failure(error);
    if ((made.st_uid != old->st_uid || made.st_gid != old->st_gid) &&
        fchown(temp, old->st_uid, old->st_gid))
        return error_set(error, EPERM, "a new file could not be given its owner and group (%s)",
                         strerror(errno));

    ssize_t acl_bytes = getxattr(target->text, ACL_ATTRIBUTE, acl, sizeof(acl));
    if (acl_bytes <= 0)
        fremovexattr(temp, ACL_ATTRIBUTE); /* drops an ACL inherited from the folder */
    else if (fsetxattr(temp, ACL_ATTRIBUTE, acl, (size_t)acl_bytes, 0))
        return failure(error);
    return fchmod(temp, old->st_mode & ALLPERMS) ? failure(error) : 0;
}

static void print_pieces(const json_t *pieces, FILE *out)
{
    for (size_t i = 0; i < json_array_size(pieces); i++)
        fputs(json_string_value(json_array_get(pieces, i)), out);
}

/* Writes the temporary file, gives it the target's permissions, and closes it. */
static int write_temp(int temp, const struct save_target *target, const json_t *pieces,
                      struct error *error)
{
    FILE *out = fdopen(temp, "w");

    if (!out) {
        close(temp);
        return error_no_memory(error);
    }
    print_pieces(pieces, out);

    int result =
        fflush(out) || ferror(out) ? failure(error) : copy_permissions(temp, target, error);
    if (!result && fsync(temp))
        result = failure(error);
    return fclose(out) && !result ? failure(error) : result;
}

/* Makes the rename durable. Failure is ignored, since the file is whole either way. */
static void sync_folder(const char *path)
{
    int folder = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static int replace(const struct save_target *target, const json_t *pieces, struct error *error)
{
    char path[sizeof(target->text) + sizeof(TEMP_NAME)];

    snprintf(path, sizeof(path), "%.*s" TEMP_NAME, target->folder_bytes, target->text);

    int temp = mkostemp(path, O_CLOEXEC);
    if (temp < 0)
        return error_set(error, EIO, "cannot make a file in its folder: %s", strerror(errno));

    int result = write_temp(temp, target, pieces, error);
    if (!result && rename(path, target->text))
        result = failure(error);
    if (result) {
        unlink(path);
        return result;
    }
    path[target->folder_bytes] = '\0';
    sync_folder(path);
    return 0;
}

/* Blocks signals, so that none leaves a temporary file behind. SIGXFSZ becomes a write error. */
static int write_file(const char *path, const json_t *pieces, struct error *error)
{
    struct save_target target = {0};
    struct sigaction too_large;
    sigset_t held, before;

    sigfillset(&held);
    sigdelset(&held, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &held, &before);
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &too_large);

    int result = find_target(path, &target, error);
    if (!result)
        result = replace(&target, pieces, error);
    if (result)
        error_prefix(error, "cannot save to %.800s", path);
    sigaction(SIGXFSZ, &too_large, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

static bool is_text(const json_t *pieces)
{
    for (size_t i = 0; i < json_array_size(pieces); i++)
        if (!json_is_string(json_array_get(pieces, i)))
            return false;
    return json_array_size(pieces) > 0;
}

static int save_run(const struct invocation *invocation, const struct command_call *call,
                    struct error *error)
{
    const char *path = call->arguments[0];
    json_t *reply;

    if (!*path)
        return error_set(error, EINVAL, "the file's name is empty");

    int result = client_call(&invocation->options, (const char *const[]){"save", "-"}, 2,
                             &client_warnings, &reply, error);
    if (result)
        return result;

    const json_t *pieces = json_object_get(reply, "text");
    if (!is_text(pieces))
        result = error_set(error, EPROTO, "the switch sent no settings");
    else if (strcmp(path, "-") != 0)
        result = write_file(path, pieces, error);
    else if (invocation->options.json)
        result = client_print_json(reply, error);
    else
        print_pieces(pieces, stdout);
    json_decref(reply);
    return result;
}

CLI_HANDLER_REGISTER(COMMAND_SAVE, save_run);
