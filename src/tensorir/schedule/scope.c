/* The terms of the primitives' conditions: scope, dominant, complete, reduction, pipeline. */
#include "tensorir/schedule/schedule.h"

TirStmt *scope_of(Schedule *schedule, const TirStmt *statement)
{
    TirStmt *scope = statement->parent;
    while (scope != NULL && scope->kind != TIR_BLOCK)
        scope = scope->parent;
    if (scope == NULL)
        refuse_step(schedule, statement, "is the root of the function");
    return scope;
}

TirStmts loops_round(const TirStmt *statement)
{
    TirStmt *parent = statement->parent;
    if (parent == NULL || parent->kind == TIR_BLOCK)
        return (TirStmts){0};
    TirStmts loops = loops_round(parent);
    if (parent->kind == TIR_LOOP)
        LIST_PUSH(parent->context, &loops, parent);
    return loops;
}

TirStmts blocks_in(const TirStmt *outer)
{
    TirStmts blocks = {0};
    for (int part = 0; part < 2; part++)
        FOR_EACH (child, (part == 0) == (outer->kind == TIR_BLOCK) ? outer->other : outer->body)
            tir_append(&blocks, child->kind == TIR_BLOCK ? tir_only(child) : blocks_in(child));
    return blocks;
}

static bool uses_buffer(const TirStmt *block, const TirBuffer *buffer, TirUse use)
{
    return ((use & TIR_READS) && tir_region_of(block->reads, buffer) != NULL) ||
           ((use & TIR_WRITES) && tir_region_of(block->writes, buffer) != NULL);
}

TirStmts users_of(const TirStmt *outer, const TirBuffer *buffer, TirUse use)
{
    TirStmts users = {0};
    FOR_EACH (block, blocks_in(outer))
        if (uses_buffer(block, buffer, use))
            LIST_PUSH(outer->context, &users, block);
    return users;
}

bool comes_before(TirStmt *first, TirStmt *second)
{
    FOR_EACH (statement, tir_walk(tir_common_ancestor(first, second)))
        if (statement == first || statement == second)
            return statement != second;
    return false;
}

bool is_among_statements(TirStmts list, const TirStmt *statement)
{
    FOR_EACH (item, list)
        if (item == statement)
            return true;
    return false;
}

/* Whether `later` reads or writes what `earlier` writes. */
static bool depends_on(const TirStmt *later, const TirStmt *earlier)
{
    FOR_EACH (region, earlier->writes)
        if (uses_buffer(later, region->buffer, TIR_TOUCHES))
            return true;
    return false;
}

static TirStmts neighbours_of(Schedule *schedule, const TirStmt *block, bool are_later)
{
    TirStmts found = {0};
    bool is_past = false;
    FOR_EACH (other, blocks_in(scope_of(schedule, block))) {
        if (other != block && is_past == are_later &&
            (are_later ? depends_on(other, block) : depends_on(block, other)))
            LIST_PUSH(block->context, &found, other);
        is_past |= other == block;
    }
    return found;
}

TirStmts producers_of(Schedule *schedule, const TirStmt *block)
{
    return neighbours_of(schedule, block, false);
}

TirStmts consumers_of(Schedule *schedule, const TirStmt *block)
{
    return neighbours_of(schedule, block, true);
}

bool has_axis(const TirStmt *block, TirAxisKind kind)
{
    FOR_EACH (axis, block->axes)
        if (axis.kind == kind)
            return true;
    return false;
}

static const TirBuffer *buffer_read_and_written(const TirStmt *block)
{
    FOR_EACH (region, block->writes)
        if (uses_buffer(block, region->buffer, TIR_READS))
            return region->buffer;
    return NULL;
}

bool accumulates(const TirStmt *block)
{
    return block->other.count > 0 || buffer_read_and_written(block) != NULL;
}

bool is_temporary(const TirStmt *scope, const TirBuffer *buffer)
{
    return buffer->source == NULL && tir_has_buffer(scope->buffers, buffer);
}

TirAccesses accesses_within(const TirStmt *outer, const TirStmt *block, const TirBuffer *buffer, TirUse use)
{
    TirAccesses found = {0};
    TirStmts top = tir_only(tir_child_toward(outer, (TirStmt *)block));
    FOR_EACH (access, tir_accesses_of(tir_accesses(outer->context, top), buffer, use))
        if (access.statement == block)
            LIST_PUSH(outer->context, &found, access);
    return found;
}

