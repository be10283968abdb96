/* The primitives that add buffers, or change where and how one is stored. */
#include "tensorir/schedule/schedule.h"

#include <string.h>

static const char *given_scope(Schedule *schedule, Item item)
{
    const char *scope = tir_as_string(&schedule->reader, item);
    if (!tir_is_scope(scope))
        refuse_step(schedule, NULL, "'%s' is not a storage scope", scope);
    return scope;
}

/* A buffer that the block reads or writes, by its position or its name. */
static TirBuffer *given_buffer(Schedule *schedule, const TirStmt *block, Item item, TirUse use, int *position)
{
    TirExprs regions = use == TIR_READS ? block->reads : block->writes;
    for (*position = 0; *position < regions.count; ++*position) {
        TirBuffer *buffer = regions.items[*position]->buffer;
        if (item.kind == ITEM_STRING ? strcmp(buffer->name, item.text) == 0
                                     : tir_as_integer(&schedule->reader, item) == *position)
            return buffer;
    }
    refuse_step(schedule, block, "%s %d buffers, and %s is not one of them",
                use == TIR_READS ? "reads" : "writes", regions.count, tir_item_text(&schedule->reader, item));
}

/* ---- Caches ---- */

typedef struct Cache {
    Schedule *schedule;
    TirStmt *scope;
    TirBuffer *original, *copy;
    TirExprs origin; /* where the copy starts in the original; none if they have one shape */
} Cache;

static TirExpr *shift_into_copy(TirRewrite *rewrite, TirExpr *expr)
{
    const Cache *cache = rewrite->state;
    if (expr->op != TIR_ELEMENT || expr->buffer != cache->copy)
        return expr;
    TirExprs indices = tir_list(expr->operands.items, expr->operands.count);
    for (int axis = 0; axis < cache->origin.count; axis++) {
        TirRange range = tir_index_range(indices.items[axis]);
        range.start = tir_simplify(tir_subtract(range.start, cache->origin.items[axis]));
        indices.items[axis] = tir_slice(range);
    }
    return tir_with_operands(expr, indices);
}

static void set_views_scope(TirStmt *top, const TirBuffer *buffer)
{
    FOR_EACH (statement, tir_walk(top)) {
        FOR_EACH (view, statement->buffers) {
            if (view->source != NULL && view->source->buffer == buffer) {
                view->scope = buffer->scope;
                set_views_scope(statement, view);
            }
        }
    }
}

static void use_copy(Cache *cache, TirStmt *block)
{
    TirRewrite rewrite = {.context = block->context, .finish = shift_into_copy, .state = cache};
    tir_map(&rewrite, cache->original, cache->copy);
    tir_rewrite_below(&rewrite, block);
    set_views_scope(block, cache->copy);
}

/* Inside a block the copy is only as large as what is cached. At the root, lowering shrinks it. */
static void allocate_copy_of(Cache *cache, const char *scope, TirExpr *whole_region)
{
    const TirBuffer *original = cache->original;
    Context *context = original->context;
    cache->copy = tir_buffer(context, string_printf(context, "%s_%s", original->name, scope), original->dtype,
                             original->shape, scope);
    cache->copy->span = original->span;
    for (int axis = 0; cache->scope->parent != NULL && axis < original->shape.count; axis++) {
        TirRange range = tir_index_range(whole_region->operands.items[axis]);
        cache->copy->shape.items[axis] = range.extent;
        LIST_PUSH(context, &cache->origin, range.start);
    }
    LIST_PUSH(context, &cache->scope->buffers, cache->copy);
}

/* The box round some accesses: that of the only one with its clips, or the hull of several. */
static TirImage box_of(TirAccesses accesses)
{
    TirImage box = tir_reach(accesses.items[0]);
    bool are_alike = true;
    FOR_EACH (access, accesses)
        are_alike &= tir_same_lists(access.element->operands, accesses.items[0].element->operands) &&
                     tir_same(access.condition, accesses.items[0].condition);
    if (are_alike)
        return box;
    TirExpr *hull = tir_footprint(accesses);
    for (int axis = 0; axis < box.sides.count; axis++)
        box.sides.items[axis] = (TirSide){tir_index_range(hull->operands.items[axis])};
    box.condition = NULL;
    return box;
}

