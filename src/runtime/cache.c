/* An entry is one file, named after its key's hash: the value, the whole key, and a footer. The value comes
 * first so that a shared object can be loaded from where it lies. Entries appear by rename and are never
 * changed, so readers take no lock. A hit renews the file's time, and the oldest go when there are too
 * many. */
#include "runtime/cache.h"

#include "base/list.h"
#include "base/map.h"
#include "base/text.h"
#include "runtime/report.h"
#include "runtime/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_LIMIT_MIB = 1024, NAME_DIGITS = 16, SWEEPS_PER_FILL = 16, STALE_SECONDS = 3600 };

static const char format_name[8] = "tilec 1";
static const char *const suffixes[CACHE_KIND_COUNT] = {".so", ".tuned"};

typedef struct Footer {
    uint64_t value_size, value_hash, key_hash;
    char format[sizeof format_name];
} Footer;

static const char *choose_folder(Context *context)
{
    const char *chosen = setting("TILEC_CACHE_DIR"), *base = setting("XDG_CACHE_HOME"),
               *home = setting("HOME");
    if (chosen != NULL)
        return chosen;
    if (base != NULL && base[0] == '/')
        return string_printf(context, "%s/tilec", base);
    struct passwd user, *found = NULL;
    char strings[2048];
    if (home == NULL && getpwuid_r(geteuid(), &user, strings, sizeof strings, &found) == 0 && found != NULL)
        home = user.pw_dir;
    return string_printf(context, "%s/.cache/tilec", home ? home : "");
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

static void warn_unusable(Context *context, const char *folder, const char *reason)
{
    static _Atomic uint64_t last_folder; /* global, so that a process is told once and not for each kernel */
    uint64_t hash = hash_bytes(folder, strlen(folder));
    if (atomic_exchange(&last_folder, hash) != hash)
        warn_at(context, NO_SPAN,
                "cannot keep compiled kernels in %s: %s. Each process will compile them again; set "
                "TILEC_CACHE_DIR to a folder of your own",
                folder, reason);
}

/* Entries lie in a folder of the user's own inside the chosen one, which may therefore be shared. */
static const char *own_folder(Context *context, const char *chosen)
{
    return string_printf(context, "%s/user-%ju", chosen, (uintmax_t)geteuid());
}

/* Returns what is wrong with the folder, or NULL. */
static const char *prepare_folder(Context *context, const char *chosen)
{
    const char *folder = own_folder(context, chosen);
    struct stat outer, inner;
    if (!folder_make(context, folder) || stat(chosen, &outer) != 0 || lstat(folder, &inner) != 0)
        return strerror(errno);
    bool can_be_swapped = (outer.st_mode & S_IWOTH) && !(outer.st_mode & S_ISVTX);
    if (can_be_swapped || (outer.st_uid != geteuid() && outer.st_uid != 0 && geteuid() != 0) ||
        !S_ISDIR(inner.st_mode) || !is_private(&inner))
        return "another user could write there";
    return NULL;
}

Cache cache_open(Context *context)
{
    int64_t limit = setting_integer(context, "TILEC_CACHE_MIB", DEFAULT_LIMIT_MIB, 0, INT32_MAX);
    Cache cache = {.context = context, .size_limit = (uint64_t)limit << 20};
    if (limit == 0)
        return cache;
    const char *chosen = choose_folder(context), *fault = prepare_folder(context, chosen);
    if (fault != NULL)
        warn_unusable(context, chosen, fault);
    else
        cache.folder = own_folder(context, chosen);
    return cache;
}

static const char *entry_path(const Cache *cache, CacheKind kind, Bytes key)
{
    return string_printf(cache->context, "%s/%016" PRIx64 "%s", cache->folder, hash_bytes(key.data, key.size),
                         suffixes[kind]);
}

static CacheEntry read_entry(Context *context, const char *path)
{
    struct stat status;
    Footer footer;
    Bytes file = file_read(context, path, &status);
    if (file.data == NULL || file.size < sizeof footer || !is_private(&status))
        return (CacheEntry){0};
    size_t size = file.size - sizeof footer;
    memcpy(&footer, file.data + size, sizeof footer);
    if (memcmp(footer.format, format_name, sizeof format_name) != 0 || footer.value_size > size)
        return (CacheEntry){0};
    Bytes value = {file.data, footer.value_size}, key = {file.data + value.size, size - value.size};
    if (hash_bytes(value.data, value.size) != footer.value_hash ||
        hash_bytes(key.data, key.size) != footer.key_hash)
        return (CacheEntry){0};
    return (CacheEntry){.key = key, .value = value, .path = path};
}

CacheEntry cache_get(const Cache *cache, CacheKind kind, Bytes key)
{
    if (cache->folder == NULL)
        return (CacheEntry){0};
    CacheEntry entry = read_entry(cache->context, entry_path(cache, kind, key));
    if (entry.path == NULL || entry.key.size != key.size || memcmp(entry.key.data, key.data, key.size) != 0)
        return (CacheEntry){0};
    utimensat(AT_FDCWD, entry.path, NULL, 0);
    return entry;
}

typedef struct File {
    const char *path;
    CacheKind kind; /* CACHE_KIND_COUNT for the draft of an entry */
    uint64_t size;
    time_t used;
} File;

typedef LIST(File) Files;

static void close_folder(void *folder)
{
    closedir(folder);
}

/* Lists only what has the name of an entry or of its draft, so that nothing else is ever removed. */
static Files list_files(const Cache *cache)
{
    Files files = {0};
    DIR *folder = cache->folder ? opendir(cache->folder) : NULL;
    if (folder == NULL)
        return files;
    context_defer(cache->context, close_folder, folder);
    for (const struct dirent *found; (found = readdir(folder)) != NULL;) {
        const char *name = found->d_name;
        struct stat status;
        if (strspn(name, "0123456789abcdef") != NAME_DIGITS || name[NAME_DIGITS] != '.' ||
            fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        File file = {.path = string_printf(cache->context, "%s/%s", cache->folder, name),
                     .size = (uint64_t)status.st_size,
                     .used = status.st_mtime};
        while (file.kind < CACHE_KIND_COUNT && strcmp(name + NAME_DIGITS, suffixes[file.kind]) != 0)
            file.kind++;
        LIST_PUSH(cache->context, &files, file);
    }
    return files;
}

static int newest_first(const void *left, const void *right)
{
    time_t a = ((const File *)left)->used, b = ((const File *)right)->used;
    return (a < b) - (a > b);
}

/* Leaves room for what is written before the next sweep, and removes the drafts of writers that died. */
static void sweep(const Cache *cache)
{
    Files files = list_files(cache);
    if (files.count > 0)
        qsort(files.items, (size_t)files.count, sizeof(File), newest_first);
    uint64_t kept = 0, room = cache->size_limit / 4 * 3;
    for (int i = 0; i < files.count; i++) {
        const File *file = &files.items[i];
        kept += file->size;
        if (file->kind == CACHE_KIND_COUNT ? time(NULL) - file->used > STALE_SECONDS : kept > room)
            unlink(file->path);
    }
}

/* Listing the folder is too slow for every write. Each process adds what it wrote to a tally that all share,
 * the length of a file with one byte for each KiB, and whoever finds it long enough sweeps. */
static bool is_sweep_due(const Cache *cache, size_t written)
{
    static const char marks[1024];
    const char *path = string_printf(cache->context, "%s/written", cache->folder);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return true;
    size_t count = written / 1024 + 1;
    bool is_due = count > sizeof marks || write(file, marks, count) < 0 ||
                  (uint64_t)lseek(file, 0, SEEK_CUR) * 1024 >= cache->size_limit / SWEEPS_PER_FILL;
    close(file);
    if (is_due)
        unlink(path);
    return is_due;
}

const char *cache_put(const Cache *cache, CacheKind kind, Bytes key, Bytes value)
{
    if (cache->folder == NULL)
        return NULL;
    Footer footer = {.value_size = value.size,
                     .value_hash = hash_bytes(value.data, value.size),
                     .key_hash = hash_bytes(key.data, key.size)};
    memcpy(footer.format, format_name, sizeof format_name);
    if (is_sweep_due(cache, value.size + key.size))
        sweep(cache);
    const char *path = entry_path(cache, kind, key);
    Bytes parts[] = {value, key, {(const char *)&footer, sizeof footer}};
    if (file_replace(cache->context, path, parts, COUNT_OF(parts)))
        return path;
    warn_unusable(cache->context, cache->folder, strerror(errno));
    return NULL;
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const File *)left)->path, ((const File *)right)->path);
}

