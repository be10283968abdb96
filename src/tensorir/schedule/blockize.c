/* blockize wraps loops in a block; tensorize then swaps that block's body for one that means the same. */
#include "tensorir/compare.h"
#include "tensorir/schedule/schedule.h"

#include <string.h>

static TirExpr *add_axis(TirAxes *axes, const char *name, TirExpr *extent, TirAxisKind kind, TirExpr *binding)
{
    TirAxis axis = {tir_counter(name, extent), kind, binding};
    LIST_PUSH(extent->context, axes, axis);
    return axis.variable;
}

/* Writes a binding as outer * extent + inner, where inner runs over 0 to extent as the inner loops do, and
 * gives each part an axis. Returns the old variable's value in terms of those. */
static TirExpr *divide_axis(Schedule *schedule, TirStmt *block, TirAxis axis, TirExprs loops, TirStmt *outer,
                            bool keeps_units)
{
    Context *context = schedule->context;
    const char *name = axis.variable->name;
    TirExpr *base = tir_linear(axis.binding, loops).base,
            *inner = tir_simplify(tir_subtract(axis.binding, base));
    TirImage image = tir_image(TIR_LIST(inner), loops, block->value);
    TirRange range = image.sides.items[0].range;
    if (range.start == NULL || !tir_is_constant(range.start, 0) ||
        !tir_is_constant(axis.variable->range.start, 0) ||
        !tir_prove_multiple(tir_simplify_units(base), range.extent))
        refuse_step(schedule, block, "binds %s to %s, which does not divide into an outer and an inner part",
                    name, tir_expression_text(axis.binding));
    TirExpr *binding = tir_simplify(tir_binary(TIR_FLOOR_DIVIDE, base, range.extent));
    TirExpr *count = tir_simplify(tir_divide_up(axis.variable->range.extent, range.extent));
    TirExpr *value = add_axis(&outer->axes, string_printf(context, "%s_o", name), count, axis.kind,
                              keeps_units ? binding : tir_simplify_units(binding));
    if (tir_is_constant(range.extent, 1))
        return value;
    value = tir_is_constant(count, 1) ? tir_like(value, 0) : tir_multiply(value, range.extent);
    return tir_add(
        value, add_axis(&block->axes, string_printf(context, "%s_i", name), range.extent, axis.kind, inner));
}

static TirStmt *blockize_loop(Schedule *schedule, TirStmt *loop, bool keeps_units)
{
    TirStmts loops = {0};
    TirStmt *block = loop;
    for (; block->kind != TIR_BLOCK; block = block->body.items[0]) {
        if (block->kind != TIR_LOOP || block->body.count != 1)
            refuse_step(schedule, loop, "does not hold just one block, under just loops");
        LIST_PUSH(schedule->context, &loops, block);
    }
    TirExprs inner = tir_loop_variables(loops), surrounding = tir_loop_variables(loops_round(loop));
    TirStmt *outer =
        tir_block(schedule->context, string_printf(schedule->context, "%s_o", block->name), block->span);
    TirExpr *predicate = block->value;
    block->value = NULL;
    FOR_EACH (conjunct, tir_conjuncts(predicate)) {
        if (tir_uses_any(conjunct, inner) && tir_uses_any(tir_simplify_units(conjunct), surrounding))
            refuse_step(schedule, block,
                        "has the predicate %s, which does not divide into an outer and an inner part",
                        tir_expression_text(conjunct));
        TirStmt *taker = tir_uses_any(conjunct, inner) ? block : outer;
        taker->value = tir_and(taker->value, taker == block ? tir_simplify_units(conjunct) : conjunct);
    }
    FOR_EACH (variable, inner)
        if (tir_uses_any(tir_end(variable->range), surrounding))
            refuse_step(schedule, loop, "holds a loop whose range depends on the loops round it");
    if (!is_affine(block, inner))
        refuse_step(schedule, block, "has bindings that are not affine");
    bool moves_init = block->other.count > 0 && has_axis(block, TIR_REDUCE);
    if (moves_init && !tir_is_one_to_one(tir_bindings(block), inner, block->value))
        refuse_step(schedule, block, "runs more than once at a point, so its init cannot move out");

    TirAxes old = block->axes;
    TirRewrite rewrite = {.context = schedule->context};
    block->axes = (TirAxes){0};
    FOR_EACH (axis, old)
        tir_map(&rewrite, axis.variable, divide_axis(schedule, block, axis, inner, outer, keeps_units));
    tir_rewrite_below(&rewrite, block);
    outer->other = moves_init ? tir_only(take_out_init(schedule, block, loops)) : (TirStmts){0};
    outer->body = tir_only(loop);
    infer_regions_again(schedule, outer);
    tir_replace(loop, tir_only(outer));
    return outer;
}

