/* Kernels often give each program a narrow strip of columns, but memory is quickest in long rows. Where a
 * program's id only ever picks its strip,
 *
 *     columns = program_id * 16 + arange(16)       ->       columns = program_id * 16 + arange(16 * 64)
 *
 * does the work of 64 neighbours, provided that nothing mixes the columns. Every tile that depends on them
 * widens along that axis, and its accesses are masked to the programs that were really asked for. */
#include "opt/merge_programs.h"

#include "base/bits.h"
#include "ir/rewriter.h"
#include "opt/geometry.h"

enum { MAX_STRIP_BYTES = 256, MAX_STRETCH_DEPTH = 6 };

typedef enum Dependence {
    FIXED,    /* the same for every neighbour */
    DRIFTING, /* a fixed value plus a multiple of the id */
    STRIPED,  /* the neighbours' tiles lie side by side along an axis */
} Dependence;

typedef struct Role {
    Dependence dependence;
    int64_t drift;
    bool is_bare; /* it drifts from zero, so it cannot wrap and may be widened */
    int axis;
} Role;

typedef struct Merger {
    Merge merge;
    FactTable *facts;
    Role *roles; /* by id */
    bool fails, changed;
    int strip_bytes; /* of the narrowest rows that an access takes several of; 0 if there is none */
    int64_t largest_tile;
    Value *taken; /* the new parameter */
} Merger;

/* ---- Which tiles widen ---- */

/* Whether a tile that is not striped is the same all along an axis; or, for a ramp, counts 0, 1, 2... along
 * it. */
static bool can_stretch(const Value *tile, int axis, bool is_ramp, int depth)
{
    const Op *op = tile->op;
    if (axis == NO_AXIS || op == NULL || depth == 0)
        return axis == NO_AXIS && !is_ramp;
    if (op->opcode == OP_ARANGE || op->opcode == OP_LOAD || !follows_runs(op))
        return op->opcode == OP_ARANGE && is_ramp;
    if (is_ramp && op->opcode == OP_CAST &&
        (dtype_bits(tile->type->dtype) < 32 || dtype_is_float(tile->type->dtype)))
        return false;
    bool can = !is_ramp || op->opcode == OP_CAST || op_has_trait(op, TRAIT_MOVES_DATA);
    for (int i = 0; i < op->operand_count && can; i++)
        can = can_stretch(op->operands[i], axis_in_operand(op, axis), is_ramp, depth - 1);
    return can;
}

static void require(Merger *merger, bool condition)
{
    merger->fails |= !condition;
}

/* The role of values that are combined lane by lane: striped if any is, and then the rest must stretch. */
static Role common_role(Merger *merger, int count, Value *const *values)
{
    Role common = {FIXED};
    for (int i = 0; i < count; i++)
        if (merger->roles[values[i]->id].dependence == STRIPED)
            common = merger->roles[values[i]->id];
    for (int i = 0; i < count; i++) {
        Role role = merger->roles[values[i]->id];
        if (role.dependence != FIXED)
            require(merger, role.dependence == STRIPED && role.axis == common.axis);
        else if (common.dependence == STRIPED)
            require(merger, can_stretch(values[i], common.axis, false, MAX_STRETCH_DEPTH));
    }
    return common;
}

/* The operand of a sum that is the ramp which turns the other's drift into stripes, and their axis; or -1. */
static int find_ramp(const Merger *merger, const Op *op, int *axis)
{
    for (int ramp = op->opcode == OP_OFFSET; ramp < 2 && (op->opcode == OP_ADD || op->opcode == OP_OFFSET);
         ramp++) {
        const Value *start = op->operands[1 - ramp];
        Role role = merger->roles[start->id];
        for (*axis = 0; *axis < start->type->rank && role.dependence == DRIFTING; ++*axis)
            if (role.drift > 1 && start->type->shape[*axis] == role.drift &&
                can_stretch(op->operands[ramp], *axis, true, MAX_STRETCH_DEPTH) &&
                can_stretch(start, *axis, false, MAX_STRETCH_DEPTH))
                return ramp;
    }
    return -1;
}