/* Puts a nest that copies a box, into the cache or out of it, at a place in `parent`. Returns its block. */
static TirStmt *insert_copy(Cache *cache, TirImage box, bool fills, TirStmt *parent, int position)
{
    Context *context = parent->context;
    TirStmt *block = tir_block(context, cache->copy->name, cache->original->span);
    TirExprs loops = {0}, near = {0}, far = {0};
    block->value = box.condition;
    for (int axis = 0; axis < box.sides.count; axis++) {
        TirSide side = box.sides.items[axis];
        TirExpr *loop = tir_counter(string_printf(context, "ax%d", axis), side.range.extent);
        TirExpr *variable = tir_counter(string_printf(context, "v%d", axis), cache->copy->shape.items[axis]);
        TirExpr *index = tir_simplify(tir_add(side.range.start, loop));
        TirExpr *origin = cache->origin.count > 0 ? cache->origin.items[axis] : tir_like(index, 0);
        block->value = tir_and(block->value, keep_between(index, side.lowest, side.limit));
        block->value = tir_simplify(tir_and(
            block->value, keep_between(index, tir_like(index, 0), cache->original->shape.items[axis])));
        LIST_PUSH(context, &block->axes,
                  (TirAxis){variable, TIR_SPATIAL, tir_simplify(tir_subtract(index, origin))});
        LIST_PUSH(context, &loops, loop);
        LIST_PUSH(context, &near, variable);
        LIST_PUSH(context, &far, tir_add(origin, variable));
    }
    TirExpr *cached = tir_element(cache->copy, near), *original = tir_element(cache->original, far);
    block->body = tir_only(fills ? tir_store(cached, original) : tir_store(original, cached));
    infer_regions_again(cache->schedule, block);
    tir_splice(context, &parent->body, position, 0, tir_only(tir_nest(loops, block)));
    tir_link_below(parent);
    return block;
}

/* Statements outside blocks declare nothing, so no primitive can redirect them. */
static void require_only_blocks_use(const Cache *cache)
{
    FOR_EACH (access, tir_accesses_of(tir_accesses(cache->scope->context, cache->scope->body),
                                      cache->original, TIR_TOUCHES))
        if (access.statement->kind != TIR_BLOCK)
            refuse_step(cache->schedule, access.statement, "outside any block uses %s",
                        cache->original->name);
}

static TirStmts given_blocks(Schedule *schedule, Item list)
{
    TirStmts blocks = {0};
    FOR_EACH (item, tir_is_given(list) ? tir_as_list(&schedule->reader, list) : (Items){0})
        LIST_PUSH(schedule->context, &blocks, given_block(schedule, item));
    return blocks;
}

static TirAccesses accesses_by(const TirStmt *outer, TirStmts blocks, const TirBuffer *buffer, TirUse use)
{
    TirAccesses all = {0};
    FOR_EACH (block, blocks)
        FOR_EACH (access, accesses_within(outer, block, buffer, use))
            LIST_PUSH(outer->context, &all, access);
    return all;
}

/* The loop or scope in which `earlier` and `later` part ways. */
static TirStmt *parting_of(Schedule *schedule, TirStmt *earlier, TirStmt *later)
{
    TirStmt *parent = tir_common_ancestor(earlier, later);
    if (tir_siblings(tir_child_toward(parent, earlier)) != &parent->body ||
        tir_siblings(tir_child_toward(parent, later)) != &parent->body)
        refuse_step(schedule, later, "and %s are in different branches", mention(earlier));
    return parent;
}