/* ---- Kinds of blocks ---- */

static const char *why_not_dominant(const TirStmt *block, const TirStmt *outer)
{
    FOR_EACH (region, block->writes) {
        FOR_EACH (other, users_of(outer, region->buffer, TIR_TOUCHES)) {
            if (other != block && uses_buffer(other, region->buffer, TIR_WRITES))
                return string_printf(block->context, "%s writes %s too", mention(other),
                                     region->buffer->name);
            if (comes_before(other, (TirStmt *)block))
                return string_printf(block->context, "%s reads %s before it", mention(other),
                                     region->buffer->name);
        }
    }
    return NULL;
}

const char *why_not_complete(const TirStmt *block, const TirStmt *outer)
{
    FOR_EACH (axis, block->axes)
        if (axis.kind != TIR_SPATIAL)
            return string_printf(block->context, "its axis %s is not spatial", axis.variable->name);
    const TirBuffer *both = buffer_read_and_written(block);
    if (both != NULL)
        return string_printf(block->context, "it reads %s, which it writes", both->name);
    return why_not_dominant(block, outer);
}

/* A reduction's predicate may also just leave out steps, as it does after rfactor of a ragged split. */
bool is_affine(const TirStmt *block, TirExprs loops)
{
    return tir_image(tir_bindings(block), loops, block->value).is_exact ||
           (block->other.count > 0 && tir_image(tir_bindings(block), loops, NULL).is_exact);
}

const char *why_not_reduction(const TirStmt *block, const TirStmt *outer)
{
    if (block->other.count == 0)
        return "it has no init";
    if (has_axis(block, TIR_SCAN) || has_axis(block, TIR_OPAQUE))
        return "it has a scan or an opaque axis";
    if (!is_affine(block, tir_loop_variables(loops_round(block))))
        return "its bindings are not affine";
    FOR_EACH (access, tir_actual_accesses(block->context, block->body))
        FOR_EACH (axis, block->axes)
            if (axis.kind == TIR_REDUCE && access.is_write &&
                uses_buffer(block, access.element->buffer, TIR_WRITES) &&
                tir_uses(access.element, axis.variable))
                return string_printf(block->context, "its reduction axis %s indexes the output %s",
                                     axis.variable->name, access.element->buffer->name);
    return why_not_dominant(block, outer);
}

/* ---- Pipelines ---- */

static bool reads_past(TirAccess read, TirExpr *written)
{
    TirImage wanted = tir_reach(read);
    for (int axis = 0; wanted.is_exact && axis < wanted.sides.count; axis++) {
        TirSide side = wanted.sides.items[axis];
        TirExpr *end = tir_end(tir_index_range(written->operands.items[axis]));
        if (side.limit == NULL && tir_prove_less(end, tir_end(side.range)) &&
            tir_prove_less(end, written->buffer->shape.items[axis]))
            return true;
    }
    return false;
}

/* A temporary holds nothing that matters before it is written, so only a plain shortfall is refused. What
 * comes from outside does, so a reader that runs between its writes must be proved to see only those done. */
static void require_covered(Schedule *schedule, const TirStmt *scope, TirStmt *reader, TirBuffer *buffer)
{
    TirStmts writers = users_of(scope, buffer, TIR_WRITES);
    if (writers.count != 1 || writers.items[0] == reader)
        return;
    TirStmt *shared = tir_common_ancestor(reader, writers.items[0]);
    TirAccesses writes = accesses_within(shared, writers.items[0], buffer, TIR_WRITES);
    FOR_EACH (read, accesses_within(shared, reader, buffer, TIR_READS))
        if (shared == scope || is_temporary(scope, buffer) ? reads_past(read, tir_footprint(writes))
                                                           : !tir_covers(writes.items[0], read))
            refuse_step(schedule, reader,
                        "reads more of %s than %s has written, so the scope is not a pipeline", buffer->name,
                        mention(writers.items[0]));
}