static Role drifting_role(Merger *merger, const Op *op)
{
    Role left = merger->roles[op->operands[0]->id],
         right = merger->roles[op->operands[op->operand_count - 1]->id];
    DType dtype = op->results[0]->type->dtype;
    int64_t factor;
    int axis;
    if (find_ramp(merger, op, &axis) >= 0) {
        int strip = op->results[0]->type->shape[axis];
        require(merger, merger->merge.strip == 0 || merger->merge.strip == strip);
        merger->merge.strip = strip;
        return (Role){STRIPED, .axis = axis};
    }
    if (op_has_trait(op, TRAIT_MOVES_DATA) && follows_runs(op))
        return left;
    if (op->opcode == OP_CAST && left.is_bare && dtype_is_integer(dtype) && dtype_bits(dtype) >= 32)
        return left;
    if (op->opcode == OP_MUL && constant_integer(op->operands[1], &factor) && factor > 0 &&
        factor <= MAX_TILE_ELEMENTS / left.drift)
        return (Role){DRIFTING, left.drift * factor, left.is_bare};
    Role moving = left.dependence == FIXED ? right : left;
    require(merger, op->opcode == OP_ADD ||
                        (op->opcode == OP_OFFSET && (right.dependence == FIXED || right.is_bare)));
    require(merger, left.dependence == FIXED || right.dependence == FIXED);
    return (Role){DRIFTING, MAX(moving.drift, 1)};
}

static Role striped_role(Merger *merger, const Op *op)
{
    Role role = common_role(merger, op->operand_count, op->operands);
    if (role.dependence == FIXED || op_has_trait(op, TRAIT_ELEMENTWISE))
        return role;
    if (op_has_trait(op, TRAIT_MOVES_DATA) && follows_runs(op)) {
        int axis = 0;
        while (axis < op->results[0]->type->rank && axis_in_operand(op, axis) != role.axis)
            axis++;
        require(merger, axis < op->results[0]->type->rank);
        return (Role){STRIPED, .axis = axis};
    }
    if (op->opcode == OP_REDUCE || op->opcode == OP_SCAN) {
        require(merger, op->attributes.axis != role.axis);
        role.axis -= op->opcode == OP_REDUCE && role.axis > op->attributes.axis;
        return role;
    }
    require(merger, op->opcode == OP_LOAD || op->opcode == OP_STORE || op->opcode == OP_ATOMIC);
    return role;
}

static void set_role(Merger *merger, const Value *value, Role role)
{
    if (role.dependence == STRIPED && role.axis >= value->type->rank)
        role = (Role){FIXED}; /* only after a failure */
    merger->changed |= merger->roles[value->id].dependence != role.dependence;
    merger->roles[value->id] = role;
    if (role.dependence == STRIPED)
        merger->largest_tile = MAX(merger->largest_tile, element_count(value->type));
}

static void note_access(Merger *merger, const Op *op, Role role)
{
    const Type *type = op->operands[2]->type;
    require(merger, !op->attributes.memory.is_volatile);
    int adjacent = adjacent_axis(merger->facts, op->operands[0]);
    if (role.dependence != STRIPED || adjacent == NO_AXIS)
        return;
    require(merger,
            adjacent == role.axis); /* a wider tile would be transposed outside the first-level cache */
    if (element_count(type) > type->shape[role.axis] || op->parent->kind == BLOCK_LOOP)
        merger->strip_bytes = MAX(merger->strip_bytes, type->shape[role.axis] * dtype_bytes(type->dtype));
}

