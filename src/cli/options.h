/* The command line, parsed. */
#ifndef TILEC_CLI_OPTIONS_H
#define TILEC_CLI_OPTIONS_H

#include "cli.h"

typedef enum Command {
    COMMAND_RUN = 1,
    COMMAND_EMIT = 2,
    COMMAND_CACHE = 4,
    COMMAND_BUILD = 8,
    COMMAND_LAYOUT = 16,
    COMMAND_REINDENT = 32,
    COMMAND_BENCH = 64,
    COMMAND_INFO = 128,
    COMMAND_EXPLAIN = 256,
} Command;

typedef struct Words {
    const char **items;
    size_t count;
} Words;

/* What was not given is NULL; a switch that was is not. */
typedef struct Options {
    Command command;
    Words operands, saves;
    const char *kernel, *grid, *device, *target, *format, *output, *name, *when, *export;
    const char *recorded, *tuning_file;
    const char *num_warps, *num_stages, *num_ctas;
    const char *bits, *access, *schedule, *bytes, *flops, *json;
    const char *debug, *no_fp_fusion, *reorder_sums, *check, *clear;
} Options;

/* Answers --help and --version itself, and does not return then. */
Options parse_options(int count, char **words);

/* 0 if the text is NULL. */
int parse_count(const char *option, const char *text);

/* tensorir.c. A function with the schedule applied to it, if one is given. */
tilec_tensorir *read_tensorir(const Options *options);
void print_tensorir(const Options *options);
void reindent_command(const Options *options);

/* bench.c and info.c */
void bench_command(const Options *options);
void info_command(const Options *options);

/* layout.c */
void draw_layout_command(const Options *options);

#endif
