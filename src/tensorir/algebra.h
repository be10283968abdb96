/* The algebra of indices: a normal form, bounds, proofs, and the images and inverses of index maps.
 *
 * The normal form is a polynomial over atoms: variables, loads, and the `//`, `%`, min and max that do not
 * reduce. A digit of a fused loop is always written `x // a % b`, and neighbouring digits join again, so
 * `f // 8 * 8 + f % 8` is `f`. Every answer is conservative: "false" means "not proved". */
#ifndef TILEC_TENSORIR_ALGEBRA_H
#define TILEC_TENSORIR_ALGEBRA_H

#include "tensorir/tree.h"

typedef struct TirTerm {
    TirExpr *atom; /* or a product of atoms */
    int64_t scale;
} TirTerm;

typedef struct TirSum {
    LIST(TirTerm) terms;
    int64_t constant;
} TirSum;

/* The normal form of an expression of an index type. */
const TirSum *tir_sum(TirExpr *expr);
TirExprs tir_factors(TirExpr *atom);

/* Puts every index inside `expr` in normal form, and decides what comparisons it can. Accepts NULL. */
TirExpr *tir_simplify(TirExpr *expr);

/* The same, after replacing each variable that has only one value. */
TirExpr *tir_simplify_units(TirExpr *expr);

/* The same, with the variables at the starts of their ranges. */
TirExpr *tir_at_start(TirExpr *expr, TirExprs variables);

/* Whether two expressions are the same, with indices compared in normal form. */
bool tir_same(TirExpr *left, TirExpr *right);
bool tir_same_lists(TirExprs left, TirExprs right);

/* For a comparison of indices by <, <=, > or >=, what it says is not negative. Otherwise NULL. */
TirExpr *tir_margin(TirExpr *comparison);

/* ---- Bounds ---- */

/* Both ends are included. An end that is not known is -TIR_UNBOUNDED or TIR_UNBOUNDED. */
#define TIR_UNBOUNDED (INT64_MAX / 2)
typedef struct TirBounds {
    int64_t low, high;
} TirBounds;

TirBounds tir_bounds(TirExpr *expr);
bool tir_prove_at_most(TirExpr *left, TirExpr *right);
bool tir_prove_less(TirExpr *left, TirExpr *right);
bool tir_prove_multiple(TirExpr *value, TirExpr *divisor);
bool tir_prove_within(TirRange inner, TirRange outer);

/* A range, free of `variables`, that holds every value that `index` takes as they run. Its start is NULL if
 * there is none. The index may be a slice. */
TirRange tir_relax(TirExpr *index, TirExprs variables);
TirRange tir_hull(TirRange first, TirRange second);

/* ---- Index maps ---- */

/* expr = base + the sum of stride * digit, where only digits use the variables. Narrowest stride first. */
typedef struct TirPart {
    TirExpr *digit, *stride;
} TirPart;

typedef struct TirLinear {
    TirExpr *base;
    LIST(TirPart) parts;
} TirLinear;

TirLinear tir_linear(TirExpr *expr, TirExprs variables);

/* One axis of an image: the values in `range` that are at least `lowest` and below `limit`, if given. */
typedef struct TirSide {
    TirRange range; /* its start is NULL if nothing is known */
    TirExpr *lowest, *limit;
} TirSide;

/* A box that holds all the points that some indices reach as variables run, where a predicate holds. */
typedef struct TirImage {
    LIST(TirSide) sides;
    TirExpr *condition; /* the part of the predicate that the variables do not affect */
    bool is_exact;      /* every point of the box is reached: the indices only split and fuse the variables */
} TirImage;

TirImage tir_image(TirExprs indices, TirExprs variables, TirExpr *predicate);

/* Given that `indices` equal `values` and the predicate holds, finds the unknowns in terms of the values.
 * Returns an expression for each, or NULL where the indices do not pin it down. */
TirExpr **tir_solve(TirExprs indices, TirExprs values, TirExprs unknowns, TirExpr *predicate);

/* Whether no two settings of the variables give the same indices. */
bool tir_is_one_to_one(TirExprs indices, TirExprs variables, TirExpr *predicate);

#endif
