/* Recognises a block that folds values into its outputs, in an order that may be changed. */
#ifndef TILEC_TENSORIR_REDUCTION_H
#define TILEC_TENSORIR_REDUCTION_H

#include "tensorir/access.h"

/* Each list has one entry for each output. */
typedef struct TirReduction {
    TirExprs targets, initials;
    TirExprs operands;       /* what each step brings */
    TirExprs earlier, later; /* variables that stand for two partial results */
    TirExprs combined;       /* those two as one */
    TirExprs identities;     /* the inits that TVMScript pairs with the reducer */
    TirExprs neutrals;       /* what really changes nothing: an infinity where those are finite */
    bool commutes;           /* false for argmax and argmin, where the first of equals wins */
    int best;                /* for those: which output is the value, and whether the other breaks ties */
    bool breaks_ties;
} TirReduction;

/* Returns NULL, or what stands in the way. */
const char *tir_match_reduction(const TirStmt *block, TirReduction *reduction);

/* Makes argmax or argmin commute, with a third value after the outputs: the step's `position`, an int64. */
void tir_break_ties(TirReduction *reduction, TirExpr *position);

/* The statements that fold `operands` into `targets`. */
TirStmts tir_fold_into(const TirReduction *reduction, TirExprs targets, TirExprs operands);
TirStmts tir_store_all(TirExprs targets, TirExprs values);

/* The variables of those `loops` that feed an axis of the given kind. */
TirExprs tir_loops_feeding(const TirStmt *block, TirExprs loops, TirAxisKind kind);

/* Whether, as `loops` run, the block visits no point twice and each output's init comes first. */
bool tir_reduces_once(const TirStmt *block, TirExprs loops);

#endif
