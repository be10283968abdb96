/* What the files that lower a matrix product share. */
#ifndef TILEC_CPU_DOT_H
#define TILEC_CPU_DOT_H

#include "cpu/dot_form.h"
#include "cpu/lowering.h"

/* An operand in memory. Once it is prepared, its type counts words. */
typedef struct Operand {
    const Value *tile;
    const Type *type;
    const View *view;
    int inner_axis;
    Value *was_packed; /* by an earlier program or step; NULL if that cannot be */
} Operand;

/* What one step of the loop around a product gives it to multiply. */
typedef struct Step {
    Operand panels, factors;
    Value *depth; /* in words, up to where only padding is left */
} Step;

/* Up to `most` consecutive steps wait, with their operands prepared, and are multiplied together. */
typedef struct Batch {
    int most;
    Value *place;   /* of this step among them */
    Value *is_last; /* this step completes the batch */
    Value *records; /* of each step, if there can be several: its operands' addresses and its depth */
} Batch;

typedef struct Product {
    Lowering *lowering;
    const Op *op;
    DotForm form;
    Batch batch;
    Step step; /* the latest */
    const View *result;
    int depth;  /* of a step, in words */
    Run corner; /* of the block of the result that is in hand */
    LineList upcoming;
} Product;

/* ---- dot_steps.c ---- */

Batch plan_batch(const Product *product);

/* Adds the latest step to the batch; and gives any step of it back. */
void record_step(const Product *product);
Step recall_step(const Product *product, Value *place);

Value *live_depth(const Product *product);

/* For a product that goes through its result in `blocks`, with `turns` for each step in each. */
void plan_prefetching(Product *product, int64_t blocks, int turns, int most_lines_per_turn);
Value *lines_for_step(const Product *product, Value *block, Value *place);

/* ---- dot_operands.c ---- */

int elements_per_word(const Type *type);
Operand prepare_operand(const Product *product, int index);

/* ---- operand_cache.c ---- */

/* Where a packed operand is, or else is to be put. */
typedef struct Lookup {
    Value *address;
    Value *is_hit; /* NULL if the operand cannot be kept */
} Lookup;

/* `room` is the place for one that does not look worth keeping. */
Lookup look_up_operand(const Product *product, const Value *tile, Value *room);

/* ---- amx.c ---- */

void emit_amx_product(Product *product);

#endif
