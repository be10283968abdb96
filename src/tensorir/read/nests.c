/* Reads loops, blocks and buffers. The three dialects differ only in how they spell a block. */
#include "tensorir/read/place.h"

#include <string.h>

enum { MAX_NESTING = 200, MAX_STATEMENTS = 1 << 16 };

bool is_call_of(const Call *call, const char *name)
{
    return strcmp(call->name, name) == 0;
}

TirStmt *add_statement(Place *place, TirStmt *statement)
{
    if (++*place->statement_count > MAX_STATEMENTS)
        fail_at(statement->context, TILEC_ERROR_RESOURCES, statement->span, "this function is too long");
    LIST_PUSH(statement->context, place->statements, statement);
    return statement;
}

Place place_inside(Place place, TirStmts *statements, Span span)
{
    if (++place.nesting > MAX_NESTING)
        fail_at(place.reader->context, TILEC_ERROR_RESOURCES, span, "this is nested too deeply");
    place.statements = statements;
    place.is_in_block = false;
    return place;
}

bool read_call(Reader *reader, const Node *node, const char *const *names, Call *call)
{
    Item callee = node->kind == NODE_CALL ? tir_evaluate(reader, node->call.callee) : (Item){ITEM_ABSENT};
    for (; callee.kind == ITEM_NAME && *names != NULL; names++) {
        if (strcmp(callee.text, *names) == 0) {
            *call = tir_evaluate_arguments(reader, callee.text, node);
            return true;
        }
    }
    return false;
}

static TirRange range_between(Reader *reader, Item start, Item stop)
{
    TirExpr *end = tir_as_index(reader, tir_is_given(stop) ? stop : start);
    TirExpr *first = tir_is_given(stop) ? tir_as_index(reader, start) : tir_like(end, 0);
    TirExpr *extent = tir_is_constant(first, 0) ? end : tir_simplify(tir_subtract(end, first));
    return (TirRange){tir_cast(extent->dtype, first), extent};
}

void name_and_assign(Reader *reader, const Node *target, Item item)
{
    int first = reader->names.count;
    tir_assign_names(reader, target, item);
    for (int i = first; i < reader->names.count; i++) {
        Named named = reader->names.items[i];
        FOR_EACH (each, tir_as_list(reader, named.item)) {
            if (each.kind == ITEM_BUFFER && each.buffer->name == NULL)
                each.buffer->name = named.name;
            if (each.kind == ITEM_EXPRESSION && each.expr->op == TIR_VARIABLE && each.expr->name == NULL) {
                each.expr->name = named.name;
                each.expr->span = target->span;
            }
        }
    }
}

void name_variables(Reader *reader, const Node *target, TirExprs variables)
{
    Item list = {ITEM_LIST, target->span};
    FOR_EACH (variable, variables)
        LIST_PUSH(reader->context, &list.items, tir_item(variable, target->span));
    name_and_assign(reader, target,
                    variables.count == 1 && target->kind == NODE_NAME ? list.items.items[0] : list);
}

static TirExpr *ranged_variable(TirRange range)
{
    TirExpr *variable = tir_counter(NULL, range.extent);
    variable->range = range;
    return variable;
}

/* ---- Loops ---- */

/* Adds a loop, and moves `place` into it. */
static TirStmt *open_loop(Place *place, TirRange range, Span span)
{
    TirStmt *loop = add_statement(place, tir_loop(ranged_variable(range), (TirStmts){0}));
    loop->span = span;
    place->around_loop = place->statements;
    *place = place_inside(*place, &loop->body, span);
    place->loops = tir_join(place->loops, TIR_LIST(loop->target));
    return loop;
}

static void bind_thread(Reader *reader, TirStmt *loop, Item axis)
{
    loop->loop_kind = TIR_THREAD;
    loop->name = tir_as_string(reader, axis);
    if (!tir_is_thread_axis(loop->name))
        REFUSE(reader, axis.span, "'%s' is not a thread axis, such as blockIdx.x, threadIdx.y or vthread",
               loop->name);
}

