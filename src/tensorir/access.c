/* Collects accesses, and answers what can be asked of them: how far they reach, and whether they meet. */
#include "tensorir/access.h"

#include <stdlib.h>

typedef struct Collector {
    TirRewrite meanings; /* of the names and axes met so far */
    TirBuffers views;
    bool enters_blocks;
    TirAccesses found;
} Collector;

/* ---- Collecting ---- */

static TirExpr *opposite(TirExpr *condition)
{
    TirExpr *margin = tir_margin(condition);
    return margin != NULL ? tir_binary(TIR_LESS, margin, tir_like(margin, 0)) : tir_not(condition);
}

static void record(Collector *collector, TirAccess place, TirExpr *element, bool is_write)
{
    while (tir_has_buffer(collector->views, element->buffer))
        element = tir_through_view(element);
    place.element = tir_rewrite(&collector->meanings, element);
    place.is_write = is_write;
    LIST_PUSH(element->context, &collector->found, place);
}

static TirAccess only_if(Collector *collector, TirAccess place, TirExpr *condition)
{
    place.condition = tir_and(place.condition, tir_rewrite(&collector->meanings, condition));
    return place;
}

static void collect_loads(Collector *collector, TirAccess place, TirExpr *expr)
{
    if (expr->op == TIR_ELEMENT) {
        record(collector, place, expr, false);
    } else if (expr->op == TIR_DATA) {
        place.is_uncertain = true;
        record(collector, place, tir_whole(expr->buffer), false);
        record(collector, place, tir_whole(expr->buffer), true);
    }
    TirExpr **operands = expr->operands.items;
    if (expr->op == TIR_IF_THEN_ELSE || expr->op == TIR_SELECT || expr->op == TIR_AND || expr->op == TIR_OR) {
        collect_loads(collector, place, operands[0]);
        collect_loads(collector,
                      only_if(collector, place, expr->op == TIR_OR ? opposite(operands[0]) : operands[0]),
                      operands[1]);
        if (expr->operands.count == 3)
            collect_loads(collector, only_if(collector, place, opposite(operands[0])), operands[2]);
        return;
    }
    FOR_EACH (operand, expr->operands)
        collect_loads(collector, place, operand);
}

static void collect(Collector *collector, TirAccess place, TirStmts statements);

static void collect_block(Collector *collector, TirAccess place, TirStmt *block)
{
    place = only_if(collector, place, block->value);
    FOR_EACH (axis, block->axes) {
        collect_loads(collector, place, axis.binding);
        tir_map(&collector->meanings, axis.variable, tir_rewrite(&collector->meanings, axis.binding));
    }
    if (collector->enters_blocks) {
        FOR_EACH (buffer, block->buffers)
            if (buffer->source != NULL)
                LIST_PUSH(block->context, &collector->views, buffer);
        collect(collector, only_if(collector, place, tir_init_condition(block)), block->other);
        collect(collector, place, block->body);
        return;
    }
    FOR_EACH (region, block->reads)
        record(collector, place, region, false);
    FOR_EACH (region, block->writes)
        record(collector, place, region, true);
}

static void collect_statement(Collector *collector, TirAccess place, TirStmt *statement)
{
    TirRewrite *meanings = &collector->meanings;
    TirExpr *target = statement->target;
    place.statement = statement;
    if (statement->value != NULL)
        collect_loads(collector, place, statement->value);
    switch (statement->kind) {
    case TIR_STORE:
        FOR_EACH (index, target->operands)
            collect_loads(collector, place, index);
        record(collector, place, target, true);
        break;
    case TIR_LET:
        tir_map(meanings, target, tir_rewrite(meanings, statement->value));
        break;
    case TIR_IF:
        collect(collector, only_if(collector, place, statement->value), statement->body);
        collect(collector, only_if(collector, place, opposite(statement->value)), statement->other);
        break;
    case TIR_WHILE:
        place.is_uncertain = true;
        collect(collector, place, statement->body);
        break;
    case TIR_LOOP:
        collect_loads(collector, place, tir_end(target->range));
        if (tir_rewrite(meanings, target->range.start) != target->range.start ||
            tir_rewrite(meanings, target->range.extent) != target->range.extent)
            target = tir_renew(meanings, target, target->name);
        place.loops = tir_join(place.loops, TIR_LIST(target));
        collect(collector, place, statement->body);
        break;
    case TIR_BLOCK:
        collect_block(collector, place, statement);
        break;
    default:
        break;
    }
}

