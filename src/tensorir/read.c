/* Reads a function's statements into the tree. The three dialects differ only in how they spell a block. */
#include "tensorir/access.h"
#include "tensorir/reader.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 200, MAX_STATEMENTS = 1 << 16 };

/* A block being read. */
typedef struct OpenBlock {
    TirStmt *block;
    bool has_reads, has_writes;
} OpenBlock;

/* Where statements go. */
typedef struct Place {
    Reader *reader;
    TirFunction *function;
    TirStmts *statements;
    OpenBlock *open;  /* the nearest block */
    bool is_in_block; /* directly: with no loop or branch in between */
    TirExprs loops;   /* between that block and here */
    int nesting;
    int *statement_count;
} Place;

static void read_suite(Place place, NodeList suite);

static bool is_named(const Call *call, const char *name)
{
    return strcmp(call->name, name) == 0;
}

static TirStmt *add_statement(Place *place, TirStmt *statement)
{
    if (++*place->statement_count > MAX_STATEMENTS)
        fail_at(statement->context, TILEC_ERROR_RESOURCES, statement->span, "this function is too long");
    LIST_PUSH(statement->context, place->statements, statement);
    return statement;
}

static Place inside(Place place, TirStmts *statements, Span span)
{
    if (++place.nesting > MAX_NESTING)
        fail_at(place.reader->context, TILEC_ERROR_RESOURCES, span, "this is nested too deeply");
    place.statements = statements;
    place.is_in_block = false;
    return place;
}

static TirExpr *read_value(Reader *reader, const Node *node)
{
    return tir_as_expression(reader, tir_evaluate(reader, node));
}

/* If `node` calls something of the language, evaluates the arguments. */
static bool read_call(Reader *reader, const Node *node, const char *const *names, Call *call)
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

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static TirRange range_between(Reader *reader, Item start, Item stop)
{
    TirExpr *end = tir_as_index(reader, tir_is_given(stop) ? stop : start);
    TirExpr *first = tir_is_given(stop) ? tir_as_index(reader, start) : tir_like(end, 0);
    TirExpr *extent = tir_is_constant(first, 0) ? end : tir_simplify(tir_subtract(end, first));
    return (TirRange){tir_cast(extent->dtype, first), extent};
}

/* Gives the names in `target` to the variables and buffers among `item` that have none yet. */
static void name_and_assign(Reader *reader, const Node *target, Item item)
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

static void name_variables(Reader *reader, const Node *target, TirExprs variables)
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
    *place = inside(*place, &loop->body, span);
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
    bool is_bound = is_named(call, "T.thread_binding");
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
    loop->loop_kind = is_named(call, "T.parallel")     ? TIR_PARALLEL
                      : is_named(call, "T.vectorized") ? TIR_VECTORIZED
                      : is_named(call, "T.unroll")     ? TIR_UNROLLED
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

static void read_for(Place place, const Node *node)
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
    if (is_named(&call, "T.grid")) {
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
    read_suite(place, node->loop.body);
    reader->names.count = outer_count;
}

/* T.launch_thread opens a bound loop round the statements after it, or under it. */
static void read_launch(Place *place, const Node *target, const Call *call)
{
    Item *given = tir_bind(place->reader, call, "thread, extent");
    TirStmt *loop = open_loop(place, range_between(place->reader, given[1], (Item){ITEM_ABSENT}), call->span);
    bind_thread(place->reader, loop, given[0]);
    loop->target->name = target == NULL ? "thread" : NULL;
    if (target != NULL)
        name_variables(place->reader, target, TIR_LIST(loop->target));
}

/* ---- Blocks ---- */

static TirStmt *block_for(const Place *place, const Call *call)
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