static void read_single_loop(Place *place, const Node *target, const Call *call)
{
    Reader *reader = place->reader;
    bool is_bound = is_call_of(call, "T.thread_binding");
    Item *given = tir_bind(
        reader, call, is_bound ? "start, stop=, thread=, annotations=" : "start, stop=, step=, annotations=");
    if (is_bound && given[1].kind == ITEM_STRING) {
        given[2] = given[1];
        given[1] = (Item){ITEM_ABSENT};
    }
    if (is_bound && !tir_is_given(given[2]))
        REFUSE(reader, call->span, "T.thread_binding needs its argument 'thread'");
    TirRange range = range_between(reader, given[0], given[1]);
    TirExpr *step =
        !is_bound && tir_is_given(given[2]) ? tir_as_index(reader, given[2]) : tir_like(range.extent, 1);
    if (tir_bounds(step).high <= 0)
        REFUSE(reader, given[2].span, "a loop's step must be positive");
    TirRange steps = {tir_like(range.extent, 0), tir_divide_up(range.extent, step)};
    TirStmt *loop = open_loop(place, tir_is_constant(step, 1) ? range : steps, call->span);
    loop->loop_kind = is_call_of(call, "T.parallel")     ? TIR_PARALLEL
                      : is_call_of(call, "T.vectorized") ? TIR_VECTORIZED
                      : is_call_of(call, "T.unroll")     ? TIR_UNROLLED
                                                         : TIR_SERIAL;
    if (is_bound)
        bind_thread(reader, loop, given[2]);
    if (tir_is_given(given[3]))
        tir_add_attributes(reader, &loop->attributes, given[3]);
    name_variables(reader, target, TIR_LIST(loop->target));
    if (!tir_is_constant(step, 1))
        tir_assign_names(reader, target,
                         tir_item(tir_add(tir_multiply(loop->target, step), range.start), call->span));
}

void read_for(Place place, const Node *node)
{
    Reader *reader = place.reader;
    Call call;
    if (!read_call(reader, node->loop.iterable,
                   NAMES("range", "T.serial", "T.parallel", "T.vectorized", "T.unroll", "T.thread_binding",
                         "T.grid"),
                   &call))
        REFUSE(reader, node->loop.iterable->span,
               "a loop runs over range, T.serial, T.parallel, T.vectorized, T.unroll, T.thread_binding or "
               "T.grid");
    if (node->loop.otherwise.count > 0)
        REFUSE(reader, node->span, "a loop in TVMScript takes no 'else'");
    int outer_count = reader->names.count;
    if (is_call_of(&call, "T.grid")) {
        TirExprs variables = {0};
        FOR_EACH (extent, tir_bind(reader, &call, "*extents")[0].items) {
            TirStmt *loop =
                open_loop(&place, range_between(reader, extent, (Item){ITEM_ABSENT}), extent.span);
            LIST_PUSH(reader->context, &variables, loop->target);
        }
        name_variables(reader, node->loop.target, variables);
    } else {
        read_single_loop(&place, node->loop.target, &call);
    }
    read_loop_body(place, node->loop.body);
    reader->names.count = outer_count;
}

void read_launch(Place *place, const Node *target, const Call *call)
{
    Item *given = tir_bind(place->reader, call, "thread, extent");
    TirStmt *loop = open_loop(place, range_between(place->reader, given[1], (Item){ITEM_ABSENT}), call->span);
    bind_thread(place->reader, loop, given[0]);
    loop->target->name = target == NULL ? "thread" : NULL;
    if (target != NULL)
        name_variables(place->reader, target, TIR_LIST(loop->target));
}

/* ---- Blocks ---- */

TirStmt *block_for(const Place *place, const Call *call)
{
    if (!place->is_in_block)
        REFUSE(place->reader, call->span, "%s belongs directly in a block", call->name);
    return place->open->block;
}

