/* The CPU's piece of a built file: the back end's text, with names of its own, and with pragmas in place of
 * the flags that it would be compiled with. */
#include "base/bits.h"
#include "runtime/export/export.h"

#include <string.h>

static const char support[] =
    "#include <stdio.h>\n"
    "\n"
    "/* Kernels count on integers that wrap, on memory that has no types, and on each rounding being as "
    "written. */\n"
    "#ifdef __clang__\n"
    "#pragma clang diagnostic ignored \"-Weverything\"\n"
    "#pragma clang fp contract(off)\n"
    "#else\n"
    "#pragma GCC optimize(\"O2\", \"wrapv\", \"no-strict-aliasing\", \"fp-contract=off\", "
    "\"no-math-errno\")\n"
    "#define PRAGMA(text) _Pragma(#text)\n"
    "#define QUIET(warning) PRAGMA(GCC diagnostic ignored warning)\n"
    "QUIET(\"-Wpragmas\") QUIET(\"-Wpedantic\") QUIET(\"-Wpsabi\") QUIET(\"-Wconversion\")\n"
    "QUIET(\"-Wsign-conversion\") QUIET(\"-Wsign-compare\") QUIET(\"-Wtype-limits\")\n"
    "QUIET(\"-Woverflow\") QUIET(\"-Wparentheses\") QUIET(\"-Wshadow\")\n"
    "QUIET(\"-Wmisleading-indentation\") QUIET(\"-Wuninitialized\") QUIET(\"-Wmaybe-uninitialized\")\n"
    "QUIET(\"-Wunused-parameter\") QUIET(\"-Wunused-variable\") QUIET(\"-Wunused-but-set-variable\")\n"
    "QUIET(\"-Wunused-value\") QUIET(\"-Wunused-function\") QUIET(\"-Wunused-label\")\n"
    "QUIET(\"-Wtautological-compare\") QUIET(\"-Wbool-compare\") QUIET(\"-Wbool-operation\")\n"
    "QUIET(\"-Wint-in-bool-context\") QUIET(\"-Wdiv-by-zero\") QUIET(\"-Wshift-negative-value\")\n"
    "QUIET(\"-Wshift-count-overflow\") QUIET(\"-Wshift-count-negative\") QUIET(\"-Warray-bounds\")\n"
    "QUIET(\"-Wstringop-overflow\") QUIET(\"-Wstringop-overread\") QUIET(\"-Wnonnull\")\n"
    "#endif\n"
    "#ifdef __FAST_MATH__\n"
    "#error \"these kernels give wrong results under -ffast-math\"\n"
    "#endif\n"
    "\n"
    "typedef struct Machine {\n"
    "    char unused;\n"
    "} Machine;\n"
    "\n"
    "static int examine_machine(Machine *machine)\n"
    "{\n"
    "    machine->unused = 0;\n"
    "#ifdef __x86_64__\n"
    "    __builtin_cpu_init();\n"
    "#endif\n"
    "    return TILEC_RUN_OK;\n"
    "}\n"
    "\n"
    "typedef struct Launch {\n"
    "    const uint64_t *arguments;\n"
    "    int32_t grid[3];\n"
    "    int (*print)(const char *, ...);\n"
    "} Launch;\n"
    "\n"
    "typedef const char *Entry(const void *launch, int64_t first, int64_t end, void *scratch);\n"
    "\n"
    "typedef struct Sharing {\n"
    "    Entry *entry;\n"
    "    Launch launch;\n"
    "    char *scratch;\n"
    "    size_t scratch_stride;\n"
    "    int64_t count, run_length, next;\n"
    "    int status;\n"
    "} Sharing;\n"
    "\n"
    "/* Programs are handed out in ascending runs, so one that waits for a lower one never waits in vain. "
    "*/\n"
    "static void take_runs(void *state, int thread)\n"
    "{\n"
    "    Sharing *sharing = (Sharing *)state;\n"
    "    uint64_t small[8] __attribute__((aligned(64)));\n"
    "    void *scratch = sharing->scratch_stride ? sharing->scratch + sharing->scratch_stride * "
    "(size_t)thread : (char *)small;\n"
    "    __builtin_memset(scratch, 0, sizeof small);\n"
    "    for (;;) {\n"
    "        int64_t first = __atomic_fetch_add(&sharing->next, sharing->run_length, __ATOMIC_RELAXED);\n"
    "        if (first >= sharing->count)\n"
    "            return;\n"
    "        if (sharing->entry(&sharing->launch, first, call_min(first + sharing->run_length, "
    "sharing->count), scratch))\n"
    "            __atomic_store_n(&sharing->status, TILEC_RUN_ASSERTION, __ATOMIC_RELAXED);\n"
    "    }\n"
    "}\n"
    "\n"
    "HELPER int run_programs(const tilec_run *run, size_t *needed, const uint64_t *arguments, const int64_t "
    "*grid,\n"
    "                        Entry *entry, size_t scratch_stride, int64_t granule, int (*print)(const char "
    "*, ...))\n"
    "{\n"
    "    int64_t count = grid[0] * grid[1] * grid[2];\n"
    "    int threads = run->parallel ? (int)call_min(call_max(run->thread_count, 1), count) : 1;\n"
    "    size_t size = scratch_stride ? scratch_stride * (size_t)threads + 63 : 0;\n"
    "    if (needed != NULL) {\n"
    "        *needed = size;\n"
    "        return TILEC_RUN_OK;\n"
    "    }\n"
    "    if (run->scratch_size < size)\n"
    "        return TILEC_RUN_SMALL_SCRATCH;\n"
    "    while (granule > 1 && granule * threads > count)\n"
    "        granule /= 2;\n"
    "    Sharing sharing = {entry, {arguments, {(int32_t)grid[0], (int32_t)grid[1], (int32_t)grid[2]}, "
    "print},\n"
    "                       (char *)(((uintptr_t)run->scratch + 63) / 64 * 64), scratch_stride, count,\n"
    "                       threads == 1 ? count : call_cdiv(count, 8 * threads * granule) * granule, 0, "
    "TILEC_RUN_OK};\n"
    "    if (threads == 1)\n"
    "        take_runs(&sharing, 0);\n"
    "    else\n"
    "        run->parallel(run->user, take_runs, &sharing, threads);\n"
    "    return sharing.status;\n"
    "}\n";