Item step_cache_read(Schedule *schedule, const Item *given)
{
    TirStmt *block = given_block(schedule, given[0]);
    Cache cache = {schedule, scope_of(schedule, block),
                   given_buffer(schedule, block, given[1], TIR_READS, &(int){0})};
    const char *storage = given_scope(schedule, given[2]);
    TirStmts writers = users_of(cache.scope, cache.original, TIR_WRITES),
             chosen = given_blocks(schedule, given[3]), readers = {0};
    require_only_blocks_use(&cache);
    if (writers.count > 1)
        refuse_step(schedule, writers.items[1], "is a second writer of %s", cache.original->name);
    TirStmt *writer = writers.count > 0 ? writers.items[0] : NULL;
    bool follows_writer = writer != NULL && comes_before(writer, block);
    if (writer != NULL && !follows_writer && tir_common_ancestor(writer, block) != cache.scope)
        refuse_step(schedule, writer, "changes %s while it is being read", cache.original->name);
    FOR_EACH (reader, users_of(cache.scope, cache.original, TIR_READS))
        if (reader != writer && (chosen.count == 0 || is_among_statements(chosen, reader)) &&
            (writer == NULL || (follows_writer ? comes_before(writer, reader)
                                               : tir_common_ancestor(writer, reader) == cache.scope &&
                                                     comes_before(reader, writer))))
            LIST_PUSH(schedule->context, &readers, reader);
    if (readers.count == 0)
        refuse_step(schedule, NULL, "none of the blocks given reads %s", cache.original->name);

    TirAccesses reads = accesses_by(cache.scope, readers, cache.original, TIR_READS), cached = reads;
    TirStmt *parent = cache.scope;
    if (follows_writer) {
        TirAccesses writes = accesses_within(cache.scope, writer, cache.original, TIR_WRITES);
        FOR_EACH (read, is_temporary(cache.scope, cache.original) ? (TirAccesses){0} : reads)
            if (!tir_covers(writes.items[0], read))
                refuse_step(schedule, read.statement, "reads a region of %s that %s does not cover",
                            cache.original->name, mention(writer));
        parent = parting_of(schedule, writer, readers.items[0]);
        reads = writes;
        cached = accesses_within(parent, writer, cache.original, TIR_WRITES);
    }
    allocate_copy_of(&cache, storage, tir_footprint(reads));
    FOR_EACH (reader, readers)
        use_copy(&cache, reader);
    int position = follows_writer ? tir_place(tir_child_toward(parent, readers.items[0])) : 0;
    return handle_of(schedule, insert_copy(&cache, box_of(cached), true, parent, position));
}

/* What the block's stores write during one run of `outer`'s body. Where it hands out a raw address, its
 * declared regions are all that is known. */
static TirAccesses stores_within(const TirStmt *outer, TirStmt *block, const TirBuffer *buffer)
{
    TirAccesses stores = {0};
    FOR_EACH (access,
              tir_accesses_of(tir_actual_accesses(outer->context, tir_only(tir_child_toward(outer, block))),
                              buffer, TIR_WRITES)) {
        if (access.is_uncertain && access.statement->kind == TIR_EVALUATE)
            return accesses_within(outer, block, buffer, TIR_WRITES);
        bool is_init =
            access.statement->parent == block && is_among_statements(block->other, access.statement);
        if (tir_encloses(block, access.statement) && !is_init)
            LIST_PUSH(outer->context, &stores, access);
    }
    return stores.count > 0 ? stores : accesses_within(outer, block, buffer, TIR_WRITES);
}

/* Whether the cache must start as a copy: the block reads old values, or leaves gaps in the copy back. */
static bool needs_old_values(const Cache *cache, const TirStmt *block, TirAccesses stores)
{
    if (is_temporary(cache->scope, cache->original))
        return false;
    if (accumulates(block) && why_not_reduction(block, cache->scope) != NULL)
        return true;
    FOR_EACH (store, stores) {
        bool covers_all = true;
        FOR_EACH (other, stores)
            covers_all &= tir_covers(store, other);
        if (covers_all)
            return false;
    }
    return true;
}