static TirAxisKind axis_kind_named(const char *name)
{
    return strstr(name, "reduce") != NULL || strstr(name, ".R") != NULL ? TIR_REDUCE
           : strstr(name, "scan") != NULL                               ? TIR_SCAN
           : strstr(name, "opaque") != NULL                             ? TIR_OPAQUE
                                                                        : TIR_SPATIAL;
}

static TirExpr *add_axis(TirStmt *block, TirRange domain, TirAxisKind kind, TirExpr *binding)
{
    if (binding != NULL && binding->dtype == TILEC_INT64)
        domain = (TirRange){tir_cast(TILEC_INT64, domain.start), tir_cast(TILEC_INT64, domain.extent)};
    TirAxis axis = {ranged_variable(domain), kind, binding};
    LIST_PUSH(block->context, &block->axes, axis);
    return axis.variable;
}

void read_axes(Place *place, const Node *target, const Call *call)
{
    Reader *reader = place->reader;
    TirStmt *block = block_for(place, call);
    TirExprs variables = {0};
    if (block == place->function->root)
        REFUSE(reader, call->span, "%s belongs directly in a block", call->name);
    if (!is_call_of(call, "T.axis.remap")) {
        Item *given = tir_bind(reader, call, "dom, binding, dtype=");
        Items ends = tir_as_list(reader, given[0]);
        if (ends.count != 1 && ends.count != 2)
            REFUSE(reader, given[0].span, "a domain is an extent, or a start and an end");
        TirRange domain =
            range_between(reader, ends.items[0], ends.count == 2 ? ends.items[1] : (Item){ITEM_ABSENT});
        variables =
            TIR_LIST(add_axis(block, domain, axis_kind_named(call->name), tir_as_index(reader, given[1])));
    } else {
        Item *given = tir_bind(reader, call, "kinds, bindings, dtype=");
        const char *kinds = tir_as_string(reader, given[0]);
        Items loops = tir_as_list(reader, given[1]);
        if (strspn(kinds, "SR") != strlen(kinds) || strlen(kinds) != (size_t)loops.count)
            REFUSE(reader, given[0].span, "expected an S or an R for each of the %d loops", loops.count);
        FOR_EACH (item, loops) {
            TirExpr *loop = tir_as_index(reader, item);
            if (loop->range.extent == NULL)
                REFUSE(reader, item.span,
                       "T.axis.remap takes bare loop variables; use T.axis.spatial or T.axis.reduce");
            LIST_PUSH(reader->context, &variables,
                      add_axis(block, loop->range, *kinds++ == 'S' ? TIR_SPATIAL : TIR_REDUCE, loop));
        }
    }
    name_variables(reader, target, variables);
}

static void read_old_axes(Reader *reader, TirStmt *block, const Node *list)
{
    FOR_EACH (node, list->items) {
        Call call;
        if (read_call(reader, node, NAMES("T.range", "T.reduce_axis", "T.scan_axis", "T.opaque_axis"),
                      &call)) {
            Item *given = tir_bind(reader, &call, "begin, end");
            add_axis(block, range_between(reader, given[0], given[1]), axis_kind_named(call.name), NULL);
        } else {
            add_axis(block, range_between(reader, tir_evaluate(reader, node), (Item){ITEM_ABSENT}),
                     TIR_SPATIAL, NULL);
        }
    }
}

/* An old block with no T.bind takes the loops round it in order, or gets loops of its own. */
static TirStmt *bind_implicitly(const Place *place, TirStmt *block)
{
    int unbound = 0;
    FOR_EACH (axis, block->axes)
        unbound += axis.binding == NULL;
    if (unbound == 0)
        return block;
    if (unbound != block->axes.count)
        REFUSE(place->reader, block->span, "a block binds all of its variables with T.bind, or none");
    if (place->loops.count != 0 && place->loops.count != unbound)
        REFUSE(place->reader, block->span,
               "a block of %d axes and no T.bind needs that many loops round it, or none, but has %d",
               unbound, place->loops.count);
    TirExprs made = {0};
    for (int i = 0; i < unbound; i++) {
        TirAxis *axis = &block->axes.items[i];
        axis->binding =
            place->loops.count > 0 ? place->loops.items[i] : ranged_variable(axis->variable->range);
        if (place->loops.count == 0) {
            axis->binding->name = string_printf(block->context, "i%d", i);
            LIST_PUSH(block->context, &made, axis->binding);
        }
    }
    return tir_nest(made, block);
}

