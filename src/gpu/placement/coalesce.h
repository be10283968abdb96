/* Chooses the layouts that suit global memory: neighbouring lanes at neighbouring addresses, each with a wide
 * access. Tiles of one shape get the same choice, so that what flows from loads to stores needs no
 * conversion. */
#ifndef TILEC_GPU_PLACEMENT_COALESCE_H
#define TILEC_GPU_PLACEMENT_COALESCE_H

#include "ir/layouts.h"
#include "opt/facts.h"

/* Whether the op's first two operands are pointers and their mask. */
bool is_global_access(const Op *op);

/* The axis along which addresses follow one another furthest; failing that, the last that is longer than
 * 1. */
int contiguous_axis(FactTable *facts, const Value *pointers);

/* How many elements along the axis one instruction of the op could move, by its pointers and its mask. */
int proved_width(FactTable *facts, const Op *access, int axis);

/* The most elements that one instruction can update. */
int atomic_width(const Op *op);

typedef struct Coalescer Coalescer;

Coalescer *survey_accesses(const Function *function);

const Layout *coalesced_layout(Coalescer *coalescer, const Op *access);

/* For a tile that no access decides, in a block with that many warps. */
const Layout *default_layout(Coalescer *coalescer, const Type *type, int warp_count);

/* For the sums of a product without tensor cores: a small square in each thread. */
const Layout *product_layout(Coalescer *coalescer, const Type *type, int warp_count);

/* Whether nothing is known of the addresses that would make one layout better than another. */
bool is_scattered(Coalescer *coalescer, const Op *access);

/* Whether an access is so nearly at its best in this layout that a conversion would not pay. */
bool suits_access(Coalescer *coalescer, const Op *access, const Layout *layout);

#endif
