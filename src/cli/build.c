/* `tilec build`. Its command line is several, one for each version of each function, with --next or --also
 * between them. */
#include "job.h"

#include <stdio.h>
#include <string.h>

enum { LEADING_WORDS = 2 }; /* the program and the command */

typedef struct Group {
    char **words;
    size_t count;
} Group;

static bool is_separator(const char *word)
{
    return strcmp(word, "--next") == 0 || strcmp(word, "--also") == 0;
}

static bool have_one_name(const char *a, const char *b)
{
    size_t length = strcspn(a, "=");
    return a[length] == '=' && strncmp(a, b, length + 1) == 0;
}

static void keep_last_of_each_name(Words *operands)
{
    size_t kept = 1; /* the file */
    for (size_t i = 1; i < operands->count; i++) {
        size_t place = 1;
        while (place < kept && !have_one_name(operands->items[place], operands->items[i]))
            place++;
        operands->items[place] = operands->items[i];
        kept += place == kept;
    }
    operands->count = kept;
}

/* A version is its function's first with `changes` written after it, but has no condition unless it says so.
 */
static Options parse_version(char **program, Group first, Group changes)
{
    char **words = (char **)reserve(LEADING_WORDS + first.count + changes.count + 2, sizeof *words);
    size_t count = 0;
    const Group parts[] = {
        {program, LEADING_WORDS}, first, {(char *[]){"--when="}, changes.words != NULL}, changes};
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++)
        for (size_t i = 0; i < parts[part].count; i++)
            words[count++] = parts[part].words[i];
    Options options = parse_options((int)count, words);
    if (changes.words != NULL)
        keep_last_of_each_name(&options.operands);
    return options;
}

static const tilec_build_entry *make_entry(const Options *options)
{
    if (options->grid == NULL)
        quit(EXIT_USAGE, "each function needs its grid, as in --grid 'cdiv(n,BLOCK)'");
    Job *job = reserve(1, sizeof *job);
    *job = prepare_job(options);
    tilec_build_entry *entry = reserve(1, sizeof *entry);
    *entry = (tilec_build_entry){
        .struct_size = sizeof *entry,
        .function = options->name,
        .kernel = job->kernel,
        .call = &job->call,
        .condition = options->when != NULL && options->when[0] != '\0' ? options->when : NULL};
    return entry;
}

static void set_targets(tilec_build_request *request, const char *list)
{
    const char **targets = (const char **)reserve(strlen(list) + 1, sizeof *targets);
    request->targets = targets;
    request->target_count = 0;
    for (const char *at = list; *at != '\0'; at += *at == ',') {
        targets[request->target_count++] = copy_text(at, strcspn(at, ","));
        at += strcspn(at, ",");
    }
}

static void write_result(const char *stem, const char *suffix, char *text)
{
    size_t size = strlen(stem) + strlen(suffix) + 1;
    char *path = reserve(size, 1);
    snprintf(path, size, "%s%s", stem, suffix);
    write_file(path, text, strlen(text), "", 0);
    tilec_free(text);
}

void build(int count, char **words)
{
    const tilec_build_entry **entries = (const tilec_build_entry **)reserve((size_t)count, sizeof(void *));
    tilec_build_request request = {.struct_size = sizeof request, .entries = entries};
    const char *stem = NULL;
    Group first = {0};
    for (char **next = words + LEADING_WORDS; next <= words + count; next++) {
        Group group = {.words = next};
        for (; *next != NULL && !is_separator(*next); next++)
            group.count++;
        bool is_change = strcmp(group.words[-1], "--also") == 0;
        first = is_change ? first : group;
        Options options = parse_version(words, first, is_change ? group : (Group){0});
        entries[request.entry_count++] = make_entry(&options);
        stem = options.output != NULL ? options.output : stem;
        if (options.target != NULL)
            set_targets(&request, options.target);
    }
    if (stem == NULL)
        quit(EXIT_USAGE, "say where to write, as in --output kernels for kernels.c and kernels.h");
    request.name = strrchr(stem, '/') != NULL ? strrchr(stem, '/') + 1 : stem;

    char *source, *header;
    tilec_report *report;
    settle(tilec_build(&request, &source, &header, &report), &report);
    write_result(stem, ".c", source);
    write_result(stem, ".h", header);
    for (size_t i = 0; i < request.entry_count; i++)
        tilec_kernel_destroy(entries[i]->kernel);
}