static void check_header(Reader *reader, const TirStmt *block)
{
    TirExprs own = tir_axis_variables(block);
    if (tir_uses_any(block->value, own))
        REFUSE(reader, block->span,
               "T.where speaks of the loops round a block, not of the block's own variables");
    FOR_EACH (axis, block->axes)
        if (tir_uses_any(axis.binding, own))
            REFUSE(reader, axis.variable->span, "the binding of %s uses a variable of its own block",
                   axis.variable->name);
    if (block->body.count == 0)
        REFUSE(reader, block->span, "this block has no body");
}

static void read_block(Place place, const Node *node, const Node *item)
{
    Reader *reader = place.reader;
    const Node *call = item->as.value;
    NodeList arguments = call->call.arguments;
    TirStmt *block = tir_block(reader->context, "", call->span);
    if (arguments.count > 0 &&
        (arguments.items[0]->kind == NODE_LIST || arguments.items[0]->kind == NODE_TUPLE)) {
        read_old_axes(reader, block, arguments.items[0]);
        arguments = (NodeList){arguments.items + 1, arguments.count - 1};
        if (item->as.target != NULL)
            name_variables(reader, item->as.target, tir_axis_variables(block));
        else if (block->axes.count > 0)
            REFUSE(reader, call->span, "this block needs 'as [...]' to name its variables");
    }
    Node rest = *call;
    rest.call.arguments = arguments;
    Call header = tir_evaluate_arguments(reader, "T.sblock", &rest);
    Item name = tir_bind(reader, &header, "name=, no_realize=")[0];
    block->name = tir_is_given(name) ? tir_as_string(reader, name) : "";

    OpenBlock open = {block};
    Place body = place_inside(place, &block->body, call->span);
    body.open = &open;
    body.is_in_block = true;
    body.loops = (TirExprs){0};
    read_suite(body, node->with.body);
    check_header(reader, block);
    if (!open.has_reads)
        block->reads = tir_infer_regions(block, TIR_READS, reader->is_old_dialect);
    if (!open.has_writes)
        block->writes = tir_infer_regions(block, TIR_WRITES, false);
    add_statement(&place, bind_implicitly(&place, block));
}

void read_with(Place place, const Node *node)
{
    Reader *reader = place.reader;
    const Node *item = node->with.items.items[0], *value = item->as.value;
    Item callee = value->kind == NODE_CALL ? tir_evaluate(reader, value->call.callee) : (Item){ITEM_ABSENT};
    int outer_count = reader->names.count;
    Call call;
    if (node->with.items.count > 1) {
        REFUSE(reader, node->with.items.items[1]->span, "'with' takes one item in TVMScript");
    } else if (callee.kind == ITEM_NAME &&
               (strcmp(callee.text, "T.block") == 0 || strcmp(callee.text, "T.sblock") == 0)) {
        read_block(place, node, item);
    } else if (read_call(reader, value, NAMES("T.init"), &call)) {
        TirStmt *block = block_for(&place, &call);
        if (block->other.count > 0 || block == place.function->root)
            REFUSE(reader, call.span, "T.init belongs directly in a block, once");
        read_suite(place_inside(place, &block->other, call.span), node->with.body);
    } else if (read_call(reader, value, NAMES("T.launch_thread"), &call)) {
        read_launch(&place, item->as.target, &call);
        read_suite(place, node->with.body);
    } else {
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, value->span,
                "'with' takes T.sblock, T.block, T.init or T.launch_thread");
    }
    reader->names.count = outer_count;
}