static void read_axes(Place *place, const Node *target, const Call *call)
{
    Reader *reader = place->reader;
    TirStmt *block = block_for(place, call);
    TirExprs variables = {0};
    if (block == place->function->root)
        REFUSE(reader, call->span, "%s belongs directly in a block", call->name);
    if (!is_named(call, "T.axis.remap")) {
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
    Place body = inside(place, &block->body, call->span);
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

static void read_with(Place place, const Node *node)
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
        read_suite(inside(place, &block->other, call.span), node->with.body);
    } else if (read_call(reader, value, NAMES("T.launch_thread"), &call)) {
        read_launch(&place, item->as.target, &call);
        read_suite(place, node->with.body);
    } else {
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, value->span,
                "'with' takes T.sblock, T.block, T.init or T.launch_thread");
    }
    reader->names.count = outer_count;
}

static void read_regions(Place *place, const Call *call)
{
    TirStmt *block = block_for(place, call);
    bool is_read = is_named(call, "T.reads"),
         *is_given = is_read ? &place->open->has_reads : &place->open->has_writes;
    if (*is_given)
        REFUSE(place->reader, call->span, "this block has its %s already", call->name);
    *is_given = true;
    FOR_EACH (argument, tir_bind(place->reader, call, "*regions")[0].items)
        FOR_EACH (region, tir_as_list(place->reader, argument))
            LIST_PUSH(block->context, is_read ? &block->reads : &block->writes,
                      tir_as_region(place->reader, region));
}

static void read_old_binding(Place *place, const Call *call)
{
    TirStmt *block = block_for(place, call);
    Item *given = tir_bind(place->reader, call, "iter_var, value");
    int axis = tir_position(tir_axis_variables(block), tir_as_expression(place->reader, given[0]));
    if (axis < 0 || block->axes.items[axis].binding != NULL)
        REFUSE(place->reader, given[0].span, "T.bind takes a variable of its block that is not bound yet");
    block->axes.items[axis].binding = tir_as_index(place->reader, given[1]);
}

/* ---- Buffers ---- */

static void note_sizes(const TirBuffer *buffer)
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

static TirBuffer *read_match(Place *place, const Call *call)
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

static void allocate_here(Place *place, TirBuffer *buffer)
{
    TirStmt *statement = add_statement(place, tir_statement(buffer->context, TIR_ALLOCATE, buffer->span));
    LIST_PUSH(buffer->context, &statement->buffers, buffer);
}

static TirBuffer *read_allocation(Place *place, const Call *call)
{
    TirBuffer *buffer = tir_declare_buffer(place->reader, call, "", NULL);
    buffer->offset = NULL;
    if (is_named(call, "T.sblock_alloc_buffer") || (place->is_in_block && !place->reader->is_current_dialect))
        LIST_PUSH(buffer->context, &place->open->block->buffers, buffer);
    else
        allocate_here(place, buffer);
    return buffer;
}

/* ---- Assignments ---- */

typedef struct Search {
    Context *context;
    const char *name;
    bool is_found;
} Search;

static void search_assignments(const Node *node, void *argument)
{
    Search *search = argument;
    NodeList targets = node->kind == NODE_ASSIGN ? node->assign.targets
                       : node->kind == NODE_AUGMENTED_ASSIGN
                           ? tir_node_items(search->context, node->binary.left)
                           : (NodeList){0};
    FOR_EACH (target, targets)
        FOR_EACH (name, tir_node_items(search->context, target))
            search->is_found |= name->kind == NODE_NAME && strcmp(name->name, search->name) == 0;
    node_visit_children(node, search_assignments, search);
}

static void store(Place *place, Item target, Item value)
{
    Reader *reader = place->reader;
    TirExpr *element = tir_as_expression(reader, target), *stored = tir_as_expression(reader, value);
    if (element->op != TIR_ELEMENT)
        REFUSE(reader, target.span, "only an element of a buffer can be assigned to");
    if (stored->dtype == TIR_HANDLE)
        REFUSE(reader, value.span, "this has no value to store");
    add_statement(place, tir_store(element, stored))->span = target.span;
}

