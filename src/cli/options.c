/* One table of commands and one of options, from which both the parser and the help are made. */
#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VALUES_HELP                                                                           \
    "\nAn ARGUMENT is NAME=VALUE, or a VALUE for the next parameter in order:\n"              \
    "  x.npy                 a tensor from a file, which is never changed\n"                  \
    "  'float32[64,128]'     a tensor of zeros\n"                                             \
    "  'bfloat16(x.npy)'     a file's bytes as another type of the same width\n"              \
    "  'descriptor(x.npy,(64,64))'\n"                                                         \
    "                        a tensor descriptor, with its block's shape\n"                   \
    "  3  -0.5  'int64(3)'   numbers: int32 (or int64, if need be) and float32 unless told\n" \
    "  True  False  None  float16  relu  '(1,2)'\n"                                           \
    "                        other constants: a type, a string (in quotes unless one word), a tuple\n"

static const struct CommandInfo {
    Command command;
    const char *name, *usage, *summary, *notes;
} commands[] = {
    {COMMAND_RUN, "run", "FILE.py [ARGUMENT...] --grid GRID", "run a kernel",
     VALUES_HELP "\nWithout --save, the tensors that the kernel writes are printed.\n\nExample:\n"
                 "  tilec run add.py x.npy y.npy 'float32[1000]' n=1000 BLOCK=256 \\\n"
                 "      --grid 'cdiv(n,BLOCK)' --save out=sum.npy\n"},
    {COMMAND_EMIT, "emit", "FILE.py [ARGUMENT...] [--format FORMAT]", "print a kernel's IR, C or PTX",
     VALUES_HELP
     "\nThe code is specialised for the arguments, as a launch's is. It needs no GPU or C compiler.\n"
     "\nExample:\n"
     "  tilec emit add.py 'fp32[]' 'fp32[]' 'fp32[]' n=1000 BLOCK=256 --format ptx\n"},
    {COMMAND_EXPLAIN, "explain", "FILE.py [ARGUMENT...]", "say what became of each line of a kernel, and why",
     VALUES_HELP
     "\nThe registers that a thread takes are the driver's choice, so they are shown with --device cuda.\n"
     "\nExample:\n  tilec explain add.py 'fp32[]' 'fp32[]' 'fp32[]' n=1000 BLOCK=256 --target sm_90\n"},
    {COMMAND_BENCH, "bench", "FILE.py [ARGUMENT...] --grid GRID",
     "time a kernel against the machine's ceilings",
     VALUES_HELP
     "\nA kernel with @autotune gets a line for each configuration. The ceilings are those of a large copy,\n"
     "and of a matrix product whose operands stay put, both timed now.\n"
     "\nExample:\n"
     "  tilec bench add.py 'fp32[9999999]' 'fp32[9999999]' 'fp32[9999999]' n=9999999 BLOCK=1024 \\\n"
     "      --grid 'cdiv(n,BLOCK)' --flops n\n"},
    {COMMAND_BUILD, "build", "--output STEM FILE.py [ARGUMENT...] --grid GRID [--also ...] [--next ...]",
     "turn kernels into a .c and a .h that need no tilec",
     "  --also CHANGE...      another version of the function: the first, with these arguments and options\n"
     "  --next FILE.py ...    another function\n" VALUES_HELP
     "\nGive the arguments of a typical call. Constants are fixed, and the rest become the function's. It "
     "is\n"
     "fastest for arguments like those, and right for all.\n"
     "\nExample:\n"
     "  tilec build --output add add.py 'fp32[]' 'fp32[]' 'fp32[]' n=1024 BLOCK=256 --grid 'cdiv(n,BLOCK)' "
     "\\\n"
     "      --when 'n < 100000' --also BLOCK=2048\n"},
    {COMMAND_LAYOUT, "layout", "LAYOUT SHAPE", "draw a Gluon layout",
     "\nA distributed layout shows the thread and register of each element, and a shared one its "
     "bank.\n\nExamples:\n"
     "  tilec layout 'BlockedLayout([1,2],[8,4],[2,1],[1,0])' 16,8\n"
     "  tilec layout 'SwizzledSharedLayout(1,1,8,[1,0])' 32,32 --output banks.svg \\\n"
     "      --access 'BlockedLayout([1,1],[32,1],[1,4],[0,1])'\n"},
    {COMMAND_REINDENT, "reindent", "FILE", "restore the indentation of pasted TVMScript",
     "\nEach statement goes as far out as it can. A warning marks each that could also go further in.\n"},
    {COMMAND_INFO, "info", "[--json]", "show the devices that tilec finds, and what it needs for each", ""},
    {COMMAND_CACHE, "cache", "[--export FILE] [--clear]", "show or clear the disk cache", ""},
    {0},
};