void read_regions(Place *place, const Call *call)
{
    TirStmt *block = block_for(place, call);
    bool is_read = is_call_of(call, "T.reads"),
         *is_given = is_read ? &place->open->has_reads : &place->open->has_writes;
    if (*is_given)
        REFUSE(place->reader, call->span, "this block has its %s already", call->name);
    *is_given = true;
    FOR_EACH (argument, tir_bind(place->reader, call, "*regions")[0].items)
        FOR_EACH (region, tir_as_list(place->reader, argument))
            LIST_PUSH(block->context, is_read ? &block->reads : &block->writes,
                      tir_as_region(place->reader, region));
}

void read_old_binding(Place *place, const Call *call)
{
    TirStmt *block = block_for(place, call);
    Item *given = tir_bind(place->reader, call, "iter_var, value");
    int axis = tir_position(tir_axis_variables(block), tir_as_expression(place->reader, given[0]));
    if (axis < 0 || block->axes.items[axis].binding != NULL)
        REFUSE(place->reader, given[0].span, "T.bind takes a variable of its block that is not bound yet");
    block->axes.items[axis].binding = tir_as_index(place->reader, given[1]);
}

/* ---- Buffers ---- */

void note_sizes(const TirBuffer *buffer)
{
    FOR_EACH (extent, buffer->shape)
        if (extent->op == TIR_VARIABLE && extent->range.start == NULL)
            extent->range.start = tir_like(extent, 0);
}

static void check_view(Reader *reader, const TirBuffer *view)
{
    const TirExpr *source = view->source;
    int dropped = source->operands.count - view->shape.count;
    if (view->dtype != source->dtype || dropped < 0)
        REFUSE(reader, view->span, "a view of %s needs its dtype, %s, and no more than its %d axes",
               source->buffer->name, tir_dtype_name(source->dtype), source->operands.count);
    for (int axis = 0; axis < source->operands.count; axis++) {
        TirExpr *extent = tir_index_range(source->operands.items[axis]).extent;
        TirExpr *wanted = axis < dropped ? tir_like(extent, 1) : view->shape.items[axis - dropped];
        if (tir_prove_less(extent, wanted) || tir_prove_less(wanted, extent))
            REFUSE(reader, view->span, "along axis %d of %s the region has %s elements, but the view has %s",
                   axis, source->buffer->name, tir_expression_text(extent), tir_expression_text(wanted));
    }
}

TirBuffer *read_match(Place *place, const Call *call)
{
    Item source;
    TirBuffer *buffer = tir_declare_buffer(place->reader, call, "param, ", &source);
    TirStmt *block = block_for(place, call);
    for (int i = 0; i < place->function->parameters.count; i++) {
        TirParameter *parameter = &place->function->parameters.items[i];
        if (parameter->variable != source.expr)
            continue;
        if (parameter->buffer != NULL || parameter->variable->dtype != TIR_HANDLE)
            REFUSE(place->reader, source.span, "'%s' is not a handle that is still to be matched",
                   parameter->variable->name);
        note_sizes(buffer);
        return parameter->buffer = buffer;
    }
    buffer->source = tir_as_region(place->reader, source);
    check_view(place->reader, buffer);
    LIST_PUSH(block->context, &block->buffers, buffer);
    return buffer;
}

void allocate_here(Place *place, TirBuffer *buffer)
{
    TirStmt *statement = add_statement(place, tir_statement(buffer->context, TIR_ALLOCATE, buffer->span));
    LIST_PUSH(buffer->context, &statement->buffers, buffer);
}

TirBuffer *read_allocation(Place *place, const Call *call)
{
    TirBuffer *buffer = tir_declare_buffer(place->reader, call, "", NULL);
    buffer->offset = NULL;
    if (is_call_of(call, "T.sblock_alloc_buffer") ||
        (place->is_in_block && !place->reader->is_current_dialect))
        LIST_PUSH(buffer->context, &place->open->block->buffers, buffer);
    else
        allocate_here(place, buffer);
    return buffer;
}
