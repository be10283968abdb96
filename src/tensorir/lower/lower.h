/* The passes between a function with blocks and its kernels. program.h gives their order. */
#ifndef TILEC_TENSORIR_LOWER_LOWER_H
#define TILEC_TENSORIR_LOWER_LOWER_H

#include "tensorir/program.h"
#include "tensorir/reduction.h"

/* In a kernel, a buffer's scope says where it really is: "global", "shared", "local" (a thread's own on a
 * GPU, a program's on the CPU), or this. A register has rank 0, and holds a number or a tile. */
#define REGISTER_SCOPE "register"

typedef struct Padding {
    const TirBuffer *buffer;
    int64_t rank, axis, factor, offset;
} Padding;

typedef struct Lowering {
    Context *context;
    TirFunction *function;
    TirTarget target;
    TirProgram *program;
    LIST(Padding) paddings; /* from storage_align */
} Lowering;

/* Whether `tir_value` can work an expression out. */
bool is_known_to_host(const TirExpr *expr);

/* ---- flatten.c ---- */

/* Statements with the same meaning and no blocks, views or names for values. Loops start at 0. */
TirStmts flatten(Lowering *lowering, TirStmts statements);

TirStmt *allocation_of(TirBuffer *buffer);

/* Appends the allocation of a buffer of rank 0 to `statements`, and returns its element. */
TirExpr *add_scalar(TirStmts *statements, const char *name, TirExpr *model);

bool is_bound_to(const TirStmt *statement, const char *prefix);

/* ---- place.c ---- */

/* Moves each allocation into the innermost loop whose iterations pass nothing to each other through it. */
void sink_allocations(Context *context, TirStmts *statements);

/* Shrinks a buffer to what the statements touch, as `relaxed` variables run too, and shifts their indices. */
void shrink_buffer(TirBuffer *buffer, TirStmts statements, TirExprs relaxed);

/* Gives each value of `index`, which is below `extent`, a copy of the buffer of its own. */
void widen_buffer(TirBuffer *buffer, TirStmts statements, TirExpr *index, TirExpr *extent);

/* Whether the iterations of `loop`, which `nest` encloses, may run in any order or at once. */
bool is_independent(const Lowering *lowering, TirStmt *nest, const TirStmt *loop);

bool touches(TirStmt *statement, const TirBuffer *buffer, TirUse use);
TirBuffers buffers_allocated_in(TirStmt *statement);
TirExpr *buffer_size(const TirBuffer *buffer); /* in elements */

/* An upper bound of an extent that no loop affects, or NULL. */
TirExpr *fixed_bound(TirExpr *extent);

/* Replaces a variable throughout the statements, in place. */
void substitute_in(TirStmts statements, TirExpr *variable, TirExpr *value);

/* ---- threads.c, registers.c ---- */

/* Turns the loops of `body` that are bound to threads into what one thread does, with the barriers that this
 * needs, and sets the kernel's threads. Returns false, having spoiled the body, if a barrier has no place. */
bool map_threads(Lowering *lowering, TirStmt *body, TirKernel *kernel);

/* Makes tiles of vector loops on the CPU, unrolls, and keeps small buffers in registers. */
void use_registers(Lowering *lowering, TirStmt *body);

/* The statements with every loop spelled out. */
TirStmts unroll_all(TirStmts statements);

/* ---- kernels.c ---- */

/* Appends the launches for flat statements. */
void add_launches(Lowering *lowering, TirSteps *steps, TirStmts statements);

/* A variable with a role. */
TirExpr *role_variable(TirRole role, TirExpr *extent);

/* Gives `variables` the digits of `index`, the last one fastest. Returns them in that order. */
TirExprs digits_of(TirExpr *index, TirExprs extents);
TirExpr *product_of_all(Context *context, TirExprs extents);

void add_temporary(Lowering *lowering, TirBuffer *buffer);

/* Starts a launch, and adds a kernel with this body to it. */
TirStep *add_launch(Lowering *lowering, TirSteps *steps);
void add_kernel(Lowering *lowering, TirStep *launch, TirKernel kernel, TirStmts body);

#endif