static void require_only_loops(Schedule *schedule, const TirStmt *scope, const TirStmt *outer)
{
    FOR_EACH (child, outer->body) {
        if (child->kind == TIR_LOOP)
            require_only_loops(schedule, scope, child);
        else if (child->kind != TIR_BLOCK)
            refuse_step(schedule, child,
                        "in %s is neither a loop nor a block, so the scope is not a pipeline",
                        mention(scope));
    }
}

void require_pipeline(Schedule *schedule, const TirStmt *scope)
{
    require_only_loops(schedule, scope, scope);
    FOR_EACH (reader, blocks_in(scope)) {
        FOR_EACH (region, reader->reads) {
            FOR_EACH (writer, users_of(scope, region->buffer, TIR_WRITES))
                if (comes_before(reader, writer) && !uses_buffer(reader, region->buffer, TIR_WRITES))
                    refuse_step(schedule, writer,
                                "overwrites %s after %s has read it, so the scope is not a pipeline",
                                region->buffer->name, mention(reader));
            require_covered(schedule, scope, reader, region->buffer);
        }
    }
}

void require_not_output(Schedule *schedule, const TirStmt *block)
{
    FOR_EACH (region, block->writes)
        if (!is_temporary(scope_of(schedule, block), region->buffer))
            refuse_step(schedule, block, "is an output block: %s is seen outside its scope",
                        region->buffer->name);
}

/* Whether a block could run at every point of its domain, to no effect but setting more of a temporary. */
static bool may_run_everywhere(Schedule *schedule, const TirStmt *block)
{
    FOR_EACH (region, block->writes)
        if (!is_temporary(scope_of(schedule, block), region->buffer))
            return false;
    if (block->value == NULL)
        return true;
    FOR_EACH (region, tir_join(block->reads, block->writes))
        for (int axis = 0; axis < region->operands.count; axis++)
            if (!tir_prove_within(tir_index_range(region->operands.items[axis]),
                                  tir_index_range(tir_whole(region->buffer)->operands.items[axis])))
                return false;
    return !tir_uses_any(block->value,
                         tir_loops_feeding(block, tir_loop_variables(loops_round(block)), TIR_REDUCE));
}

TirRange *points_visited(Schedule *schedule, const TirStmt *block)
{
    TirImage image = tir_image(tir_bindings(block), tir_loop_variables(loops_round(block)), block->value);
    TirRange *ranges = NEW_ARRAY(block->context, TirRange, block->axes.count);
    for (int i = 0; i < block->axes.count; i++) {
        TirSide side = image.sides.items[i];
        if (image.is_exact && image.condition == NULL) {
            TirExpr *start =
                side.lowest != NULL ? tir_binary(TIR_MAX, side.range.start, side.lowest) : side.range.start;
            TirExpr *end = side.limit != NULL ? tir_binary(TIR_MIN, tir_end(side.range), side.limit)
                                              : tir_end(side.range);
            ranges[i] = (TirRange){tir_simplify(start), tir_simplify(tir_subtract(end, start))};
        } else if (may_run_everywhere(schedule, block)) {
            ranges[i] = block->axes.items[i].variable->range;
        } else {
            refuse_step(schedule, block,
                        "has bindings that are not affine, so the points that it runs at are not known");
        }
    }
    return ranges;
}

/* ---- Changes ---- */

void remove_block(Schedule *schedule, TirStmt *block)
{
    TirStmt *top = block;
    while (top->parent->kind == TIR_LOOP && top->parent->body.count == 1)
        top = top->parent;
    if (tir_siblings(top)->count == 1)
        refuse_step(schedule, block, "is the only block of its scope");
    tir_replace(top, (TirStmts){0});
}

void infer_regions_again(Schedule *schedule, TirStmt *block)
{
    block->reads = tir_infer_regions(block, TIR_READS, schedule->function->is_old_dialect);
    block->writes = tir_infer_regions(block, TIR_WRITES, false);
}

TirExpr *keep_between(TirExpr *value, TirExpr *lowest, TirExpr *limit)
{
    TirExpr *condition = NULL;
    value = tir_simplify_units(value);
    if (lowest != NULL && !tir_prove_at_most(lowest, value))
        condition = tir_binary(TIR_LESS_EQUAL, lowest, value);
    if (limit != NULL && !tir_prove_less(value, limit))
        condition = tir_and(condition, tir_binary(TIR_LESS, value, limit));
    return tir_simplify(condition);
}
