/* The CPU's piece of a built file: the back end's text, with names of its own, and with pragmas in place of
 * the flags that it would be compiled with. */
#include "base/bits.h"
#include "runtime/export/export.h"

#include <string.h>

static const char support[] =
#include "cpu.c.inc"
    ;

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
        "    return %s_%s(launch, first, end, scratch, 0);\n}\n\n"
        "static int %s(" PIECE_PARAMETERS ")\n{\n"
        "    if (machine == NULL%s)\n        return NOT_THIS_ONE;\n"
        "    return run_programs(run, needed, arguments, grid, %s_entry, %zu, %d, %s);\n}\n",
        name, name, kernel->entry_name, name, text_string(&tests), name,
        stride > SMALL_SCRATCH_BYTES ? stride : 0, MAX(kernel->run_length, 1), prints ? "printf" : "NULL");
    if (is_for_x86)
        text_printf(source, "#else\n#define %s(...) NOT_THIS_ONE\n#endif\n", name);
}

const Exporter cpu_exporter = {.support = support, .append_piece = append_piece};