/* Wraps the statements that hold some blocks. Each loop round them that they use becomes an axis. */
static TirStmt *blockize_blocks(Schedule *schedule, Items given)
{
    TirStmts blocks = {0};
    Text name = {.context = schedule->context};
    text_append(&name, "outer_");
    FOR_EACH (item, given) {
        LIST_PUSH(schedule->context, &blocks, given_block(schedule, item));
        text_printf(&name, "%s_", blocks.items[blocks.count - 1]->name);
    }
    if (blocks.count == 0)
        refuse_step(schedule, NULL, "no block is given");
    TirStmt *parent = blocks.items[0]->parent;
    FOR_EACH (block, blocks) {
        if (scope_of(schedule, block) != scope_of(schedule, blocks.items[0]))
            refuse_step(schedule, block, "is in another scope than %s", mention(blocks.items[0]));
        parent = tir_common_ancestor(parent, block->parent);
    }
    int first = parent->body.count, last = 0;
    FOR_EACH (block, blocks) {
        TirStmt *child = tir_child_toward(parent, block);
        if (tir_siblings(child) != &parent->body)
            refuse_step(schedule, block, "is in an init or an 'else'");
        first = MIN(first, tir_place(child));
        last = MAX(last, tir_place(child));
    }
    TirStmt *outer = tir_block(schedule->context, text_string(&name), blocks.items[0]->span);
    tir_append(&outer->body, (TirStmts){parent->body.items + first, last - first + 1});
    FOR_EACH (child, outer->body)
        if (child->kind != TIR_LOOP && child->kind != TIR_BLOCK)
            refuse_step(schedule, child, "lies between the blocks given");
    FOR_EACH (block, blocks_in(outer))
        if (!is_among_statements(blocks, block))
            refuse_step(schedule, block, "lies between the blocks given");
    TirRewrite rewrite = {.context = schedule->context};
    TirAxes axes = {0};
    FOR_EACH (loop, tir_loop_variables(loops_round(outer->body.items[0]))) {
        bool reduces = false;
        FOR_EACH (block, blocks)
            reduces |= tir_loops_feeding(block, TIR_LIST(loop), TIR_REDUCE).count > 0;
        if (tir_statement_uses(outer, loop)) {
            TirExpr *axis = tir_renew(&rewrite, loop, string_printf(schedule->context, "v%s", loop->name));
            LIST_PUSH(schedule->context, &axes, (TirAxis){axis, reduces ? TIR_REDUCE : TIR_SPATIAL, loop});
        }
    }
    tir_rewrite_below(&rewrite, outer);
    outer->axes = axes;
    infer_regions_again(schedule, outer);
    tir_splice(schedule->context, &parent->body, first, last - first + 1, tir_only(outer));
    return outer;
}

Item step_blockize(Schedule *schedule, const Item *given)
{
    if (given[0].kind == ITEM_LIST)
        return handle_of(schedule, blockize_blocks(schedule, given[0].items));
    return handle_of(schedule, blockize_loop(schedule, given_loop(schedule, given[0]),
                                             given_flag(schedule, given[1], true)));
}

/* ---- Intrinsics ---- */

Item step_register(Schedule *schedule, const Item *given)
{
    if (given[1].kind != ITEM_MACRO || given[2].kind != ITEM_MACRO)
        REFUSE(&schedule->reader, given[1].span,
               "an intrinsic is two functions: a description and an implementation");
    LIST_PUSH(schedule->context, &schedule->intrinsics,
              (Intrinsic){tir_as_string(&schedule->reader, given[0]), given[1].node, given[2].node});
    return NO_RESULT;
}