static void classify_control(Merger *merger, const Op *op)
{
    require(merger, merger->roles[op->operands[0]->id].dependence == FIXED);
    for (int i = 0; i < op->result_count; i++) {
        Value *first = op->opcode == OP_FOR ? loop_initial(op, i) : block_yield(op->blocks[1])->operands[i];
        Role role = common_role(merger, VALUES(first, block_yield(op->blocks[0])->operands[i]));
        set_role(merger, op->results[i], role);
        if (op->opcode == OP_FOR)
            set_role(merger, loop_carried(op, i), role);
    }
}

/* Until the roles settle, a carried tile may still look fixed, so only the last round's failures count. */
static void classify(Op *op, void *state)
{
    Merger *merger = state;
    bool drifts = false;
    for (int i = 0; i < op->operand_count; i++)
        drifts |= merger->roles[op->operands[i]->id].dependence == DRIFTING;
    if (op->opcode == OP_IF || op->opcode == OP_FOR) {
        classify_control(merger, op);
        return;
    }
    if (op->opcode == OP_YIELD || op->opcode == OP_ASSUME) {
        require(merger, op->opcode == OP_ASSUME || !drifts);
        return;
    }
    Role role = op->opcode == OP_PROGRAM_ID && op->attributes.axis == merger->merge.axis
                    ? (Role){DRIFTING, 1, true}
                : drifts && op->result_count == 1 ? drifting_role(merger, op)
                                                  : striped_role(merger, op);
    if (op->opcode == OP_LOAD || op->opcode == OP_STORE || op->opcode == OP_ATOMIC)
        note_access(merger, op, role);
    /* Any other effect would happen once for all the neighbours, and a spin might wait for one of them. */
    if (op_has_trait(op, TRAIT_WRITES) || op->opcode == OP_REPEAT || op->opcode == OP_SCRATCH)
        require(merger, role.dependence == STRIPED);
    for (int i = 0; i < op->result_count; i++)
        set_role(merger, op->results[i], role);
}

static bool can_merge(Merger *merger, const Function *function, MergeLimits limits)
{
    enum { MAX_ROUNDS = 32 };
    merger->roles = NEW_ARRAY(function->context, Role, function->value_count);
    for (int round = 0; round == 0 || merger->changed; round++) {
        if (round == MAX_ROUNDS)
            return false;
        merger->fails = merger->changed = false;
        walk_ops(function->body, classify, merger);
    }
    if (merger->fails || merger->strip_bytes == 0 || merger->strip_bytes > MAX_STRIP_BYTES)
        return false;
    merger->merge.count = (int)MIN(MIN(limits.row_bytes / merger->strip_bytes, limits.count),
                                   limits.tile_elements / merger->largest_tile);
    return merger->merge.count > 1;
}

/* ---- Widening ---- */

static const Type *widened_type(Rewriter *rewriter, const Type *type, int axis)
{
    Type wide = *type;
    wide.shape[axis] *= ((const Merger *)rewriter->state)->merge.count;
    return type_intern(rewriter->builder.context, wide);
}

/* The new form of a value, made as wide as the stripes along `axis` if it is not yet. */
static Value *widened(Rewriter *rewriter, const Value *tile, int axis)
{
    const Merger *merger = rewriter->state;
    const Op *op = tile->op;
    if (axis == NO_AXIS || merger->roles[tile->id].dependence == STRIPED)
        return rewritten(rewriter, tile);
    Value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = widened(rewriter, op->operands[i], axis_in_operand(op, axis));
    return build_value(&rewriter->builder, op->opcode, widened_type(rewriter, tile->type, axis),
                       op->operand_count, operands, op->attributes);
}

static int striped_axis(const Merger *merger, const Value *value)
{
    return merger->roles[value->id].dependence == STRIPED ? merger->roles[value->id].axis : NO_AXIS;
}

static Value *only_where_asked(Rewriter *rewriter, Value *mask, int axis)
{
    const Merger *merger = rewriter->state;
    Builder *builder = &rewriter->builder;
    Value *asked = build_binary(builder, OP_LT, build_arange(builder, mask->type->shape[axis]),
                                build_with_integer(builder, OP_MUL, merger->taken, merger->merge.strip));
    return build_binary(builder, OP_AND, mask, build_along_axis(builder, asked, mask->type, axis));
}