void cache_visit(const Cache *cache, CacheKind kind, void (*visit)(void *, CacheEntry), void *argument)
{
    Files files = list_files(cache);
    if (files.count > 0)
        qsort(files.items, (size_t)files.count, sizeof(File), by_path);
    for (int i = 0; i < files.count; i++) {
        if (files.items[i].kind != kind)
            continue;
        CacheEntry entry = read_entry(cache->context, files.items[i].path);
        if (entry.path != NULL)
            visit(argument, entry);
    }
}

static void query(Context *context, void *result)
{
    Cache cache = cache_open(context);
    tilec_cache_info info = {.size_limit = cache.size_limit};
    snprintf(info.path, sizeof info.path, "%s", choose_folder(context));
    Files files = list_files(&cache);
    for (int i = 0; i < files.count; i++) {
        info.size += files.items[i].size;
        info.code_count += files.items[i].kind == CACHE_LIBRARY;
        info.record_count += files.items[i].kind == CACHE_RECORD;
    }
    copy_sized_out(result, &info, sizeof info);
}

tilec_status tilec_cache_query(tilec_cache_info *info, tilec_report **report)
{
    report_begin(report);
    return run_reporting(query, info, report);
}

static void clear(Context *context, void *unused)
{
    (void)unused;
    Cache cache = cache_open(context);
    Files files = list_files(&cache);
    for (int i = 0; i < files.count; i++)
        if (unlink(files.items[i].path) != 0 && errno != ENOENT)
            fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "cannot remove %s: %s", files.items[i].path,
                    strerror(errno));
}

tilec_status tilec_cache_clear(tilec_report **report)
{
    report_begin(report);
    return run_reporting(clear, NULL, report);
}