static void collect(Collector *collector, TirAccess place, TirStmts statements)
{
    FOR_EACH (statement, statements)
        collect_statement(collector, place, statement);
}

TirAccesses tir_accesses(Context *context, TirStmts statements)
{
    Collector collector = {.meanings.context = context};
    collect(&collector, (TirAccess){0}, statements);
    return collector.found;
}

TirAccesses tir_actual_accesses(Context *context, TirStmts statements)
{
    Collector collector = {.meanings.context = context, .enters_blocks = true};
    collect(&collector, (TirAccess){0}, statements);
    return collector.found;
}

TirAccesses tir_accesses_of(TirAccesses accesses, const TirBuffer *buffer, TirUse use)
{
    TirAccesses chosen = {0};
    FOR_EACH (access, accesses)
        if (access.element->buffer == buffer && (use & (access.is_write ? TIR_WRITES : TIR_READS)))
            LIST_PUSH(buffer->context, &chosen, access);
    return chosen;
}

/* ---- Reach ---- */

bool tir_reads_memory(TirExpr *expr)
{
    return tir_find(expr, TIR_ELEMENT).count > 0;
}

TirImage tir_reach(TirAccess access)
{
    TirImage image = tir_image(access.element->operands, access.loops, access.condition);
    for (int axis = 0; axis < image.sides.count; axis++) {
        TirSide *side = &image.sides.items[axis];
        if (side->range.start == NULL || tir_reads_memory(tir_end(side->range)) ||
            tir_reads_memory(side->range.start)) {
            TirExpr *extent = access.element->buffer->shape.items[axis];
            *side = (TirSide){{tir_like(extent, 0), extent}};
            image.is_exact = false;
        }
        if (tir_reads_memory(side->lowest) || tir_reads_memory(side->limit)) {
            side->lowest = side->limit = NULL;
            image.is_exact = false;
        }
    }
    FOR_EACH (loop, access.loops) /* one that the indices do not use may still be empty */
        image.is_exact &= tir_uses(access.element, loop) || tir_bounds(loop->range.extent).low > 0;
    image.is_exact &= !access.is_uncertain && !tir_reads_memory(image.condition);
    return image;
}

TirExpr *tir_footprint(TirAccesses accesses)
{
    if (accesses.count == 0)
        return NULL;
    TirImage hull = tir_reach(accesses.items[0]);
    for (int i = 1; i < accesses.count; i++) {
        TirImage image = tir_reach(accesses.items[i]);
        for (int axis = 0; axis < hull.sides.count; axis++)
            hull.sides.items[axis].range =
                tir_hull(hull.sides.items[axis].range, image.sides.items[axis].range);
    }
    TirBuffer *buffer = accesses.items[0].element->buffer;
    TirExprs slices = {0};
    FOR_EACH (side, hull.sides)
        LIST_PUSH(buffer->context, &slices, tir_slice(side.range));
    return tir_element(buffer, slices);
}

/* ---- Cover ---- */

static bool implies(TirExpr *known, TirExpr *wanted)
{
    FOR_EACH (goal, tir_conjuncts(wanted)) {
        bool holds = false;
        FOR_EACH (fact, tir_conjuncts(known))
            holds |= tir_same(fact, goal) || (tir_margin(fact) != NULL && tir_margin(goal) != NULL &&
                                              tir_prove_at_most(tir_margin(fact), tir_margin(goal)));
        if (!holds)
            return false;
    }
    return true;
}

/* Whether a bound of what is written, if any, lies outside one of the three bounds of what is read. */
static bool lies_outside(TirExpr *bound, bool is_upper, TirExpr *range, TirExpr *clip, TirExpr *edge)
{
    FOR_EACH (inner, TIR_LIST(range, clip != NULL ? clip : range, edge))
        if (bound == NULL || (is_upper ? tir_prove_at_most(inner, bound) : tir_prove_at_most(bound, inner)))
            return true;
    return false;
}

