/* What the schedule primitives share: their table, their way of refusing, and the terms of their conditions.
 *
 * A primitive changes the function in place, and may refuse at any point, even after a change: its caller
 * works on a clone. */
#ifndef TILEC_TENSORIR_SCHEDULE_SCHEDULE_H
#define TILEC_TENSORIR_SCHEDULE_SCHEDULE_H

#include "tensorir/read/reader.h"
#include "tensorir/reduction.h"

typedef struct Intrinsic {
    const char *name;
    const Node *description, *implementation;
} Intrinsic;

typedef struct Schedule {
    Reader reader;
    Context *context;
    TirFunction *function;
    const char *step; /* the name of the one that is running */
    LIST(Intrinsic) intrinsics;
} Schedule;

/* Name, and the parameters as `tir_bind` takes them. Each is a function `step_NAME`. */
#define TIR_STEPS(X)                                                             \
    X(get_block, "name, func_name=")                                             \
    X(get_loops, "block")                                                        \
    X(get_child_blocks, "block_or_loop")                                         \
    X(get_producers, "block")                                                    \
    X(get_consumers, "block")                                                    \
    X(get_output_blocks, "scope_block")                                          \
    X(get, "handle")                                                             \
    X(describe, "")                                                              \
    X(split, "loop, factors, preserve_unit_iters=, disable_predication=")        \
    X(fuse, "*loops, preserve_unit_iters=")                                      \
    X(reorder, "*ordered_loops")                                                 \
    X(add_unit_loop, "block_or_loop")                                            \
    X(parallel, "loop")                                                          \
    X(vectorize, "loop")                                                         \
    X(bind, "loop, thread_axis")                                                 \
    X(unroll, "loop")                                                            \
    X(annotate, "block_or_loop, ann_key, ann_val")                               \
    X(unannotate, "block_or_loop, ann_key")                                      \
    X(cache_read, "block, read_buffer_index, storage_scope, consumer_blocks=")   \
    X(cache_write, "block, write_buffer_index, storage_scope, consumer_blocks=") \
    X(set_scope, "block, buffer_index, storage_scope")                           \
    X(storage_align, "block, buffer_index, axis, factor, offset")                \
    X(compute_at, "block, loop, preserve_unit_loops=, index=")                   \
    X(reverse_compute_at, "block, loop, preserve_unit_loops=, index=")           \
    X(compute_inline, "block")                                                   \
    X(reverse_compute_inline, "block")                                           \
    X(rfactor, "loop, factor_axis")                                              \
    X(decompose_reduction, "block, loop")                                        \
    X(blockize, "target, preserve_unit_iters=")                                  \
    X(tensorize, "block_or_loop, tensor_intrin, preserve_unit_iters=")           \
    X(register, "name, desc, impl, override=")                                   \
    X(specialize, "param_map")                                                   \
    X(with_attr, "key, value")

#define DECLARE_STEP(name, ...) Item step_##name(Schedule *schedule, const Item *given);
TIR_STEPS(DECLARE_STEP)

#define NO_RESULT ((Item){ITEM_NONE})

/* Says that the step cannot be taken: "`where` `format`", as in "loop k" "feeds a reduction axis". */
noreturn void refuse_step(Schedule *schedule, const TirStmt *where, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* "loop i" or "block 'C'". */
const char *mention(const TirStmt *statement);

/* From arguments to statements and back. A block may be given by its name. */
TirStmt *given_statement(Schedule *schedule, Item item);
TirStmt *given_loop(Schedule *schedule, Item item);
TirStmt *given_block(Schedule *schedule, Item item);
bool given_flag(Schedule *schedule, Item item, bool otherwise);
Item handle_of(Schedule *schedule, TirStmt *statement);
Item handles_of(Schedule *schedule, TirStmts statements);

/* ---- Scopes ---- */

TirStmt *scope_of(Schedule *schedule, const TirStmt *statement); /* the block round it */
TirStmts loops_round(const TirStmt *statement);                  /* up to that block, outermost first */
TirStmts blocks_in(const TirStmt *outer);                        /* those with no other block in between */
TirStmts users_of(const TirStmt *outer, const TirBuffer *buffer, TirUse use);
TirStmts producers_of(Schedule *schedule, const TirStmt *block);
TirStmts consumers_of(Schedule *schedule, const TirStmt *block);
bool comes_before(TirStmt *first, TirStmt *second);
bool is_among_statements(TirStmts list, const TirStmt *statement);
bool has_axis(const TirStmt *block, TirAxisKind kind);
bool accumulates(const TirStmt *block); /* it has an init, or reads what it writes */

/* Whether the scope allocates the buffer, so that nothing outside it can see what is written there. */
bool is_temporary(const TirStmt *scope, const TirBuffer *buffer);

/* What `block` declares of `buffer`, during one run of the body of `outer`. */
TirAccesses accesses_within(const TirStmt *outer, const TirStmt *block, const TirBuffer *buffer, TirUse use);

/* Each returns NULL, or why the block is not so among the blocks in `outer`. */
const char *why_not_complete(const TirStmt *block, const TirStmt *outer);
const char *why_not_reduction(const TirStmt *block, const TirStmt *outer);

bool is_affine(const TirStmt *block, TirExprs loops);
void require_pipeline(Schedule *schedule, const TirStmt *scope);
void require_not_output(Schedule *schedule, const TirStmt *block);

/* The points of its domain that a block runs at, as a range for each axis. Refuses if they are not a box. */
TirRange *points_visited(Schedule *schedule, const TirStmt *block);

/* ---- Changes ---- */

/* Takes a block out, with the loops that held nothing else. */
void remove_block(Schedule *schedule, TirStmt *block);

/* Removes a block's init, and returns it as a new block under copies of the spatial ones of `loops`. */
TirStmt *take_out_init(Schedule *schedule, TirStmt *block, TirStmts loops);

void infer_regions_again(Schedule *schedule, TirStmt *block);

/* The condition, if any, that keeps `value` at or above `lowest` and below `limit`. Either may be NULL. */
TirExpr *keep_between(TirExpr *value, TirExpr *lowest, TirExpr *limit);

#endif