/* The axis along which an operand must be wide. */
static int operand_axis(const Merger *merger, const Op *op, int index)
{
    const Op *owner = op->opcode == OP_YIELD ? op->parent->parent : op;
    if (owner->opcode == OP_FOR || owner->opcode == OP_IF) {
        int result = index - (op->opcode != OP_YIELD);
        return result >= 0 ? striped_axis(merger, owner->results[result]) : NO_AXIS;
    }
    for (int i = 0; i < op->operand_count; i++)
        if (striped_axis(merger, op->operands[i]) != NO_AXIS)
            return striped_axis(merger, op->operands[i]);
    return op->result_count > 0 && op->opcode != OP_YIELD ? striped_axis(merger, op->results[0]) : NO_AXIS;
}

static Value **widened_operands(Rewriter *rewriter, const Op *op)
{
    Value **operands = NEW_ARRAY(rewriter->builder.context, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = widened(rewriter, op->operands[i], operand_axis(rewriter->state, op, i));
    if ((op->opcode == OP_LOAD || op->opcode == OP_STORE || op->opcode == OP_ATOMIC) &&
        operand_axis(rewriter->state, op, 0) != NO_AXIS)
        operands[1] = only_where_asked(rewriter, operands[1], operand_axis(rewriter->state, op, 0));
    return operands;
}

static const Type *new_type(Rewriter *rewriter, const Value *value)
{
    int axis = striped_axis(rewriter->state, value);
    return axis == NO_AXIS ? value->type : widened_type(rewriter, value->type, axis);
}

static Block *widen_block(Rewriter *rewriter, const Block *old)
{
    Block *block = build_block(&rewriter->builder, old->kind);
    for (int i = 0; i < old->arguments.count; i++)
        block_add_argument(rewriter->builder.function, block, new_type(rewriter, old->arguments.items[i]));
    rewrite_inline(rewriter, old, block->arguments.items);
    build_yield(&rewriter->builder, block_yield(old)->operand_count,
                widened_operands(rewriter, block_yield(old)));
    return block;
}

static bool widen_op(Rewriter *rewriter, const Op *op)
{
    Context *context = rewriter->builder.context;
    if (op->opcode == OP_ASSUME)
        return true;
    if (op->opcode == OP_CONSTANT)
        return false;
    Value **operands = widened_operands(rewriter, op);
    Block **blocks = NEW_ARRAY(context, Block *, op->block_count);
    const Type **types = NEW_ARRAY(context, const Type *, op->result_count);
    for (int i = 0; i < op->block_count; i++)
        blocks[i] = widen_block(rewriter, op->blocks[i]);
    for (int i = 0; i < op->result_count; i++)
        types[i] = new_type(rewriter, op->results[i]);
    rewriter->builder.span = op->span;
    Op *wide =
        build_op(&rewriter->builder, (OpParts){op->opcode, op->operand_count, op->result_count,
                                               op->block_count, operands, types, blocks, op->attributes});
    for (int i = 0; i < op->result_count; i++)
        rewrite_as(rewriter, op->results[i], wide->results[i]);
    return true;
}

Function *merge_programs(const Function *function, MergeLimits limits, Merge *merge)
{
    FactTable *facts = find_facts(function);

    for (int axis = 0; axis < 3; axis++) {
        Merger merger = {{axis}, facts};
        if (!can_merge(&merger, function, limits))
            continue;
        Rewriter rewriter = rewriter_start(function, widen_op, &merger);
        merger.taken =
            function_add_parameter(rewriter.builder.function, scalar_type(function->context, DTYPE_I32),
                                   (Parameter){"merged_programs", .is_nonnegative = true});
        rewrite_inline(&rewriter, function->body, NULL);
        *merge = merger.merge;
        merge->parameter = merger.taken->index;
        return rewriter.builder.function;
    }
    return NULL;
}
