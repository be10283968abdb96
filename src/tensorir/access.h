/* What statements read and write. Inferring regions, checking schedules and lowering all start from here. */
#ifndef TILEC_TENSORIR_ACCESS_H
#define TILEC_TENSORIR_ACCESS_H

#include "tensorir/algebra.h"

/* One load or store, or one declared region of a block, as seen from outside the statements searched: views,
 * names and axes defined among them are replaced by what they stand for. */
typedef struct TirAccess {
    TirExpr *element;
    bool is_write;
    bool is_uncertain;  /* it may not happen even where the condition holds */
    TirExprs loops;     /* the variables of the loops round it, outermost first */
    TirExpr *condition; /* of the branches and predicates round it */
    TirStmt *statement;
} TirAccess;
typedef LIST(TirAccess) TirAccesses;

typedef enum TirUse { TIR_READS = 1, TIR_WRITES = 2, TIR_TOUCHES = 3 } TirUse;

/* In the order in which they happen. Blocks are not entered: their declared regions stand for them. */
TirAccesses tir_accesses(Context *context, TirStmts statements);

/* The same, but of the loads and stores themselves, inside blocks too. */
TirAccesses tir_actual_accesses(Context *context, TirStmts statements);

TirAccesses tir_accesses_of(TirAccesses accesses, const TirBuffer *buffer, TirUse use);

bool tir_reads_memory(TirExpr *expr); /* accepts NULL */

/* What an access reaches as its loops run. An axis of which nothing is known is taken whole. */
TirImage tir_reach(TirAccess access);

/* The smallest region found that holds all the accesses, which are of one buffer. NULL if there are none. */
TirExpr *tir_footprint(TirAccesses accesses);

/* Whether each element that `read` reaches, inside its buffer, is one that `write` certainly reaches. */
bool tir_covers(TirAccess write, TirAccess read);

/* Whether iterations of `loop` touch no element in common that any of them writes, among accesses to one
 * buffer that it encloses. The variables of the accesses' other loops may differ between iterations. */
bool tir_are_disjoint(TirAccesses accesses, TirExpr *loop);

/* The regions that a block's statements use, of buffers from outside it. */
TirExprs tir_infer_regions(TirStmt *block, TirUse use, bool lists_accumulator);

/* The region of `buffer` in a list, or NULL. */
TirExpr *tir_region_of(TirExprs regions, const TirBuffer *buffer);

#endif
