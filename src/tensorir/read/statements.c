/* Reads assignments, branches and calls that stand alone, and the suites that hold them. */
#include "tensorir/read/place.h"

#include <string.h>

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

/* In today's dialect, a name is a variable if it is one already, or is assigned again. */
static bool is_variable(const Reader *reader, const char *name, NodeList later)
{
    const Item *old = tir_find_name(reader, name);
    Search search = {reader->context, name, old != NULL && old->kind == ITEM_VARIABLE};
    FOR_EACH (statement, reader->is_current_dialect ? later : (NodeList){0})
        search_assignments(statement, &search);
    return search.is_found;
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

/* A name for a value: a plain one, or a variable. */
static void define_value(Place *place, const Node *target, TirExpr *value, NodeList later)
{
    Reader *reader = place->reader;
    if (is_variable(reader, target->name, later)) {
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

bool is_declaration(Item item)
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
            is_call_of(&call, "T.match_buffer") ? read_match(place, &call) : read_allocation(place, &call);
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
        bool is_constant = item.expr != NULL && (item.expr->op == TIR_INTEGER || item.expr->op == TIR_REAL);
        if (is_constant && type.kind == ITEM_ABSENT && target->kind == NODE_NAME &&
            !is_variable(reader, target->name, later))
            tir_define(reader, target->name, tir_item(item.expr, item.span)); /* so that it can be a size */
        else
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
    Place body = place_inside(place, place.statements, node->span);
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
                           is_call_of(&call, "T.func_attr") ? &place->function->attributes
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
    place.around_loop = kind == TIR_WHILE ? place.statements : place.around_loop;
    (kind == TIR_WHILE ? read_loop_body : read_suite)(place_inside(place, &branch->body, node->span),
                                                      node->branch.body);
    place.reader->names.count = outer_count;
    read_suite(place_inside(place, &branch->other, node->span), node->branch.otherwise);
    place.reader->names.count = outer_count;
}

static void add_nothing(Place *place, Span span)
{
    Context *context = place->reader->context;
    add_statement(place, tir_statement(context, TIR_EVALUATE, span))->value =
        tir_integer(context, TILEC_INT32, 0);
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
        check->value =
            tir_cast(TILEC_BOOL, tir_as_expression(reader, tir_evaluate(reader, node->assertion.condition)));
        check->name = message != NULL ? tir_as_string(reader, tir_evaluate(reader, message)) : "";
        break;
    }
    case NODE_BREAK:
    case NODE_CONTINUE:
        if (place->skips == NULL)
            REFUSE(reader, node->span, "%s is outside any loop", node_description(node));
        add_statement(place, tir_store(place->skips, tir_boolean(reader->context, true)));
        if (node->kind == NODE_BREAK)
            add_statement(place, tir_store(place->stops, tir_boolean(reader->context, true)));
        break;
    case NODE_FUNCTION:
        tir_define(reader, node->function.name, (Item){ITEM_MACRO, node->span, .node = node});
        break;
    case NODE_PASS:
        add_nothing(place, node->span);
        break;
    default:
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, node->span,
                "tilec does not support %s in TVMScript", node_description(node));
    }
}

/* ---- Suites ---- */

static void notice_jump(const Node *node, void *found)
{
    *(bool *)found |= node->kind == NODE_BREAK || node->kind == NODE_CONTINUE;
    if (node->kind == NODE_IF || node->kind == NODE_WITH)
        node_visit_children(node, notice_jump, found);
}

static bool may_jump(const Node *statement)
{
    bool is_found = false;
    notice_jump(statement, &is_found);
    return is_found;
}

static void go_on_unless(Place *place, TirExpr *flag, Span span)
{
    TirStmt *guard = add_statement(place, tir_statement(flag->context, TIR_IF, span));
    guard->value = tir_not(flag);
    *place = place_inside(*place, &guard->body, span);
}

void read_suite(Place place, NodeList suite)
{
    for (int i = 0; i < suite.count; i++) {
        if (i > 0 && may_jump(suite.items[i - 1]))
            go_on_unless(&place, place.skips, suite.items[i]->span);
        read_statement(&place, suite.items[i], (NodeList){suite.items + i + 1, suite.count - i - 1});
    }
    if (suite.count > 0 && place.statements->count == 0 && !place.is_in_block)
        add_nothing(&place, suite.items[0]->span);
}

static TirExpr *add_flag(Place *place, const char *name)
{
    TirBuffer *flag = tir_buffer(place->reader->context, name, TILEC_BOOL, (TirExprs){0}, "local");
    allocate_here(place, flag);
    return add_statement(place,
                         tir_store(tir_element(flag, (TirExprs){0}), tir_boolean(flag->context, false)))
        ->target;
}

void read_loop_body(Place place, NodeList suite)
{
    bool has_jump = false;
    FOR_EACH (statement, suite)
        has_jump |= may_jump(statement);
    if (has_jump) {
        Place before = place;
        before.statements = place.around_loop;
        TirStmt *loop = before.statements->items[--before.statements->count];
        place.stops = add_flag(&before, "has_stopped");
        add_statement(&before, loop);
        if (loop->kind == TIR_WHILE)
            loop->value = tir_binary(TIR_AND, tir_not(place.stops), loop->value);
        else
            go_on_unless(&place, place.stops, loop->span);
        place.skips = add_flag(&place, "skips");
    }
    read_suite(place, suite);
}
