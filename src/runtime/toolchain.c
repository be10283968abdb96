#include "runtime/toolchain.h"

#include "base/list.h"
#include "base/text.h"
#include "runtime/cache.h"
#include "runtime/settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

typedef LIST(const char *) Words;

static Toolchain examine(Context *context, const char *path)
{
    struct stat status;
    char resolved[PATH_MAX];
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || access(path, X_OK) != 0 ||
        realpath(path, resolved) == NULL)
        return (Toolchain){0};
    return (Toolchain){.program = path,
                       .is_gcc = strstr(strrchr(resolved, '/'), "gcc") != NULL,
                       .identity = string_printf(context, "%s %jd %jd", resolved, (intmax_t)status.st_size,
                                                 (intmax_t)status.st_mtime)};
}

/* Relative folders are passed over, so that the working folder never supplies the compiler. */
static Toolchain search(Context *context, const char *name)
{
    if (strchr(name, '/') != NULL)
        return examine(context, name);
    const char *folders = getenv("PATH");
    Toolchain found = {0};
    for (const char *at = folders ? folders : "/usr/bin:/bin"; found.program == NULL && *at != '\0';) {
        int length = (int)strcspn(at, ":");
        if (*at == '/')
            found = examine(context, string_printf(context, "%.*s/%s", length, at, name));
        at += length + (at[length] == ':');
    }
    return found;
}

Toolchain toolchain_find(Context *context)
{
    static const char *const names[] = {"cc", "gcc", "clang"};
    if (setting("TILEC_CC") != NULL)
        return search(context, setting("TILEC_CC"));
    Toolchain found = {0};
    for (int i = 0; found.program == NULL && i < COUNT_OF(names); i++)
        found = search(context, names[i]);
    return found;
}

/* Starts a program with no shell between, and with none of the signals blocked that a worker thread blocks.
 * Returns 0 or an error number. */
static int spawn(pid_t *child, const char *const *words, const char *log)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    int error = posix_spawn_file_actions_init(&files);
    if (error != 0)
        return error;
    if ((error = posix_spawnattr_init(&attributes)) == 0) {
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
        if (posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) != 0 ||
            posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY | O_CREAT,
                                             S_IRUSR | S_IWUSR) != 0 ||
            posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO) != 0)
            error = ENOMEM;
        else
            error = posix_spawn(child, words[0], &files, &attributes, (char *const *)words, environment());
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static void run_compiler(Context *context, const char *const *words, const char *log)
{
    pid_t child;
    int error = spawn(&child, words, log), outcome = 0;
    if (error != 0)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "cannot start the C compiler %s: %s", words[0],
                strerror(error));

    /* A host that ignores SIGCHLD takes the outcome away; the output is then the only evidence. */
    while (waitpid(child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(outcome))
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
                "the C compiler %s was stopped by signal %d; try again, or name another with TILEC_CC",
                words[0], WTERMSIG(outcome));
    if (WEXITSTATUS(outcome) == 0)
        return;
    const char *said = file_read(context, log, NULL).data;
    fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
            "the C compiler %s failed with status %d; TILEC_CC names another. It said:\n%s", words[0],
            WEXITSTATUS(outcome), said ? said : "");
}

/* Returns the library's path, or NULL if its source could not be written under `parent`. */
static const char *compile_under(Context *context, const char *parent, Words command, const char *text)
{
    const char *folder = parent ? folder_make_temporary(context, parent) : NULL;
    if (folder == NULL)
        return NULL;
    const char *source = string_printf(context, "%s/kernel.c", folder);
    const char *library = string_printf(context, "%s/kernel.so", folder);
    Bytes contents = bytes_of_string(text);
    if (!file_replace(context, source, &contents, 1))
        return NULL;
    const char *ending[] = {"-o", library, source, "-lm", NULL};
    for (int i = 0; i < COUNT_OF(ending); i++)
        LIST_PUSH(context, &command, ending[i]);
    run_compiler(context, command.items, string_printf(context, "%s/log", folder));
    return library;
}

static const char *compile(Context *context, const Cache *cache, Words command, const char *text)
{
    const char *temporary = setting("TMPDIR") ? setting("TMPDIR") : "/tmp";
    const char *library = compile_under(context, temporary, command, text);
    int reason = errno;
    library = library ? library : compile_under(context, cache->folder, command, text);
    if (library == NULL)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
                "cannot write the kernel's C source under %s: %s; set TMPDIR to a folder with room",
                temporary, strerror(reason));
    return library;
}

static void *open_library(const char *path)
{
    return path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

void *toolchain_load(Context *context, const char *text, const char *const *flags,
                     const char *const *gcc_flags)
{
    Toolchain toolchain = toolchain_find(context);
    if (toolchain.program == NULL)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "the C compiler has gone; install gcc or clang");
    Words command = {0};
    const char *start[] = {toolchain.program, "-shared", "-fPIC", "-pipe"};
    for (int i = 0; i < COUNT_OF(start); i++)
        LIST_PUSH(context, &command, start[i]);
    for (; *flags != NULL; flags++)
        LIST_PUSH(context, &command, *flags);
    for (; toolchain.is_gcc && *gcc_flags != NULL; gcc_flags++)
        LIST_PUSH(context, &command, *gcc_flags);

    struct utsname machine = {0};
    uname(&machine);
    Text whole = {.context = context};
    text_printf(&whole, "%s %s %s", machine.sysname, machine.machine, toolchain.identity);
    for (int i = 1; i < command.count; i++)
        text_printf(&whole, " %s", command.items[i]);
    text_printf(&whole, "\n%s", text);
    Bytes key = {whole.bytes, whole.length};

    Cache cache = cache_open(context);
    void *handle = open_library(cache_get(&cache, CACHE_LIBRARY, key).path);
    if (handle != NULL)
        return handle;

    /* The cache's copy is preferred because it stays, for debuggers and profilers to read. */
    const char *built = compile(context, &cache, command, text);
    Bytes library = file_read(context, built, NULL);
    if (library.data != NULL)
        handle = open_library(cache_put(&cache, CACHE_LIBRARY, key, library));
    if (handle == NULL && (handle = open_library(built)) == NULL)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "cannot load what the C compiler %s built: %s",
                toolchain.program, dlerror());
    return handle;
}
