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

/* A version is its function's first with `changes` written after it, but has no condition unless it says
 * so. */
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

static tilec_build_entry *make_entry(const Options *options)
{
    Job *job = reserve(1, sizeof *job);
    *job = prepare_job(options);
    if (options->grid == NULL && !tilec_kernel_definition(job->kernel)->is_tensorir)
        quit(EXIT_USAGE, "each function needs its grid, as in --grid 'cdiv(n,BLOCK)'");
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

typedef struct Request {
    tilec_build_request build;
    const tilec_build_entry **entries;
    const char *stem;
} Request;

static void note_shared_options(Request *request, const Options *options)
{
    request->stem = options->output != NULL ? options->output : request->stem;
    if (options->target != NULL)
        set_targets(&request->build, options->target);
    if (options->tuning_file != NULL) {
        size_t size;
        const char *bytes = read_file(options->tuning_file, &size);
        request->build.tuning_records = copy_text(bytes, size);
    }
}

static void read_command_line(Request *request, int count, char **words)
{
    request->entries = (const tilec_build_entry **)reserve((size_t)count, sizeof(void *));
    Group first = {0};
    for (char **next = words + LEADING_WORDS; next <= words + count; next++) {
        Group group = {.words = next};
        for (; *next != NULL && !is_separator(*next); next++)
            group.count++;
        bool is_change = strcmp(group.words[-1], "--also") == 0;
        first = is_change ? first : group;
        Options options = parse_version(words, first, is_change ? group : (Group){0});
        request->entries[request->build.entry_count++] = make_entry(&options);
        note_shared_options(request, &options);
    }
}

/* Whether two calls of a kernel could be those of one C function. */
static bool have_same_types(const tilec_value *a, const tilec_value *b, size_t count)
{
    bool are_same = true;
    for (size_t i = 0; are_same && i < count; i++)
        are_same = a[i].kind == b[i].kind && a[i].dtype == b[i].dtype &&
                   (!has_items(&a[i]) ||
                    (a[i].as.tuple.count == b[i].as.tuple.count &&
                     have_same_types(a[i].as.tuple.items, b[i].as.tuple.items, a[i].as.tuple.count)));
    return are_same;
}

/* A recorded launch joins the first function of its kernel that has its types, and nothing yet for its
 * integers. */
static const char *name_for_launch(const Request *request, const Options *launches,
                                   const tilec_build_entry *entry)
{
    const Options *own = &launches[request->build.entry_count];
    size_t size = strlen(own->kernel) + 32;
    char *name = reserve(size, 1);
    bool is_taken = true;
    for (int number = 1; is_taken; number++) {
        snprintf(name, size, number == 1 ? "%s" : "%s_%d", own->kernel, number);
        is_taken = false;
        for (size_t i = 0; i < request->build.entry_count; i++) {
            const tilec_call *other = request->entries[i]->call;
            is_taken |= strcmp(request->entries[i]->function, name) == 0 &&
                        (strcmp(launches[i].operands.items[0], own->operands.items[0]) != 0 ||
                         strcmp(launches[i].when, own->when) == 0 ||
                         other->argument_count != entry->call->argument_count ||
                         !have_same_types(other->arguments, entry->call->arguments, other->argument_count));
        }
    }
    return name;
}

static Group split_at_tabs(const char *line, size_t length)
{
    Group group = {.words = (char **)reserve(length + 1, sizeof(char *))};
    char *rest = copy_text(line, length);
    while ((group.words[group.count] = strsep(&rest, "\t")) != NULL)
        group.count++;
    return group;
}

static void read_recording(Request *request, const Options *options, char **program)
{
    static const char opening[] = "tilec launch 1\t";
    size_t size, line_count = 1;
    const char *path = options->operands.items[0], *bytes = read_file(path, &size),
               *text = copy_text(bytes, size);
    for (size_t i = 0; i < size; i++)
        line_count += text[i] == '\n';
    request->entries = (const tilec_build_entry **)reserve(line_count, sizeof(void *));
    Options *launches = reserve(line_count, sizeof *launches);
    note_shared_options(request, options);
    for (const char *line = text; *line != '\0'; line += strspn(line, "\r\n")) {
        size_t length = strcspn(line, "\r\n");
        if (strncmp(line, opening, strlen(opening)) != 0)
            quit(EXIT_USAGE, "%s is not a file that TILEC_RECORD wrote, or is of a later version", path);
        if (memmem(text, (size_t)(line - text), line, length + 1) ==
            NULL) { /* else another process had it too */
            Options *launch = &launches[request->build.entry_count];
            *launch = parse_version(program, split_at_tabs(line + strlen(opening), length - strlen(opening)),
                                    (Group){0});
            if (launch->kernel == NULL || launch->when == NULL)
                quit(EXIT_USAGE, "each launch in %s needs its --kernel and its --when", path);
            tilec_build_entry *entry = make_entry(launch);
            entry->function = launch->name != NULL ? launch->name : name_for_launch(request, launches, entry);
            request->entries[request->build.entry_count++] = entry;
        }
        line += length;
    }
}

void build(int count, char **words)
{
    Request request = {.build = {.struct_size = sizeof request.build}};
    bool is_recorded = false;
    for (int i = LEADING_WORDS; i < count; i++)
        is_recorded |= strcmp(words[i], "--recorded") == 0;
    if (is_recorded) {
        Options options = parse_options(count, words);
        read_recording(&request, &options, words);
    } else {
        read_command_line(&request, count, words);
    }
    const char *stem = request.stem;
    if (stem == NULL)
        quit(EXIT_USAGE, "say where to write, as in --output kernels for kernels.c and kernels.h");
    request.build.name = strrchr(stem, '/') != NULL ? strrchr(stem, '/') + 1 : stem;
    request.build.entries = request.entries;

    char *source, *header;
    tilec_report *report;
    settle(tilec_build(&request.build, &source, &header, &report), &report);
    write_result(stem, ".c", source);
    write_result(stem, ".h", header);
    for (size_t i = 0; i < request.build.entry_count; i++)
        tilec_kernel_destroy(request.entries[i]->kernel);
}