#define COMPILING (COMMAND_RUN | COMMAND_EMIT | COMMAND_BUILD | COMMAND_BENCH | COMMAND_EXPLAIN)
#define FIELD(name) offsetof(Options, name)

static const struct OptionInfo {
    unsigned commands;
    const char *name, *value, *help; /* a switch has no value */
    size_t field;
} option_table[] = {
    {COMPILING, "--kernel", "NAME", "which kernel, if the file has several", FIELD(kernel)},
    {COMPILING, "--grid", "GRID", "up to three expressions over the arguments: 'cdiv(n,BLOCK),rows'",
     FIELD(grid)},
    {COMPILING, "--schedule", "FILE", "steps to apply to a TensorIR function first", FIELD(schedule)},
    {COMMAND_RUN, "--save", "NAME=FILE", "write a tensor to a .npy file afterwards; may be repeated",
     FIELD(saves)},
    {COMMAND_RUN | COMMAND_BENCH | COMMAND_EXPLAIN, "--device", "DEVICE", "cpu (the default), cuda or cuda:N",
     FIELD(device)},
    {COMMAND_EMIT, "--format", "FORMAT",
     "ir (the default), c, ptx, source-ir, layout-ir, thread-ir or tvmscript", FIELD(format)},
    {COMMAND_LAYOUT, "--format", "FORMAT", "text, color or svg; by default, what suits the output",
     FIELD(format)},
    {COMMAND_LAYOUT, "--bits", "N", "width of an element in shared memory; by default 32, or the layout's",
     FIELD(bits)},
    {COMMAND_LAYOUT, "--access", "LAYOUT", "mark the bank conflicts of this distributed layout",
     FIELD(access)},
    {COMMAND_EMIT | COMMAND_LAYOUT | COMMAND_REINDENT, "--output", "FILE", "write to a file", FIELD(output)},
    {COMMAND_BUILD, "--output", "STEM", "write STEM.c and STEM.h", FIELD(output)},
    {COMMAND_BUILD, "--recorded", NULL,
     "the file is not Python, but a list of launches that TILEC_RECORD wrote", FIELD(recorded)},
    {COMMAND_BUILD, "--tuning-file", "FILE", "for @autotune: the records that `tilec cache --export` wrote",
     FIELD(tuning_file)},
    {COMMAND_BUILD, "--name", "NAME", "the function's name in C, if not the kernel's", FIELD(name)},
    {COMMAND_BUILD, "--when", "CONDITION", "when this version may run: 'n <= 4096'", FIELD(when)},
    {COMMAND_BUILD, "--target", "LIST", "avx512,avx2,portable (the default), or GPUs such as sm_90,sm_80",
     FIELD(target)},
    {COMMAND_BENCH, "--bytes", "COUNT", "the memory traffic of a launch; by default, the size of its tensors",
     FIELD(bytes)},
    {COMMAND_BENCH, "--flops", "COUNT", "its arithmetic, over the named integers: '2*m*n*k'", FIELD(flops)},
    {COMMAND_BENCH | COMMAND_INFO, "--json", NULL, "print JSON, for programs", FIELD(json)},
    {COMMAND_RUN | COMMAND_EMIT | COMMAND_BENCH | COMMAND_EXPLAIN, "--target", "TARGET",
     "interp, sim, avx512, avx2, portable, or a GPU such as sm_90", FIELD(target)},
    {COMPILING, "--num-warps", "N", "warps in a program, on a GPU", FIELD(num_warps)},
    {COMPILING, "--num-stages", "N", "depth of a loop's pipeline, on a GPU", FIELD(num_stages)},
    {COMPILING, "--num-ctas", "N", "blocks in a cluster, on a GPU", FIELD(num_ctas)},
    {COMPILING, "--debug", NULL, "test the kernel's assertions", FIELD(debug)},
    {COMPILING, "--no-fp-fusion", NULL, "round each product and sum on its own", FIELD(no_fp_fusion)},
    {COMPILING, "--reorder-sums", NULL, "let long sums be split among programs", FIELD(reorder_sums)},
    {COMMAND_RUN, "--check", NULL, "look for bad accesses and other faults, as TILEC_CHECK=1 does",
     FIELD(check)},
    {COMMAND_CACHE, "--export", "FILE", "write the tuning records, for TILEC_TUNING_FILE or a build",
     FIELD(export)},
    {COMMAND_CACHE, "--clear", NULL, "delete everything in it", FIELD(clear)},
    {0},
};