bool tir_covers(TirAccess write, TirAccess read)
{
    TirExprs repeats = {0}; /* a write that does not move with a loop need only happen at its first step */
    FOR_EACH (loop, write.loops)
        if (!tir_uses(write.element, loop))
            LIST_PUSH(loop->context, &repeats, loop);
    write.condition = tir_and(NULL, tir_at_start(write.condition, repeats));
    TirImage written = tir_reach(write), wanted = tir_reach(read);
    if (!written.is_exact || !implies(wanted.condition, written.condition))
        return false;
    for (int axis = 0; axis < written.sides.count; axis++) {
        TirSide outer = written.sides.items[axis], inner = wanted.sides.items[axis];
        TirExpr *extent = write.element->buffer->shape.items[axis], *zero = tir_like(extent, 0);
        TirExpr *start = inner.range.start, *end = tir_end(inner.range);
        if (!lies_outside(outer.range.start, false, start, inner.lowest, zero) ||
            !lies_outside(outer.lowest, false, start, inner.lowest, zero) ||
            !lies_outside(tir_end(outer.range), true, end, inner.limit, extent) ||
            !lies_outside(outer.limit, true, end, inner.limit, extent))
            return false;
    }
    return true;
}

/* ---- Disjointness ---- */

static bool pins_down(TirExprs indices, TirExprs unknowns, TirExpr *condition, const TirExpr *loop)
{
    TirExprs values = {0};
    FOR_EACH (index, indices)
        LIST_PUSH(index->context, &values, tir_variable(index->context, "value", TILEC_INT64));
    return tir_solve(indices, values, unknowns, condition)[tir_position(unknowns, loop)] != NULL;
}

/* Two nests that differ only in the names of their loops reach the same elements, as do a reduction and the
 * init taken out of it. Loops that the indices do not use are passed over. */
static bool are_alike(TirAccess first, TirAccess second, const TirExpr *loop)
{
    TirExprs theirs = {0}, ours = {0};
    FOR_EACH (variable, first.loops)
        if (tir_uses(first.element, variable))
            LIST_PUSH(loop->context, &ours, variable);
    FOR_EACH (variable, second.loops)
        if (tir_uses(second.element, variable))
            LIST_PUSH(loop->context, &theirs, variable);
    if (ours.count != theirs.count || tir_position(ours, loop) != tir_position(theirs, loop))
        return false;
    for (int i = 0; i < ours.count; i++)
        if (!tir_same(ours.items[i]->range.extent, theirs.items[i]->range.extent) ||
            !tir_same(ours.items[i]->range.start, theirs.items[i]->range.start))
            return false;
    return tir_same_lists(first.element->operands, tir_substitute(second.element, theirs, ours)->operands) &&
           implies(tir_substitute(second.condition, theirs, ours), first.condition);
}

/* The conjuncts of an access's condition that speak only of what its indices use. */
static TirExpr *relevant_condition(TirAccess access)
{
    TirExpr *relevant = NULL;
    FOR_EACH (conjunct, tir_conjuncts(access.condition)) {
        bool is_relevant = tir_margin(conjunct) != NULL && !tir_reads_memory(conjunct);
        FOR_EACH (variable, access.loops)
            is_relevant &= tir_uses(access.element, variable) || !tir_uses(conjunct, variable);
        relevant = is_relevant ? tir_and(relevant, conjunct) : relevant;
    }
    return relevant;
}

/* One index that stands for all the accesses along an axis: their common part in the loop's variable, plus an
 * unknown multiple of the wider strides, plus an unknown within the range of the narrower ones. */
typedef struct Blend {
    TirExpr *own;
    TirRange low;
    int64_t high_step;
} Blend;

static bool blend_in(Blend *blend, TirAccess access, TirExpr *index, TirExpr *loop)
{
    if (tir_reads_memory(index))
        return false;
    TirRange touched = tir_index_range(index);
    TirLinear linear = tir_linear(touched.start, access.loops);
    TirExpr *own = tir_like(index, 0), *low = linear.base;
    FOR_EACH (part, linear.parts) {
        TirExpr *term = tir_multiply(part.stride, part.digit), *stride = tir_simplify(part.stride);
        if (tir_uses(part.digit, loop)) {
            own = tir_add(own, term);
        } else if (tir_is_constant(own, 0) || stride->op != TIR_INTEGER) {
            low = tir_add(low, term);
        } else {
            for (int64_t other = llabs(stride->integer), rest; other != 0; other = rest) {
                rest = blend->high_step % other;
                blend->high_step = other;
            }
        }
    }
    FOR_EACH (variable, access.loops)
        if (variable != loop && tir_uses(own, variable))
            return false;
    TirRange range =
        tir_image(TIR_LIST(tir_slice((TirRange){low, touched.extent})), access.loops, access.condition)
            .sides.items[0]
            .range;
    bool agrees = blend->own == NULL || tir_same(blend->own, own);
    blend->low = blend->own == NULL ? range : tir_hull(blend->low, range);
    blend->own = own;
    return agrees && blend->low.start != NULL && !tir_uses_any(tir_end(blend->low), access.loops);
}