/* A name for a value: a plain one, or in today's dialect a variable, if `later` assigns to it again. */
static void define_value(Place *place, const Node *target, TirExpr *value, NodeList later)
{
    Reader *reader = place->reader;
    Search search = {reader->context, target->name};
    FOR_EACH (statement, reader->is_current_dialect ? later : (NodeList){0})
        search_assignments(statement, &search);
    if (search.is_found) {
        Item variable = {ITEM_VARIABLE, target->span,
                         .buffer =
                             tir_buffer(reader->context, target->name, value->dtype, (TirExprs){0}, "local")};
        variable.buffer->span = target->span;
        allocate_here(place, variable.buffer);
        store(place, variable, tir_item(value, target->span));
        tir_define(reader, target->name, variable);
    } else {
        TirExpr *variable = tir_variable(reader->context, NULL, value->dtype);
        name_variables(reader, target, TIR_LIST(variable));
        add_statement(place, tir_let(variable, value));
    }
}

static bool is_declaration(Item item)
{
    return item.kind == ITEM_EXPRESSION && item.expr->op == TIR_VARIABLE && item.expr->name == NULL;
}

static bool is_size_from_string(const Reader *reader, const Item *item)
{
    FOR_EACH (size, reader->sizes)
        if (size.item.expr == item->expr)
            return true;
    return false;
}

static void assign(Place *place, const Node *target, Item value, NodeList later)
{
    Reader *reader = place->reader;
    const Item *old = target->kind == NODE_NAME ? tir_find_name(reader, target->name) : NULL;
    bool is_value = value.kind == ITEM_NUMBER || value.kind == ITEM_EXPRESSION || value.kind == ITEM_VARIABLE;
    if (target->kind == NODE_SUBSCRIPT || (old != NULL && old->kind == ITEM_VARIABLE)) {
        store(place, tir_evaluate(reader, target), value);
    } else if ((target->kind == NODE_TUPLE || target->kind == NODE_LIST) && value.kind == ITEM_LIST &&
               value.items.count == target->items.count) {
        for (int i = 0; i < value.items.count; i++) { /* every value is read before any is stored */
            Item *item = &value.items.items[i];
            if (item->kind == ITEM_VARIABLE ||
                (item->kind == ITEM_EXPRESSION && tir_find(item->expr, TIR_ELEMENT).count > 0)) {
                TirExpr *held = tir_as_expression(reader, *item);
                *item = tir_item(
                    add_statement(place, tir_let(tir_variable(reader->context, "held", held->dtype), held))
                        ->target,
                    item->span);
            }
        }
        for (int i = 0; i < value.items.count; i++)
            assign(place, target->items.items[i], value.items.items[i], later);
    } else if (is_declaration(value) && old != NULL && is_size_from_string(reader, old)) {
        return; /* a string in a shape has declared it already */
    } else if (target->kind == NODE_NAME && is_value && !is_declaration(value)) {
        define_value(place, target, tir_as_expression(reader, value), later);
    } else if (value.kind == ITEM_BUFFER && value.buffer->name == NULL) {
        name_and_assign(reader, target, value);
        allocate_here(place, value.buffer);
    } else {
        name_and_assign(reader, target, value);
    }
}

static void read_assignment(Place *place, const Node *node, NodeList later)
{
    Reader *reader = place->reader;
    const Node *target = node->assign.targets.items[0], *value = node->assign.value;
    Call call;
    if (value == NULL || node->assign.targets.count > 1) {
        REFUSE(reader, node->span, "an assignment in TVMScript has one target and a value");
    } else if (read_call(reader, value,
                         NAMES("T.axis.remap", "T.axis.spatial", "T.axis.S", "T.axis.reduce", "T.axis.R",
                               "T.axis.scan", "T.axis.opaque"),
                         &call)) {
        read_axes(place, target, &call);
    } else if (read_call(reader, value, NAMES("T.match_buffer", "T.alloc_buffer", "T.sblock_alloc_buffer"),
                         &call)) {
        TirBuffer *buffer =
            is_named(&call, "T.match_buffer") ? read_match(place, &call) : read_allocation(place, &call);
        name_and_assign(reader, target, (Item){ITEM_BUFFER, call.span, .buffer = buffer});
    } else if (read_call(reader, value, NAMES("T.launch_thread"), &call)) {
        read_launch(place, target, &call);
    } else if (read_call(reader, value, NAMES("T.meta_var"), &call)) {
        tir_assign_names(reader, target, tir_call_builtin(reader, &call));
    } else {
        Item item = read_call(reader, value, NAMES("T.bind"), &call) ? tir_bind(reader, &call, "value")[0]
                                                                     : tir_evaluate(reader, value);
        Item type = node->assign.annotation != NULL ? tir_evaluate(reader, node->assign.annotation)
                                                    : (Item){ITEM_ABSENT};
        if (type.kind == ITEM_NAME && strcmp(type.text, "T.let") != 0 && !is_declaration(item))
            item = tir_item(tir_cast(tir_as_dtype(reader, type), tir_as_expression(reader, item)), item.span);
        assign(place, target, item, later);
    }
}

