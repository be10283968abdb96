/* Structural equality: the same tree, domains and bindings, whatever things are called. */
#ifndef TILEC_TENSORIR_COMPARE_H
#define TILEC_TENSORIR_COMPARE_H

#include "tensorir/tree.h"

/* Start one with only `renaming.context`. Each comparison adds to the renaming, which takes what the right
 * side defines to what the left side does. */
typedef struct TirComparison {
    TirRewrite renaming;
    const char *difference; /* the first one found */
    bool ignores_advice;    /* regions and annotations, which do not affect what is computed */
} TirComparison;

bool tir_compare_statements(TirComparison *comparison, TirStmts left, TirStmts right);

#endif
