/* Raising: a nest with no schedule is read as a stage, a formula over axes with no order among them. Stages
 * that work on the same rows join in a group, and each group becomes one kernel of tiles. */
#ifndef TILEC_TENSORIR_LOWER_STAGE_H
#define TILEC_TENSORIR_LOWER_STAGE_H

#include "tensorir/lower/lower.h"

/* At each point of `spatial`, targets = values; or with `reduction`, the values folded over `reducing`. */
typedef struct Stage {
    TirExprs spatial, reducing; /* variables that start at 0 */
    TirExprs targets, values;
    const TirReduction *reduction; /* only its way of combining counts here */
    TirExprs initials;
    TirExpr *condition; /* the steps of the reduction that count; NULL for all */
    TirExpr *guard;     /* where it fails, the reduction is empty and writes nothing */
    Span span;
} Stage;
typedef LIST(Stage *) Stages;

/* One of the function's top statements. For a stage, `statement` only tells which buffers it uses. */
typedef struct Piece {
    TirStmt *statement;
    Stage *stage;
} Piece;
typedef LIST(Piece) Pieces;

/* Every stage has the shared axes among its spatial ones, and reads what the others write only at its own
 * point of them. So a program takes a tile of those axes through all the stages. */
typedef struct Group {
    Stages stages;
    TirExprs shared;
    TirBuffers kept; /* what is written and needed outside the group */
} Group;

/* In recognise.c: the stages that a nest comes to, or none. Their buffers may include the nest's own. */
Stages recognise_stages(const Lowering *lowering, TirStmt *nest);

/* Makes a stage that only sets a reduction's outputs into that reduction's init, if it is one. */
bool absorb_init(const Stage *init, Stage *stage);

void rewrite_stage(TirRewrite *rewrite, Stage *stage);

/* The root's statements, with element-wise stages put into their readers and long reductions split. */
Pieces find_stages(Lowering *lowering);

/* Adds the launch for the group that starts at `first`, and returns how many pieces it took. */
int raise_stages(Lowering *lowering, Pieces pieces, int first);

/* The elements that a stage loads. */
TirExprs stage_loads(const Stage *stage);

/* For a sum of products that is worth a `dot`: its operands and axes. */
typedef struct Contraction {
    TirExpr *left, *right;
    TirExpr *row, *column, *depth;
} Contraction;

bool find_contraction(const Stage *stage, Contraction *contraction);

/* Whether a reduction's loads lie side by side for neighbouring outputs, and not for neighbouring steps. */
bool reads_across_outputs(const Stage *stage);

/* The axis along which an element's address moves least, or NULL. */
TirExpr *nearest_axis(TirExpr *element, TirExprs axes);

/* The number of points, with a size that only the call knows taken as large. */
double estimate_points(TirExprs axes);

/* In tiles.c. */
void add_tile_kernels(Lowering *lowering, const Group *group);

#endif