/* ---- Other statements ---- */

static void read_macro(Place place, const Node *macro, const Node *node)
{
    Reader *reader = place.reader;
    Call call = tir_evaluate_arguments(reader, macro->function.name, node);
    Text signature = {.context = reader->context};
    FOR_EACH (parameter, macro->function.parameters)
        text_printf(&signature, "%s%s%s, ", parameter->parameter.kind == PARAMETER_STAR ? "*" : "",
                    parameter->parameter.name, parameter->parameter.default_value != NULL ? "=" : "");
    Item *given = tir_bind(reader, &call, text_string(&signature));
    int outer_count = reader->names.count;
    FOR_EACH (parameter, macro->function.parameters) {
        Item item = *given++;
        tir_define(reader, parameter->parameter.name,
                   item.kind != ITEM_ABSENT ? item
                                            : tir_evaluate(reader, parameter->parameter.default_value));
    }
    Place body = inside(place, place.statements, node->span);
    body.is_in_block = place.is_in_block;
    read_suite(body, macro->function.body);
    reader->names.count = outer_count;
}

static void read_effect(Place *place, const Node *node)
{
    Reader *reader = place->reader;
    Item callee = node->kind == NODE_CALL ? tir_evaluate(reader, node->call.callee) : (Item){ITEM_ABSENT};
    Call call;
    if (callee.kind == ITEM_MACRO) {
        read_macro(*place, callee.node, node);
    } else if (read_call(reader, node, NAMES("T.reads", "T.writes"), &call)) {
        read_regions(place, &call);
    } else if (read_call(reader, node, NAMES("T.bind"), &call)) {
        read_old_binding(place, &call);
    } else if (read_call(reader, node, NAMES("T.where"), &call)) {
        TirStmt *block = block_for(place, &call);
        if (block->value != NULL || block == place->function->root)
            REFUSE(reader, call.span, "T.where belongs directly in a block, once");
        block->value = tir_and(
            NULL, tir_cast(TILEC_BOOL, tir_as_expression(reader, tir_bind(reader, &call, "predicate")[0])));
    } else if (read_call(reader, node, NAMES("T.func_attr", "T.block_attr", "T.sblock_attr"), &call)) {
        tir_add_attributes(reader,
                           is_named(&call, "T.func_attr") ? &place->function->attributes
                                                          : &block_for(place, &call)->attributes,
                           tir_bind(reader, &call, "attrs")[0]);
    } else if (node->kind != NODE_STRING) {
        Item value = read_call(reader, node, NAMES("T.evaluate"), &call) ? tir_bind(reader, &call, "value")[0]
                                                                         : tir_evaluate(reader, node);
        add_statement(place, tir_statement(reader->context, TIR_EVALUATE, node->span))->value =
            tir_as_expression(reader, value);
    }
}

static void read_branch(Place place, const Node *node)
{
    Item condition = tir_evaluate(place.reader, node->branch.condition);
    if (node->kind == NODE_IF &&
        condition.kind == ITEM_NUMBER) { /* decided now, as a Python `if` round the code */
        read_suite(place, tir_not(condition.expr)->integer ? node->branch.otherwise : node->branch.body);
        return;
    }
    if (node->kind == NODE_WHILE && node->branch.otherwise.count > 0)
        REFUSE(place.reader, node->span, "a loop in TVMScript takes no 'else'");
    TirKind kind = node->kind == NODE_IF ? TIR_IF : TIR_WHILE;
    TirStmt *branch = add_statement(&place, tir_statement(place.reader->context, kind, condition.span));
    branch->value = tir_cast(TILEC_BOOL, tir_as_expression(place.reader, condition));
    int outer_count = place.reader->names.count;
    read_suite(inside(place, &branch->body, node->span), node->branch.body);
    place.reader->names.count = outer_count;
    read_suite(inside(place, &branch->other, node->span), node->branch.otherwise);
    place.reader->names.count = outer_count;
}

