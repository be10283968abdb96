/* Sends each op on tiles to what lowers it. */
#include "base/bits.h"
#include "cpu/lowering.h"
#include "cpu/passes.h"

/* Reading the widest vector, at the longest short stride, from a tile's last element stays within this. */
enum { SCRATCH_SLACK_BYTES = 512 };

static bool involves_tiles(const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type->rank > 0)
            return true;
    for (int i = 0; i < op->result_count; i++)
        if (op->results[i]->type->rank > 0)
            return true;
    return false;
}

static bool is_row_major(const View *view, const Type *type)
{
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; stride *= type->shape[axis--])
        if (type->shape[axis] > 1 && view->strides[axis] != stride)
            return false;
    return true;
}

/* A reshape that mixes axes is another view of the same memory, once that is in row-major order. */
static void lower_reshape(Lowering *lowering, const Op *op)
{
    const Value *operand = op->operands[0], *result = op->results[0];
    const TilePlan *plan = &lowering->plan.tiles[result->id];
    const View *source = lowering->views[operand->id];
    if (plan->is_stored || !is_row_major(source, operand->type)) {
        source = allocate_view(lowering, operand->type, NO_AXIS, plan->last_use);
        store_tile(lowering, operand, source);
    }
    View *view = NEW(lowering->context, View);
    view->base = source->base;
    int64_t stride = 1;
    for (int axis = result->type->rank - 1; axis >= 0; stride *= result->type->shape[axis--])
        view->strides[axis] = stride;
    lowering->views[result->id] = view;
}

static bool is_worth_prefetching(const Lowering *lowering, const Op *load)
{
    return is_on(lowering->target.disabled, REWRITE_PREFETCH) &&
           (lowering->plan.has_dot ||
            (origins_of(lowering->aliases, load->operands[0]) & lowering->large) != 0);
}

static void lower_lazy(Lowering *lowering, const Op *op)
{
    if (op->opcode == OP_RESHAPE && !follows_runs(op)) {
        lower_reshape(lowering, op);
        return;
    }
    if (op->opcode == OP_LOAD && is_worth_prefetching(lowering, op))
        measure_motion(lowering, op);
    lowering->paddings[op->results[0]->id] = find_padding(lowering, op);
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        const TilePlan *plan = &lowering->plan.tiles[result->id];
        if (plan->is_tabled)
            lowering->tables[result->id] = keep_tile(lowering, result, plan->last_use);
        if (!plan->is_stored)
            continue;
        int axis = plan->panel_width > 0 ? plan->panel_axis : lane_axis_of(lowering, result);
        View *view = allocate_view(lowering, result->type, axis, plan->last_use);
        if (plan->panel_width > 0)
            cut_into_panels(view, result->type, axis, plan->panel_width);
        remark(lowering->context, op->span, "a tile of %s is kept in scratch, because %s",
               type_text(lowering->context, result->type), plan->reason);
        store_tile(lowering, result, view);
        lowering->views[result->id] = view;
    }
}

/* A reshape or a split that leaves scalars. */
static void lower_extraction(Lowering *lowering, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        Run single = {.axis = NO_AXIS};
        for (int axis = 0; axis < op->operands[0]->type->rank; axis++)
            single.index[axis] = build_i64(lowering->builder, i);
        rewrite_as(&lowering->rewriter, op->results[i],
                   elements_at(open_scope(lowering, NULL), op->operands[0], &single));
    }
}

static void lower_scratch(Lowering *lowering, const Op *op)
{
    const Type *pointee = op->results[0]->type->pointee;
    int64_t count = divide_up(op->attributes.bytes, dtype_bytes(pointee->dtype));
    int last_use = positions_of(&lowering->plan, op->parent->last).end;
    rewrite_as(&lowering->rewriter, op->results[0], allocate_scratch(lowering, pointee, count, last_use));
}

static void lower_program_id(Lowering *lowering, const Op *op)
{
    rewrite_as(&lowering->rewriter, op->results[0], lowering->program_ids[op->attributes.axis]);
}

typedef void OpLowering(Lowering *lowering, const Op *op);

static OpLowering *const lowerings_of_tiles[OP_COUNT] = {
    [OP_RESHAPE] = lower_extraction,
    [OP_SPLIT] = lower_extraction,
    [OP_STORE] = lower_store,
    [OP_LOAD] = lower_lane_by_lane,
    [OP_ATOMIC] = lower_lane_by_lane,
    [OP_COMPARE_AND_SWAP] = lower_lane_by_lane,
    [OP_MAP] = lower_lane_by_lane,
    [OP_HISTOGRAM] = lower_histogram,
    [OP_REDUCE] = lower_reduce,
    [OP_SCAN] = lower_scan,
    [OP_DOT] = lower_dot,
    [OP_IF] = lower_if,
    [OP_FOR] = lower_loop,
    [OP_REPEAT] = lower_loop,
};