enum { SMALL_SCRATCH_BYTES = 64 };

static const char word_characters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";

/* A word or number, a string, or one other character. */
static size_t token_length(const char *at)
{
    size_t length = strspn(at, word_characters);
    if (*at != '"')
        return MAX(length, 1);
    for (length = 1; at[length] != '"' && at[length] != '\0'; length++)
        length += at[length] == '\\';
    return length + (at[length] == '"');
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_own_name(const char *word, size_t length)
{
    static const char *const keywords[] = {"char",    "const", "double",   "enum",   "float",  "inline",
                                           "int",     "long",  "short",    "signed", "static", "struct",
                                           "typedef", "union", "unsigned", "void"};
    for (int i = 0; i < COUNT_OF(keywords); i++)
        if (strlen(keywords[i]) == length && starts_with(word, keywords[i]))
            return false;
    return word[0] > '9' && strchr(word_characters, word[0]) != NULL && !starts_with(word, "__");
}

/* What the text defines for the whole file: its macros, and the names that stand outside all brackets. */
static Map file_scope_names(Context *context, const char *text)
{
    Map names = {0};
    int depth = 0;
    for (const char *at = text; *at != '\0';) {
        bool is_directive = *at == '#';
        const char *word = starts_with(at, "#define ") ? at + strlen("#define ") : at;
        if (depth == 0 && is_own_name(word, token_length(word)))
            *map_slot(context, &names, word, token_length(word)) = context;
        depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        at += is_directive ? strcspn(at, "\n") : token_length(at);
    }
    return names;
}

/* Also makes the entry static, and drops the `#line`s, which would go on to claim the rest of the file. */
static void append_renamed(Text *source, const char *prefix, const CpuKernel *kernel)
{
    Map names = file_scope_names(source->context, kernel->text);
    const char *entry = strstr(kernel->text, string_printf(source->context, "%s(", kernel->entry_name));
    ENSURE(source->context, entry != NULL);
    while (entry > kernel->text && entry[-1] != '\n')
        entry--;
    for (const char *at = kernel->text; *at != '\0';) {
        size_t length = token_length(at);
        if (at == entry)
            text_append(source, "static ");
        if (starts_with(at, "#line "))
            length = strcspn(at, "\n");
        else if (map_get(&names, at, length) != NULL)
            text_printf(source, "%s_%.*s", prefix, (int)length, at);
        else if (length == strlen("asm") && starts_with(at, "asm"))
            text_append(source, "__asm__");
        else
            text_append_bytes(source, at, length);
        at += length;
    }
}

static void note_print(Op *op, void *prints)
{
    *(bool *)prints |= op->opcode == OP_PRINT;
}

static void append_piece(Text *source, const char *name, const Compilation *compilation)
{
    const CpuKernel *kernel = &compilation->cpu;
    if (compilation->target.cpu.has_amx)
        fail_at(source->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                "a built function cannot use AMX, for which a process must ask; name a target without it");

    if (compilation->binding->call.switches & TILEC_COOPERATIVE)
        fail_at(source->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                "a function that is built for the CPU starts no thread, so it cannot be cooperative");

    /* Every chip with AVX2 has F16C, which not every compiler can ask about. */
    Text features = {.context = source->context}, tests = features;
    for (const char *const *flag = kernel->flags; *flag != NULL; flag++) {
        if (!starts_with(*flag, "-m") || strchr(*flag, '=') != NULL)
            continue;
        text_printf(&features, "%s%s", features.length > 0 ? "," : "", *flag + 2);
        if (strcmp(*flag, "-mf16c") != 0)
            text_printf(&tests, " ||\n        !__builtin_cpu_supports(\"%s\")", *flag + 2);
    }
    bool is_for_x86 = features.length > 0, prints = false;
    if (is_for_x86)
        text_printf(source,
                    "#ifdef __x86_64__\n#ifdef __clang__\n"
                    "#pragma clang attribute push(__attribute__((target(\"%s\"))), apply_to = function)\n"
                    "#else\n#pragma GCC push_options\n#pragma GCC target(\"%s\")\n#endif\n",
                    text_string(&features), text_string(&features));
    append_renamed(source, name, kernel);
    if (is_for_x86)
        text_append(
            source,
            "\n#ifdef __clang__\n#pragma clang attribute pop\n#else\n#pragma GCC pop_options\n#endif\n");

    walk_ops(compilation->optimized->body, note_print, &prints);
    size_t stride = (size_t)round_up((int64_t)kernel->scratch_bytes, SMALL_SCRATCH_BYTES);
    text_printf(
        source,
        "\nstatic const char *%s_entry(const void *launch, int64_t first, int64_t end, void *scratch)\n{\n"
        "    return %s_%s(launch, first, end, scratch);\n}\n\n"
        "static int %s(" PIECE_PARAMETERS ")\n{\n"
        "    if (machine == NULL%s)\n        return NOT_THIS_ONE;\n"
        "    return run_programs(run, needed, arguments, grid, %s_entry, %zu, %d, %s);\n}\n",
        name, name, kernel->entry_name, name, text_string(&tests), name,
        stride > SMALL_SCRATCH_BYTES ? stride : 0, MAX(kernel->run_length, 1), prints ? "printf" : "NULL");
    if (is_for_x86)
        text_printf(source, "#else\n#define %s(...) NOT_THIS_ONE\n#endif\n", name);
}

const Exporter cpu_exporter = {.support = support, .append_piece = append_piece};