static void read_statement(Place *place, const Node *node, NodeList later)
{
    Reader *reader = place->reader;
    switch (node->kind) {
    case NODE_ASSIGN:
    case NODE_ANNOTATED_ASSIGN:
        read_assignment(place, node, later);
        break;
    case NODE_AUGMENTED_ASSIGN: {
        Item old = tir_evaluate(reader, node->binary.left);
        assign(
            place, node->binary.left,
            tir_operate(reader, node->binary.op, old, tir_evaluate(reader, node->binary.right), node->span),
            later);
        break;
    }
    case NODE_EXPRESSION:
        read_effect(place, node->value);
        break;
    case NODE_FOR:
        read_for(*place, node);
        break;
    case NODE_WITH:
        read_with(*place, node);
        break;
    case NODE_IF:
    case NODE_WHILE:
        read_branch(*place, node);
        break;
    case NODE_ASSERT: {
        TirStmt *check = add_statement(place, tir_statement(reader->context, TIR_ASSERT, node->span));
        const Node *message = node->assertion.message;
        check->value = tir_cast(TILEC_BOOL, read_value(reader, node->assertion.condition));
        check->name = message != NULL ? tir_as_string(reader, tir_evaluate(reader, message)) : "";
        break;
    }
    case NODE_FUNCTION:
        tir_define(reader, node->function.name, (Item){ITEM_MACRO, node->span, .node = node});
        break;
    case NODE_PASS:
        add_statement(place, tir_statement(reader->context, TIR_EVALUATE, node->span))->value =
            tir_integer(reader->context, TILEC_INT32, 0);
        break;
    default:
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, node->span,
                "tilec does not support %s in TVMScript", node_description(node));
    }
}

static void read_suite(Place place, NodeList suite)
{
    for (int i = 0; i < suite.count; i++)
        read_statement(&place, suite.items[i], (NodeList){suite.items + i + 1, suite.count - i - 1});
}

/* ---- Functions ---- */

/* Old blocks start with a list. Only today's dialect says `sblock` or `s_tir`, and only older ones `block`.
 */
static void notice_dialect(const Node *node, void *argument)
{
    Reader *reader = argument;
    const Node *callee = node->kind == NODE_CALL ? node->call.callee : node;
    const char *name = callee->kind == NODE_ATTRIBUTE ? callee->attribute.name
                       : node->kind == NODE_KEYWORD   ? node->keyword.name
                                                      : NULL;
    if (name != NULL && (strncmp(name, "sblock", 6) == 0 || strcmp(name, "s_tir") == 0))
        reader->is_current_dialect = true;
    if (name != NULL && node->kind == NODE_CALL && strcmp(name, "block") == 0 &&
        node->call.arguments.count > 0)
        reader->is_old_dialect |= node->call.arguments.items[0]->kind == NODE_LIST;
    node_visit_children(node, notice_dialect, reader);
}

static TirParameter read_parameter(Reader *reader, const Node *node)
{
    const char *name = node->parameter.name;
    if (node->parameter.annotation == NULL || node->parameter.kind != PARAMETER_ORDINARY)
        REFUSE(reader, node->span,
               "the parameter '%s' needs a type: T.handle, T.Buffer(...) or a dtype such as T.int32", name);
    Item type = tir_evaluate(reader, node->parameter.annotation);
    if (type.kind == ITEM_STRING)
        type = tir_evaluate_text(reader, type.text, type.span);
    if (type.kind == ITEM_BUFFER) {
        type.buffer->name = name;
        note_sizes(type.buffer);
        tir_define(reader, name, type);
        return (TirParameter){tir_variable(reader->context, name, TIR_HANDLE), type.buffer};
    }
    TirExpr *variable = tir_variable(reader->context, name,
                                     is_declaration(type) ? type.expr->dtype : tir_as_dtype(reader, type));
    FOR_EACH (size, reader->sizes)
        variable = strcmp(size.name, name) == 0 ? size.item.expr : variable;
    variable->span = node->span;
    tir_define(reader, name, tir_item(variable, node->span));
    return (TirParameter){variable};
}

