/* Lets one program do the work of several neighbours, where each takes a narrow strip of columns. */
#ifndef TILEC_OPT_MERGE_PROGRAMS_H
#define TILEC_OPT_MERGE_PROGRAMS_H

#include "ir/ir.h"

/* How a function stands for several neighbouring programs. Its program id is that of the first. */
typedef struct Merge {
    int axis;      /* of the grid */
    int count;     /* at most so many */
    int parameter; /* with more than 1, the new i32 that says how many */
    int strip;     /* each program's share of the widened axis */
} Merge;

/* Powers of two. */
typedef struct MergeLimits {
    int row_bytes; /* the width that is wanted */
    int count;
    int64_t tile_elements;
} MergeLimits;

/* Returns NULL, and leaves `merge` alone, if there is nothing to widen. */
Function *merge_programs(const Function *function, MergeLimits limits, Merge *merge);

#endif
