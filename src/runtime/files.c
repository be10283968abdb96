#include "runtime/files.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 256 << 20 };

Bytes bytes_of_string(const char *string)
{
    return (Bytes){string, strlen(string)};
}

static void close_keeping_errno(int file)
{
    int reason = errno;
    close(file);
    errno = reason;
}

Bytes file_read(Context *context, const char *path, struct stat *status)
{
    struct stat unwanted;
    status = status ? status : &unwanted;
    if (stat(path, status) != 0)
        return (Bytes){0};
    if (!S_ISREG(status->st_mode) || status->st_size > MAX_FILE_BYTES) {
        errno = S_ISDIR(status->st_mode) ? EISDIR : S_ISREG(status->st_mode) ? EFBIG : EINVAL;
        return (Bytes){0};
    }

    /* Allocating may jump, so it comes before the file is open. */
    size_t room = (size_t)status->st_size, size = 0;
    char *data = allocate(context, room + 1, 1);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return (Bytes){0};
    bool failed = fstat(file, status) != 0;
    while (!failed && size < room) {
        ssize_t count = read(file, data + size, room - size);
        if (count == 0)
            break;
        failed = count < 0 && errno != EINTR;
        size += count > 0 ? (size_t)count : 0;
    }
    close_keeping_errno(file);
    return failed ? (Bytes){0} : (Bytes){data, size};
}

static bool write_all(int file, Bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(file, bytes.data + done, bytes.size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool file_replace(Context *context, const char *path, const Bytes *parts, int part_count)
{
    char *draft = (char *)string_printf(context, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return false;
    bool written = true;
    for (int i = 0; written && i < part_count; i++)
        written = write_all(file, parts[i]);
    if (!written)
        close_keeping_errno(file);
    else if (close(file) == 0 && rename(draft, path) == 0)
        return true;
    int reason = errno;
    unlink(draft);
    errno = reason;
    return false;
}

bool folder_make(Context *context, const char *path)
{
    if (mkdir(path, S_IRWXU) == 0 || errno == EEXIST)
        return true;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || slash == NULL || slash == path)
        return false;
    return folder_make(context, string_copy(context, path, (size_t)(slash - path))) &&
           (mkdir(path, S_IRWXU) == 0 || errno == EEXIST);
}

static void remove_folder(void *path)
{
    DIR *folder = opendir(path);
    if (folder != NULL) {
        for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
            unlinkat(dirfd(folder), entry->d_name, 0);
        closedir(folder);
    }
    rmdir(path);
}

const char *folder_make_temporary(Context *context, const char *parent)
{
    char *path = (char *)string_printf(context, "%s/tilec-XXXXXX", parent);
    if (mkdtemp(path) == NULL)
        return NULL;
    context_defer(context, remove_folder, path);
    return path;
}
