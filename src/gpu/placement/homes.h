/* The first half of layout assignment. Layouts spread forwards from their anchors: loads, products, and tiles
 * that came with one. A tile that they reach has a *home*, the one layout in which it is computed. The rest
 * (indices, masks, broadcasts, small loads) have none. */
#ifndef TILEC_GPU_PLACEMENT_HOMES_H
#define TILEC_GPU_PLACEMENT_HOMES_H

#include "gpu/placement/coalesce.h"

/* Where two homes meet, the stronger wins. */
typedef enum Strength { HOMELESS, BY_DEFAULT, BY_ACCESS, BY_PRODUCT, PINNED } Strength;

typedef struct Home {
    const Layout *layout;
    Strength strength;
} Home;

typedef struct Homes {
    const Function *function;
    Coalescer *coalescer;
    Home *of;        /* by id */
    unsigned *fates; /* by id */
    bool changed;    /* the home of a loop's value, in this sweep */
} Homes;

Homes find_homes(const Function *function);

static inline bool is_tile(const Value *value)
{
    return value->type->kind == TYPE_TILE && value->type->rank > 0;
}

static inline Home home_of(const Homes *homes, const Value *value)
{
    return homes->of[value->id];
}

/* Whether the op has blocks of tile code, unlike a reduction. */
bool is_structure(const Op *op);

/* Whether each element of the result is at the position of those that it comes from. */
bool keeps_positions(const Op *op);

int warps_of(const Homes *homes, const Value *value);
Home default_home(const Homes *homes, const Value *value);
Home strongest_operand(const Homes *homes, const Op *op);

/* The layout in the tile's type; or else that of `home`; or else the default. */
const Layout *layout_or_default(const Homes *homes, const Value *tile, Home home);

/* For the operands of an op that takes tiles to global memory. */
const Layout *layout_of_write(const Homes *homes, const Op *op);

/* For the operands of a reduction or scan, which need a plain layout. */
Home home_to_combine(const Homes *homes, const Op *op);

#endif