static Intrinsic given_intrinsic(Schedule *schedule, Item item)
{
    const char *name = tir_as_string(&schedule->reader, item);
    for (int i = schedule->intrinsics.count - 1; i >= 0; i--)
        if (strcmp(schedule->intrinsics.items[i].name, name) == 0)
            return schedule->intrinsics.items[i];
    fail_at(schedule->context, TILEC_ERROR_ARGUMENT, item.span, "no intrinsic is registered as '%s'", name);
}

/* The region of the block that stands where the description has `formal`: the two are accessed in step. */
static TirExpr *matching_region(Schedule *schedule, TirStmt *block, const TirStmt *description,
                                const TirBuffer *formal)
{
    TirAccesses ours = tir_actual_accesses(schedule->context, block->body),
                theirs = tir_actual_accesses(schedule->context, description->body);
    TirAccesses matched = {0};
    for (int i = 0; i < ours.count && i < theirs.count; i++)
        if (theirs.items[i].element->buffer == formal &&
            (matched.count == 0 || ours.items[i].element->buffer == matched.items[0].element->buffer))
            LIST_PUSH(schedule->context, &matched, ours.items[i]);
    TirExpr *region = tir_footprint(matched);
    if (region == NULL || ours.count != theirs.count || region->operands.count < formal->shape.count)
        refuse_step(schedule, block, "does not access its buffers as the description does %s", formal->name);
    if (region->dtype != formal->dtype || strcmp(region->buffer->scope, formal->scope) != 0)
        refuse_step(schedule, block, "has %s of %s in %s memory, where the description has %s in %s memory",
                    region->buffer->name, tir_dtype_name(region->dtype), region->buffer->scope,
                    tir_dtype_name(formal->dtype), formal->scope);
    return region;
}

static TirExpr *see_through(TirRewrite *rewrite, TirExpr *expr)
{
    (void)rewrite;
    return expr->op == TIR_ELEMENT && expr->buffer->source != NULL && expr->buffer->name == NULL
               ? tir_through_view(expr)
               : expr;
}

Item step_tensorize(Schedule *schedule, const Item *given)
{
    Context *context = schedule->context;
    Intrinsic intrinsic = given_intrinsic(schedule, given[1]);
    TirFunction *description = tir_read_function(&(Reader){context}, intrinsic.description);
    TirFunction *implementation = tir_read_function(&(Reader){context}, intrinsic.implementation);
    TirStmt *block = given_statement(schedule, given[0]);
    if (block->kind == TIR_LOOP)
        block = blockize_loop(schedule, block, given_flag(schedule, given[2], true));
    if (description->parameters.count != implementation->parameters.count)
        refuse_step(schedule, NULL, "the two functions of '%s' have different parameters", intrinsic.name);

    TirBuffers views = {0};
    for (int i = 0; i < description->parameters.count; i++) {
        TirBuffer *formal = description->parameters.items[i].buffer,
                  *view = implementation->parameters.items[i].buffer;
        if (formal == NULL || view == NULL || formal->dtype != view->dtype ||
            !tir_same_lists(formal->shape, view->shape))
            refuse_step(schedule, NULL, "the two functions of '%s' need the same buffers of fixed shapes",
                        intrinsic.name);
        view->source = matching_region(schedule, block, description->root, formal);
        LIST_PUSH(context, &views, view);
    }
    for (int i = 0; i < views.count; i++) { /* a view with no name is one to see through */
        description->parameters.items[i].buffer->source = views.items[i]->source;
        description->parameters.items[i].buffer->name = NULL;
    }
    tir_rewrite_below(&(TirRewrite){.context = context, .finish = see_through}, description->root);
    TirComparison comparison = {.renaming.context = context, .ignores_advice = true};
    if (!tir_compare_statements(&comparison, block->body, description->root->body))
        refuse_step(schedule, block, "does not match the description of '%s': %s", intrinsic.name,
                    comparison.difference);

    FOR_EACH (buffer, implementation->root->buffers)
        LIST_PUSH(context, &block->buffers, buffer);
    FOR_EACH (view, views)
        LIST_PUSH(context, &block->buffers, view);
    FOR_EACH (attribute, implementation->root->attributes)
        tir_set_attribute(context, &block->attributes, attribute.key, attribute.value);
    block->body = tir_copy_all(&(TirRewrite){.context = context}, implementation->root->body);
    return NO_RESULT;
}