static OpLowering *lowering_of(Lowering *lowering, const Op *op)
{
    if (op->opcode == OP_PROGRAM_ID)
        return lower_program_id;
    if (is_on(lowering->target.disabled, REWRITE_DEFER_ATOMICS) && can_defer(lowering, op))
        return lower_deferred_atomic;
    if (op->opcode == OP_SCRATCH)
        return lower_scratch;
    if (op->opcode == OP_PRINT)
        return lower_print;
    if (op->opcode == OP_ASSEMBLY || op->opcode == OP_VOLATILE_ASSEMBLY)
        fail_at(lowering->context, TILEC_ERROR_UNSUPPORTED, op->span, "inline PTX runs only on a GPU");
    if (op->opcode == OP_MAP)
        return lower_lane_by_lane;
    if (!involves_tiles(op))
        return NULL;
    if (can_be_lazy(op))
        return lower_lazy;
    if (lowerings_of_tiles[op->opcode] == NULL)
        fail_at(lowering->context, TILEC_ERROR_UNSUPPORTED, op->span, "'%s' cannot be compiled for a CPU",
                op_info[op->opcode].text);
    return lowerings_of_tiles[op->opcode];
}

static bool lower_op(Rewriter *rewriter, const Op *op)
{
    Lowering *lowering = rewriter->state;
    if (op->opcode == OP_ASSUME || op->opcode == OP_BARRIER)
        return true;
    /* Within a combiner time stands still, since the nest around it is using its memory. */
    bool in_combiner = false;
    for (const Block *block = op->parent; block->parent != NULL; block = block->parent->parent)
        in_combiner |= block->kind == BLOCK_COMBINER;
    if (!in_combiner)
        lowering->position = positions_of(&lowering->plan, op).own;
    lowering->op = op;
    OpLowering *lower = lowering_of(lowering, op);
    if (lower != NULL)
        lower(lowering, op);
    return lower != NULL;
}

static Lowering *start_lowering(const Function *function, CpuTarget target)
{
    Context *context = function->context;
    Lowering *lowering = NEW(context, Lowering);
    *lowering = (Lowering){rewriter_start(function, lower_op, lowering),
                           &lowering->rewriter.builder,
                           context,
                           target,
                           lane_count(target),
                           find_facts(function),
                           find_origins(function)};
    lowering->plan = plan_storage(function, lowering->facts, lowering->aliases, target);
    lowering->needs = is_on(target.disabled, REWRITE_SKIP_PADDING) ? find_needs(function) : NULL;
    lowering->uses = count_uses(function);
    walk_ops(function->body, note_observers, lowering);
    walk_ops(function->body, note_granules, lowering);
    lowering->large = large_origins(function);
    lowering->views = NEW_ARRAY(context, const View *, function->value_count);
    lowering->tables = NEW_ARRAY(context, const View *, function->value_count);
    lowering->paddings = NEW_ARRAY(context, Padding, function->value_count);
    lowering->motions = NEW_ARRAY(context, Motion, function->value_count);
    lowering->builder->function->level = LEVEL_VECTORS;
    lowering->builder->hoists = true;
    const Type *bytes = pointer_type(context, scalar_type(context, DTYPE_U8));
    lowering->scratch = build_value(lowering->builder, OP_SCRATCH, bytes, 0, NULL, NO_ATTRIBUTES);
    return lowering;
}

static void remove_parameter(Function *function, int index)
{
    ValueList *arguments = &function->body->arguments;
    function->parameters.count = --arguments->count;
    for (int i = index; i < arguments->count; i++) {
        function->parameters.items[i] = function->parameters.items[i + 1];
        arguments->items[i] = arguments->items[i + 1];
        arguments->items[i]->index = i;
    }
}

Function *lower_to_vectors(const Function *function, CpuTarget target, Merge merge)
{
    Lowering *lowering = start_lowering(function, target);
    Function *lowered = lowering->builder->function;
    if (merge.count > 1) /* the loop over programs gives it its value */
        remove_parameter(lowered, merge.parameter);
    const Type *count = scalar_type(function->context, DTYPE_I64);
    Value *first = function_add_parameter(lowered, count, (Parameter){"first"});
    Value *end = function_add_parameter(lowered, count, (Parameter){"end"});
    Value *resumes =
        function_add_parameter(lowered, scalar_type(function->context, DTYPE_BOOL), (Parameter){"resumes"});
    Op *programs = lower_programs(lowering, merge, first, end);
    sweep_update_tables(lowering, true);

    /* The tables' addresses were hoisted to before the loop. */
    lowering->rewriter.builder = builder_before(lowered, programs);
    sweep_update_tables(lowering, false);
    empty_operand_caches(lowering, resumes);
    lowering->scratch->op->attributes.bytes = lowering->scratch_bytes + SCRATCH_SLACK_BYTES;
    return lowered;
}
