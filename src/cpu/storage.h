/* Decides which tiles are kept in scratch memory. Every other tile is lazy: it has no code of its own, and is
 * computed a vector at a time inside the loops of whatever finally needs it. */
#ifndef TILEC_CPU_STORAGE_H
#define TILEC_CPU_STORAGE_H

#include "cpu/cpu.h"
#include "opt/alias.h"
#include "opt/geometry.h"

typedef struct TilePlan {
    bool is_stored;
    const char *reason; /* why, if it could have been lazy */
    bool is_free;       /* a function of scalars and indices alone, which can be computed anywhere */
    bool is_tabled;     /* it is free, but its elements are dear and wanted one by one: a copy is kept too */
    bool is_fetched;    /* a function of scalars and of loads, through ops that can be lazy */
    Origins sources;    /* of those loads */
    int cost; /* about the longest chain of vector instructions that gives it; index arithmetic is 0 */
    int natural_axis; /* along which what it is loaded from lies adjacent, or NO_AXIS */
    int last_use;     /* the position of the last op that may compute it or read it */
    int panel_axis,
        panel_width;       /* if the width is not 0, the one product that uses it wants it in such panels */
    const Op *last_reader; /* the last op in whose loops it is computed */
} TilePlan;

typedef struct StoragePlan {
    TilePlan *tiles; /* by id */
    Map positions;
    Origins read, written; /* anywhere in the function */
    bool has_fences, has_dot;
} StoragePlan;

/* Ops are numbered in the order written. An op's own position comes before its blocks, and its end after. */
typedef struct Positions {
    int own, end;
} Positions;

StoragePlan plan_storage(const Function *function, FactTable *facts, const AliasTable *aliases,
                         CpuTarget target);

Positions positions_of(const StoragePlan *plan, const Op *op);

/* Whether the op has no loops of its own unless its result is stored. */
bool can_be_lazy(const Op *op);

#endif