TirFunction *tir_read_function(Reader *reader, const Node *node)
{
    Context *context = reader->context;
    notice_dialect(node, reader);
    TirFunction *function = NEW(context, TirFunction);
    Span header = {node->span.source, node->span.begin, node->span.begin + 3};
    *function =
        (TirFunction){context, node->function.name, header, .root = tir_block(context, "root", header),
                      .is_old_dialect = reader->is_old_dialect};
    FOR_EACH (parameter, node->function.parameters)
        LIST_PUSH(context, &function->parameters, read_parameter(reader, parameter));
    TirStmt *root = function->root;
    int statement_count = 0;
    read_suite(
        (Place){reader, function, &root->body, &(OpenBlock){root}, true, .statement_count = &statement_count},
        node->function.body);

    TirStmt *only = root->body.count == 1 ? root->body.items[0] : root;
    if (only != root && only->kind == TIR_BLOCK && strcmp(only->name, "root") == 0 && only->axes.count == 0 &&
        only->value == NULL && only->other.count == 0) {
        FOR_EACH (buffer, only->buffers)
            LIST_PUSH(context, &root->buffers, buffer);
        root->attributes = only->attributes;
        root->body = only->body;
    }
    root->reads = root->writes = (TirExprs){0};
    tir_link(function);
    return function;
}

static bool mentions_script(Reader *reader, const Node *function)
{
    FOR_EACH (decorator, function->function.decorators)
        return strstr(node_text(reader->context, decorator), "prim_func") != NULL;
    return strstr(node_text(reader->context, function), "T.") != NULL;
}

/* Gathers the functions of a suite, and of its classes, that go by `name`. */
static void find_functions(Reader *reader, NodeList suite, const char *owner, const char *name,
                           NodeList *found)
{
    FOR_EACH (node, suite) {
        if (node->kind == NODE_CLASS)
            find_functions(reader, node->class.body, node->class.name, name, found);
        if (node->kind != NODE_FUNCTION)
            continue;
        const char *dotted = string_printf(reader->context, "%s.%s", owner, node->function.name);
        if (name == NULL ? mentions_script(reader, node)
                         : strcmp(node->function.name, name) == 0 || strcmp(dotted, name) == 0)
            LIST_PUSH(reader->context, found, node);
    }
}

TirFunction *tir_read(Context *context, const Source *source, const char *name,
                      const tilec_tensorir_host *host)
{
    if (tir_is_flat(source))
        fail_at(context, TILEC_ERROR_SYNTAX, NO_SPAN,
                "%s has lost its indentation; 'tilec reindent' can restore it", source->path);
    Reader reader = {context, host, parse_module(context, source)};
    const char *colon = name != NULL ? strchr(name, ':') : NULL;
    const char *bare = colon != NULL ? string_copy(context, name, (size_t)(colon - name)) : name;
    NodeList found = {0};
    find_functions(&reader, reader.module->items, "", bare, &found);
    long choice = colon != NULL ? strtol(colon + 1, NULL, 10) : found.count == 1;
    if (choice >= 1 && choice <= found.count)
        return tir_read_function(&reader, found.items[choice - 1]);
    if (found.count == 0)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has no TVMScript function%s%s", source->path,
                bare != NULL ? " named " : "", bare != NULL ? bare : "");
    if (bare != NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "%s has %d functions named %s: choose from %s:1 to %s:%d", source->path, found.count, bare,
                bare, bare, found.count);
    Text names = {.context = context};
    FOR_EACH (node, found)
        text_printf(&names, "%s%s", names.length > 0 ? ", " : "", node->function.name);
    fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has several functions; name one of %s", source->path,
            text_string(&names));
}