static void print_overview(FILE *stream)
{
    fputs("tilec compiles and runs Triton, Gluon and TensorIR kernels from Python files, without Python.\n\n"
          "Usage: tilec COMMAND [OPTION...]\n\nCommands:\n",
          stream);
    for (const struct CommandInfo *command = commands; command->name != NULL; command++)
        fprintf(stream, "  %-10s%s\n", command->name, command->summary);
    fputs("\n`tilec COMMAND --help` says more, and `tilec --version` gives the version.\n\n"
          "Exit status: 0 done; 1 the kernel does not compile; 2 a wrong option, argument or input file;\n"
          "3 a device, compiler or disk failed; 4 the kernel went wrong as it ran; 5 a fault in tilec.\n",
          stream);
}

static noreturn void print_help(const struct CommandInfo *command)
{
    printf("tilec %s: %s\n\nUsage: tilec %s %s\n\nOptions:\n", command->name, command->summary, command->name,
           command->usage);
    for (const struct OptionInfo *option = option_table; option->name != NULL; option++)
        if ((option->commands & command->command) != 0)
            printf("  %s %-*s%s\n", option->name, 21 - (int)strlen(option->name),
                   option->value != NULL ? option->value : "", option->help);
    fputs(command->notes, stdout);
    exit(EXIT_DONE);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static const struct CommandInfo *find_command(const char *word)
{
    for (const struct CommandInfo *command = commands; word != NULL && command->name != NULL; command++)
        if (strcmp(command->name, word) == 0)
            return command;
    if (word == NULL || asks_for_help(word) || strcmp(word, "help") == 0)
        print_overview(word == NULL ? stderr : stdout);
    else if (strcmp(word, "--version") == 0)
        printf("tilec %s\n", tilec_version());
    else
        quit(EXIT_USAGE, "there is no command '%s'; see `tilec --help`", word);
    exit(word == NULL ? EXIT_USAGE : EXIT_DONE);
}

/* Takes `--name`, `--name=value` or `--name value`, and returns the last word that it used. */
static char **take_option(Options *options, const struct CommandInfo *command, char **word)
{
    size_t length = strcspn(*word, "=");
    const struct OptionInfo *option = option_table;
    while ((option->commands & command->command) == 0 || strlen(option->name) != length ||
           strncmp(option->name, *word, length) != 0)
        if ((++option)->name == NULL)
            quit(EXIT_USAGE, "there is no option '%.*s'; see `tilec %s --help`", (int)length, *word,
                 command->name);

    bool is_joined = (*word)[length] == '=';
    if (option->value == NULL && is_joined)
        quit(EXIT_USAGE, "%s takes no value", option->name);
    const char *value = option->value == NULL ? "" : is_joined ? *word + length + 1 : *++word;
    if (value == NULL)
        quit(EXIT_USAGE, "%s needs a value: %s", option->name, option->help);
    if (option->field == FIELD(saves))
        options->saves.items[options->saves.count++] = value;
    else
        *(const char **)((char *)options + option->field) = value;
    return word;
}

static bool is_option(const char *word)
{
    bool is_negative_number =
        strchr("0123456789.", word[word[0] == '-']) != NULL || strcmp(word, "-inf") == 0;
    return word[0] == '-' && !is_negative_number;
}

Options parse_options(int count, char **words)
{
    const struct CommandInfo *command = find_command(count > 1 ? words[1] : NULL);
    Options options = {
        .command = command->command,
        .operands.items = (const char **)reserve((size_t)count, sizeof(char *)),
        .saves.items = (const char **)reserve((size_t)count, sizeof(char *)),
    };
    bool takes_options = true;
    for (char **word = words + 2; *word != NULL; word++) {
        if (!takes_options || !is_option(*word))
            options.operands.items[options.operands.count++] = *word;
        else if (strcmp(*word, "--") == 0)
            takes_options = false;
        else if (asks_for_help(*word))
            print_help(command);
        else
            word = take_option(&options, command, word);
    }
    if ((options.operands.count > 0) != ((command->command & (COMMAND_CACHE | COMMAND_INFO)) == 0))
        quit(EXIT_USAGE, "usage: tilec %s %s", command->name, command->usage);
    return options;
}

int parse_count(const char *option, const char *text)
{
    if (text == NULL)
        return 0;
    char *end;
    long count = strtol(text, &end, 10);
    if (end == text || *end != '\0' || count < 0 || count > INT16_MAX)
        quit(EXIT_USAGE, "%s needs a small whole number, not '%s'", option, text);
    return (int)count;
}