static bool may_meet(TirAccess first, TirAccess second)
{
    TirImage ours = tir_reach(first), theirs = tir_reach(second);
    for (int axis = 0; axis < ours.sides.count; axis++) {
        TirRange a = ours.sides.items[axis].range, b = theirs.sides.items[axis].range;
        if (tir_prove_at_most(tir_end(a), b.start) || tir_prove_at_most(tir_end(b), a.start))
            return false;
    }
    return true;
}

/* Leaves out the reads of what none of the writes reaches. */
static TirAccesses contested(TirAccesses accesses)
{
    TirAccesses kept = {0};
    FOR_EACH (access, accesses) {
        bool is_contested = access.is_write;
        FOR_EACH (other, accesses)
            is_contested = is_contested || (other.is_write && may_meet(access, other));
        if (is_contested)
            LIST_PUSH(access.element->context, &kept, access);
    }
    return kept;
}

bool tir_are_disjoint(TirAccesses accesses, TirExpr *loop)
{
    accesses = contested(accesses);
    if (accesses.count == 0 || tir_is_constant(loop->range.extent, 1))
        return true;
    TirAccess first = accesses.items[0];
    first.condition = relevant_condition(first);
    bool are_all_alike = true;
    FOR_EACH (index, first.element->operands)
        are_all_alike &= !tir_reads_memory(index);
    FOR_EACH (access, accesses)
        are_all_alike &= are_alike(first, access, loop);
    if (are_all_alike && pins_down(first.element->operands, first.loops, first.condition, loop))
        return true;

    /* The last "axis" is the whole address, in which the digits of a fused loop join again. */
    TirExprs indices = {0}, unknowns = TIR_LIST(loop);
    int rank = first.element->operands.count;
    bool has_address = rank > 1 && first.element->buffer->strides.count == 0;
    FOR_EACH (access, accesses)
        has_address &= tir_find(access.element, TIR_SLICE).count == 0;
    for (int axis = 0; axis < rank + has_address; axis++) {
        Blend blend = {0};
        bool blends = true;
        FOR_EACH (access, accesses)
            blends = blends && blend_in(&blend, access,
                                        axis < rank ? access.element->operands.items[axis]
                                                    : tir_address(access.element),
                                        loop);
        if (!blends)
            continue;
        TirExpr *low = tir_counter("low", blend.low.extent),
                *high = tir_variable(loop->context, "high", TILEC_INT64);
        unknowns = tir_join(unknowns, TIR_LIST(low, high));
        LIST_PUSH(loop->context, &indices,
                  tir_add(tir_add(blend.own, low), tir_multiply(high, tir_like(high, blend.high_step))));
    }
    return pins_down(indices, unknowns, NULL, loop);
}

/* ---- Regions of blocks ---- */

TirExpr *tir_region_of(TirExprs regions, const TirBuffer *buffer)
{
    FOR_EACH (region, regions)
        if (region->buffer == buffer)
            return region;
    return NULL;
}

TirExprs tir_infer_regions(TirStmt *block, TirUse use, bool lists_accumulator)
{
    Collector collector = {.meanings.context = block->context};
    TirBuffers inside = {0};
    FOR_EACH (statement, tir_walk(block))
        FOR_EACH (buffer, statement->buffers)
            LIST_PUSH(block->context, buffer->source != NULL ? &collector.views : &inside, buffer);
    collect(&collector, (TirAccess){0}, block->other);
    TirAccesses initial = collector.found;
    collect(&collector, (TirAccess){0}, block->body);

    TirExprs regions = {0};
    FOR_EACH (access, collector.found) {
        TirBuffer *buffer = access.element->buffer;
        if (access.is_write != (use == TIR_WRITES) || tir_has_buffer(inside, buffer) ||
            tir_region_of(regions, buffer) != NULL)
            continue;
        TirExpr *region = tir_footprint(tir_accesses_of(collector.found, buffer, use));
        TirExpr *accumulator = tir_footprint(tir_accesses_of(initial, buffer, TIR_WRITES));
        if (use == TIR_WRITES || lists_accumulator || accumulator == NULL ||
            !tir_same_lists(region->operands, accumulator->operands))
            LIST_PUSH(block->context, &regions, region);
    }
    return regions;
}
