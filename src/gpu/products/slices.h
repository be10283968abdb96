/* The part of a function that some values depend on, so that it can be run a second time: ahead of the rest,
 * or on other warps. */
#ifndef TILEC_GPU_PRODUCTS_SLICES_H
#define TILEC_GPU_PRODUCTS_SLICES_H

#include "ir/rewriter.h"
#include "opt/alias.h"

/* Where a slice is cut from: some ops of one block, and all inside them. Values from elsewhere are taken as
 * they are, unless they are tiles and those must be made again. */
typedef struct Territory {
    const Function *function;
    const AliasTable *aliases;
    Map ops;
    bool remakes_tiles;
    Footprint effects; /* all that a load in the slice could be reordered with */
} Territory;

typedef struct Slice {
    const Territory *territory;
    bool *values; /* by id */
    Map ops;
    bool is_repeatable; /* it has no effect, no product, and no load that the territory could change */
} Slice;

Slice *slice_create(const Territory *territory);

/* Adds what the op's operands depend on, and the branches and loops that lead to it, but not the op. */
void slice_add_inputs(Slice *slice, const Op *op);

bool slice_has_op(const Slice *slice, const Op *op);
bool territory_has(const Territory *territory, const Block *block, const Op *op);

/* Whether the op reads the same values wherever in the territory it runs. */
bool reads_unchanging_memory(const Territory *territory, const Op *op);

static inline bool is_control(const Op *op)
{
    return op->opcode == OP_IF || op->opcode == OP_FOR || op->opcode == OP_REPEAT;
}

/* Copies a branch or a loop, with its blocks' ops going through the rewriter's hook. Only the slice's values
 * are kept, if there is one. The values in `state`, which the hook may change, are passed through the op as
 * well. */
void copy_structure(Rewriter *rewriter, const Op *old, const Slice *slice, ValueList *state);

#endif
