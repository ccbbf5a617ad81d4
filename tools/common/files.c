#include "tools/common/files.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/common/sheet.h"

/* Longer than PATH_MAX, so that the kernel refuses a long path and snprintf does not cut it. */
struct file_path {
    char text[PATH_MAX + NAME_MAX];
};

static struct file_path final_path(const char *folder, const struct output_file *output)
{
    struct file_path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", folder, output->name);
    return path;
}

static struct file_path temp_path(const char *folder, size_t index)
{
    struct file_path path;

    snprintf(path.text, sizeof(path.text), "%s/.draft-%d-%zu", folder, getpid(), index);
    return path;
}

static int refuse(struct error *error, int code, const char *action, const char *path)
{
    return error_set(error, code, "cannot %s %.800s: %s", action, path, strerror(code));
}

static int make_folder(const char *folder, struct error *error)
{
    struct file_path path;
    struct stat status;
    size_t length = strlen(folder);

    if (!length)
        return error_set(error, EINVAL, "the output folder's name is empty");
    if (length >= PATH_MAX)
        return refuse(error, ENAMETOOLONG, "make the folder", folder);
    for (size_t end = 1; end <= length; end++) {
        if (folder[end] && folder[end] != '/')
            continue;
        snprintf(path.text, end + 1, "%s", folder);

        int code = mkdir(path.text, 0777) ? errno : 0;
        if (code && stat(path.text, &status))
            return refuse(error, code, "make the folder", path.text);
        if (code && !S_ISDIR(status.st_mode))
            return error_set(error, ENOTDIR, "%.800s is a file, not a folder", path.text);
    }
    return 0;
}

/* Returns a positive errno. */
static int write_temp(const char *path, const struct output_file *output)
{
    unlink(path);

    FILE *out = fopen(path, "wxe");
    if (!out)
        return errno;

    errno = 0;
    int code = -output->write(out, output->subject);
    if (fflush(out) || ferror(out))
        code = errno ? errno : EIO;
    if (fclose(out) && !code)
        code = errno;
    return code;
}

static int write_probe(FILE *out, const void *text)
{
    fputs(text, out);
    return 0;
}

/* Blocks all signals, so that none leaves a temporary file behind. Returns the mask to restore. */
static sigset_t block_signals(void)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

int files_prepare(const char *folder, const struct output_file *outputs, size_t count,
                  struct error *error)
{
    int result = make_folder(folder, error);

    if (result)
        return result;
    for (size_t i = 0; i < count; i++) {
        struct file_path path = final_path(folder, &outputs[i]);
        struct stat status;

        if (!lstat(path.text, &status) && S_ISDIR(status.st_mode))
            return refuse(error, EISDIR, "write", path.text);
    }

    sigset_t before = block_signals();
    struct file_path probe = temp_path(folder, 0);
    int code = write_temp(probe.text, &(struct output_file){.write = write_probe, .subject = "\n"});
    unlink(probe.text);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code ? refuse(error, code, "write in", folder) : 0;
}

int files_refuse_existing(const char *folder, const char *name, const char *what,
                          struct error *error)
{
    if (!*folder || access(final_path(folder, &(struct output_file){.name = name}).text, F_OK))
        return 0;
    return error_set(error, EINVAL, "%.800s holds %s, which this would spoil; name another folder",
                     folder, what);
}

int files_write(const char *folder, const struct output_file *outputs, size_t count,
                struct error *error)
{
    sigset_t before = block_signals();
    int result = files_prepare(folder, outputs, count, error);

    for (size_t i = 0; i < count && !result; i++) {
        int code = write_temp(temp_path(folder, i).text, &outputs[i]);

        if (code)
            result = refuse(error, code, "write", final_path(folder, &outputs[i]).text);
    }
    for (size_t i = 0; i < count; i++) {
        struct file_path temp = temp_path(folder, i), path = final_path(folder, &outputs[i]);

        if (!result && rename(temp.text, path.text))
            result = refuse(error, errno, "replace", path.text);
        if (result)
            unlink(temp.text);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

int files_remove(const char *folder, const struct output_file *outputs, size_t count,
                 struct error *error)
{
    for (size_t i = count; i--;) {
        struct file_path path = final_path(folder, &outputs[i]);

        if (unlink(path.text) && errno != ENOENT)
            return refuse(error, errno, "remove", path.text);
    }
    return 0;
}

int json_output(FILE *out, const void *value)
{
    int failed = json_dumpf(value, out, JSON_INDENT(2) | JSON_REAL_PRECISION(12));

    fputc('\n', out);
    return failed && !ferror(out) ? -ENOMEM : 0;
}

int sheet_output(FILE *out, const void *sheet)
{
    sheet_write(out, sheet);
    return 0;
}

int stdout_flush(struct error *error)
{
    if (fflush(stdout) || ferror(stdout))
        return refuse(error, errno ? errno : EIO, "write", "standard output");
    return 0;
}
