/* The host that stands in for Python when a kernel comes straight from a file.
 *
 * It runs none of the file. When a kernel needs a name, the host finds the top-level import, assignment or
 * definition that would have bound it last, and evaluates only that. All of it lives in one context. */
#ifndef TILEC_FILE_HOST_FILE_HOST_H
#define TILEC_FILE_HOST_FILE_HOST_H

#include "base/list.h"
#include "tilec_host.h"

typedef struct FileHost FileHost;

/* Gives the file at `path`, or NULL if there is none. */
typedef const Source *SourceReader(Context *context, const char *path);

/* With `read`, which may be NULL, imports also find the files beside this one. */
FileHost *file_host_open(Context *context, const Source *source, SourceReader *read, tilec_host *callbacks);

typedef LIST(const char *) NameList;

/* A `triton.Config`. Options that it leaves out are 0. */
typedef struct FileConfig {
    tilec_object constants; /* a TUPLE with names */
    int warp_count, stage_count, cluster_size, max_registers;
} FileConfig;

typedef struct FileHeuristic {
    const char *name;
    const struct Node *rule;
} FileHeuristic;

/* A kernel, with what its decorators say. */
typedef struct FileKernel {
    tilec_object function;
    bool is_gluon;
    NameList do_not_specialize, do_not_specialize_on_alignment;
    LIST(FileHeuristic) heuristics; /* in the order in which they apply */

    LIST(FileConfig) configs;
    NameList key, reset_to_zero, restore_value;
    const char *why_no_configs; /* if it has @autotune, but only Python could tell its configurations */
} FileKernel;

/* Finds the jit function `name`; or, if that is NULL, the only one that no other refers to. */
const FileKernel *file_host_kernel(FileHost *host, const char *name);

/* The expression that one of a kernel's heuristics returns. */
const struct Node *file_heuristic_expression(const FileKernel *kernel, int index);

/* The value of that expression, or of a part of it. `arguments` is a TUPLE with names. */
tilec_object file_heuristic_value(const FileKernel *kernel, int index, const struct Node *part,
                                  const tilec_object *arguments);

#endif
