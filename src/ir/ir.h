/* The IR: SSA with structured regions. One program of a grid runs one `Function`.
 *
 *     function scale(%0 x: *f32, %1 n: i32) {
 *       %2 = program_id axis=0 : i32
 *       ...
 *       %9 = load %7, %8, %4 : 128xf32
 *       %12 = for %1, %9 : 128xf32 {
 *         (%10: i32, %11: 128xf32)
 *         %13 = add %11, %11 : 128xf32
 *         yield %13
 *       }
 *       store %7, %8, %12
 *     }
 *
 * A value can be used after its definition, in its own block and the blocks inside that. There are no lists
 * of uses: most passes copy a function through the builder (rewriter.h), which folds and shares as it goes,
 * and an analysis keeps its results in an array indexed by `Value.id`. */
#ifndef TILEC_IR_IR_H
#define TILEC_IR_IR_H

#include "base/list.h"
#include "base/map.h"
#include "ir/attributes.h"
#include "ir/ops.h"

typedef struct Value {
    const Type *type;
    struct Op *op;       /* the op that gives it, or NULL for a block's argument */
    struct Block *block; /* the block that takes it, or NULL for an op's result */
    int index;           /* among those results or arguments */
    int id;              /* below its function's `value_count` */
} Value;

typedef LIST(Value *) ValueList;

typedef struct Op {
    Opcode opcode;
    int operand_count, result_count, block_count;
    Value **operands, **results;
    struct Block **blocks;
    Attributes attributes;
    Span span;
    struct Block *parent;
    struct Op *previous, *next;
} Op;

typedef enum BlockKind { BLOCK_ONCE, BLOCK_BRANCH, BLOCK_LOOP, BLOCK_COMBINER, BLOCK_WORKER } BlockKind;

typedef struct Block {
    BlockKind kind; /* COMBINER: of a reduction, scan or map. WORKER: of `specialize`, but for its first */
    ValueList arguments;
    Op *first, *last;
    Op *parent; /* NULL for a function's body */
} Block;

/* What the launch has checked about an argument. Zeroes claim nothing. */
typedef struct Parameter {
    const char *name;
    int64_t divisibility; /* a power of two that divides the integer, or the address in bytes */
    bool is_nonnegative;
    bool is_large;     /* the tensor is too large to stay in a CPU's caches (LARGE_TENSOR_BYTES or more) */
    int overlap_group; /* tensors of different groups share no byte; group 0 may overlap any other */
} Parameter;

enum { LARGE_TENSOR_BYTES = 8 << 20 };

typedef enum Level {
    LEVEL_TILES,   /* where Triton enters */
    LEVEL_LAYOUTS, /* tiles have layouts, and shared memory and asynchrony are explicit; where Gluon enters */
    LEVEL_THREADS, /* one GPU thread's work on scalars; where scheduled TensorIR enters */
    LEVEL_VECTORS, /* one CPU core's work on scalars and machine vectors */
} Level;

/* The launch's options. */
typedef struct KernelOptions {
    int warp_count, stage_count, cluster_size;
    int max_registers;     /* 0 for no limit */
    int grid_limit;        /* no extent of the grid is larger; 0 if that is unknown */
    bool may_reorder_sums; /* across a loop's iterations, in a fixed order */
} KernelOptions;

/* What a thread-level function is launched with. */
typedef struct ThreadBlock {
    int threads[3];
    int shared_bytes;
    int local_bytes; /* for each thread */
} ThreadBlock;

typedef struct Function {
    Context *context;
    const char *name;
    Span span;
    Level level;
    KernelOptions options;
    ThreadBlock block;
    Block *body;                /* its arguments are the parameters, which are scalars or descriptors */
    LIST(Parameter) parameters; /* one for each */
    int value_count;
    Map constants; /* the builder's: each stands once, at the start of the body */
} Function;

Function *function_create(Context *context, const char *name, Span span);
Value *function_add_parameter(Function *function, const Type *type, Parameter parameter);

/* A block that belongs to no op yet. */
Block *block_create(Function *function, BlockKind kind);
Value *block_add_argument(Function *function, Block *block, const Type *type);

/* The block's yield. Its operands are what the block gives. */
static inline Op *block_yield(const Block *block)
{
    return block->last;
}

/* Puts an op that is in no block before `next`, or at the end if that is NULL. */
void block_insert(Block *block, Op *next, Op *op);
void op_remove(Op *op);

/* The loop's body may remove the op that it is given. */
#define FOR_EACH_OP(op, block) \
    for (Op *op = (block)->first, *op##_next; op != NULL && (op##_next = op->next, true); op = op##_next)
#define FOR_EACH_OP_BACKWARDS(op, block) \
    for (Op *op = (block)->last, *op##_next; op != NULL && (op##_next = op->previous, true); op = op##_next)

/* Visits every op of a block and of the blocks inside it, in order, an op before its blocks. */
void walk_ops(const Block *block, void (*visit)(Op *op, void *state), void *state);

static inline bool op_has_trait(const Op *op, unsigned traits)
{
    return (op_info[op->opcode].traits & traits) != 0;
}

/* Which of READS, WRITES, PINNED and CONVERGENT the op has, with all that is inside it. A volatile load
 * counts as a write. Zero means pure. */
unsigned op_effects(const Op *op);

/* The op that gives `value`, if it has this opcode; else NULL. */
static inline Op *defined_by(const Value *value, Opcode opcode)
{
    return value->op != NULL && value->op->opcode == opcode ? value->op : NULL;
}

static inline Block *value_block(const Value *value)
{
    return value->op != NULL ? value->op->parent : value->block;
}

/* Whether `block` is one of `op`'s blocks, or lies inside one. */
bool op_contains(const Op *op, const Block *block);

/* The scalar that fills a tile (a scalar fills itself), or NULL. */
Value *splat_source(const Value *value);

/* Whether a scalar or tile is one constant throughout. `integer` is extended as the dtype says. */
bool constant_bits(const Value *value, uint64_t *bits);
bool constant_integer(const Value *value, int64_t *integer);
bool is_constant(const Value *value, int64_t integer);

/* How often each value is an operand, by id. */
int *count_uses(const Function *function);

/* For a reduction or scan of one tile whose block is one commuting op on its two arguments, that opcode; else
 * OP_COUNT. */
Opcode combiner_opcode(const Op *op);

static inline bool is_loop(const Op *op)
{
    return op->opcode == OP_FOR || op->opcode == OP_REPEAT;
}

/* A loop's carried values, numbered from 0 as its results are. These serve `for` and `repeat`. */
Value *loop_initial(const Op *loop, int index);
Value *loop_carried(const Op *loop, int index);
Value *loop_next(const Op *loop, int index);

/* The operands of a block op, in their order: a base pointer, a value, then for each axis an extent, a stride
 * and an offset, all i64 scalars. The value is the tile to write, or the scalar that pads a load. Element i
 * is at base + sum((offset + i) * stride); on a checked axis, it exists only where 0 <= offset + i <
 * extent. */
typedef struct BlockAccess {
    Value *base, *value;
    int rank;
    Value *extents[MAX_RANK], *strides[MAX_RANK], *offsets[MAX_RANK];
} BlockAccess;

BlockAccess block_access_of(const Op *op);

/* The function as text, for people and tests. */
const char *function_text(const Function *function);

/* Fails with an internal error unless the function is well formed for its level. */
void verify_function(const Function *function);

#endif