Item step_cache_write(Schedule *schedule, const Item *given)
{
    TirStmt *block = given_block(schedule, given[0]);
    Cache cache = {schedule, scope_of(schedule, block),
                   given_buffer(schedule, block, given[1], TIR_WRITES, &(int){0})};
    const char *storage = given_scope(schedule, given[2]);
    TirStmts chosen = given_blocks(schedule, given[3]);
    require_only_blocks_use(&cache);
    TirStmt *first_reader = NULL;
    FOR_EACH (other, users_of(cache.scope, cache.original, TIR_TOUCHES)) {
        if (other != block && tir_region_of(other->writes, cache.original) != NULL)
            refuse_step(schedule, block, "is not the only writer of %s: %s writes it too",
                        cache.original->name, mention(other));
        if (comes_before(other, block) && tir_common_ancestor(other, block) != cache.scope)
            refuse_step(schedule, other, "reads %s between the writes of %s", cache.original->name,
                        mention(block));
        if (first_reader == NULL && comes_before(block, other) && !is_among_statements(chosen, other))
            first_reader = other;
    }
    TirStmt *parent = first_reader != NULL ? parting_of(schedule, block, first_reader) : cache.scope;
    TirAccesses stores = stores_within(parent, block, cache.original);
    TirAccesses touched = accesses_by(cache.scope, tir_only(block), cache.original, TIR_TOUCHES);
    bool starts_as_copy = needs_old_values(&cache, block, stores);
    FOR_EACH (read, accesses_by(cache.scope, chosen, cache.original, TIR_READS)) {
        starts_as_copy |= !is_temporary(cache.scope, cache.original) && !tir_covers(touched.items[0], read);
        LIST_PUSH(schedule->context, &touched, read);
    }
    allocate_copy_of(&cache, storage, tir_footprint(touched));
    use_copy(&cache, block);
    FOR_EACH (reader, chosen)
        if (comes_before(block, reader))
            use_copy(&cache, reader);
    int position =
        first_reader != NULL ? tir_place(tir_child_toward(parent, first_reader)) : parent->body.count;
    TirStmt *copy_back = insert_copy(&cache, box_of(stores), false, parent, position);
    if (starts_as_copy)
        insert_copy(&cache, box_of(touched), true, cache.scope, 0)->name =
            string_printf(schedule->context, "%s_fill", cache.copy->name);
    return handle_of(schedule, copy_back);
}

/* ---- Storage ---- */

static TirStmt *owner_of(Schedule *schedule, TirStmt *block, const TirBuffer *buffer)
{
    for (TirStmt *owner = block; owner != NULL; owner = owner->parent)
        if (is_temporary(owner, buffer))
            return owner;
    refuse_step(schedule, block, "writes %s, which is a parameter or a view, not an allocation",
                buffer->name);
}

Item step_set_scope(Schedule *schedule, const Item *given)
{
    TirStmt *block = given_block(schedule, given[0]);
    TirBuffer *buffer = given_buffer(schedule, block, given[1], TIR_WRITES, &(int){0});
    TirStmt *owner = owner_of(schedule, block, buffer);
    buffer->scope = given_scope(schedule, given[2]);
    buffer->name = string_printf(schedule->context, "%s_%s", buffer->name, buffer->scope);
    set_views_scope(owner, buffer);
    return NO_RESULT;
}

Item step_storage_align(Schedule *schedule, const Item *given)
{
    Reader *reader = &schedule->reader;
    TirStmt *block = given_block(schedule, given[0]);
    int position;
    TirBuffer *buffer = given_buffer(schedule, block, given[1], TIR_WRITES, &position);
    long long axis = tir_as_integer(reader, given[2]), factor = tir_as_integer(reader, given[3]),
              offset = tir_as_integer(reader, given[4]);
    (void)owner_of(schedule, block, buffer);
    if (axis < -buffer->shape.count || axis >= buffer->shape.count)
        refuse_step(schedule, block, "writes %s, which has %d axes and so no axis %lld", buffer->name,
                    buffer->shape.count, axis);
    if (factor <= 0)
        refuse_step(schedule, block, "is given the factor %lld, which is not positive", factor);
    axis += axis < 0 ? buffer->shape.count : 0;
    const char *old = tir_attribute(block->attributes, "buffer_dim_align");
    Text text = {.context = schedule->context};
    FOR_EACH (entry,
              old != NULL ? tir_as_list(reader, tir_evaluate_text(reader, old, block->span)) : (Items){0}) {
        if (entry.items.count != 4)
            refuse_step(schedule, block,
                        "has a 'buffer_dim_align' that is not a list of [buffer, axis, factor, offset]");
        if (tir_as_integer(reader, entry.items.items[0]) != position ||
            tir_as_integer(reader, entry.items.items[1]) != axis)
            text_printf(&text, "%s, ", tir_item_text(reader, entry));
    }
    tir_set_attribute(schedule->context, &block->attributes, "buffer_dim_align",
                      string_printf(schedule->context, "[%s[%d, %lld, %lld, %lld]]", text_string(&text),
                                    position, axis, factor, offset));
    return NO_RESULT;
}
