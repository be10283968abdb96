/* Builds statements, walks them, and moves about their tree. */
#include "tensorir/tree.h"

#include <string.h>

TirStmt *tir_statement(Context *context, TirKind kind, Span span)
{
    TirStmt *statement = NEW(context, TirStmt);
    *statement = (TirStmt){.context = context, .kind = kind, .span = span};
    return statement;
}

TirStmt *tir_store(TirExpr *element, TirExpr *value)
{
    TirStmt *store = tir_statement(element->context, TIR_STORE, element->span);
    store->target = element;
    store->value = tir_cast(element->dtype, value);
    return store;
}

TirStmt *tir_let(TirExpr *variable, TirExpr *value)
{
    TirStmt *let = tir_store(variable, value);
    let->kind = TIR_LET;
    return let;
}

TirStmt *tir_loop(TirExpr *variable, TirStmts body)
{
    Span span = variable->span.source == NULL && body.count > 0 ? body.items[0]->span : variable->span;
    TirStmt *loop = tir_statement(variable->context, TIR_LOOP, span);
    loop->target = variable;
    loop->body = body;
    return loop;
}

TirStmt *tir_block(Context *context, const char *name, Span span)
{
    TirStmt *block = tir_statement(context, TIR_BLOCK, span);
    block->name = name;
    return block;
}

TirStmts tir_only(TirStmt *statement)
{
    return (TirStmts){COPY_ARRAY(statement->context, TirStmt *, &statement, 1), 1, 1};
}

TirStmts tir_guard(TirExpr *condition, TirStmts body)
{
    if (condition == NULL || tir_is_constant(condition, 1) || body.count == 0)
        return body;
    if (tir_is_constant(condition, 0))
        return (TirStmts){0};
    TirStmt *guard = tir_statement(condition->context, TIR_IF, body.items[0]->span);
    guard->value = condition;
    guard->body = body;
    return tir_only(guard);
}

TirStmt *tir_nest(TirExprs variables, TirStmt *inner)
{
    for (int i = variables.count - 1; i >= 0; i--)
        inner = tir_loop(variables.items[i], tir_only(inner));
    return inner;
}

void tir_append(TirStmts *list, TirStmts more)
{
    FOR_EACH (statement, more)
        LIST_PUSH(statement->context, list, statement);
}

void tir_splice(Context *context, TirStmts *list, int position, int removed, TirStmts added)
{
    TirStmts result = {0};
    for (int i = 0; i <= list->count; i++) {
        if (i == position)
            tir_append(&result, added);
        if (i < list->count && (i < position || i >= position + removed))
            LIST_PUSH(context, &result, list->items[i]);
    }
    *list = result;
}

/* ---- Walking ---- */

static TirStmts children_of(const TirStmt *statement)
{
    bool has_init = statement->kind == TIR_BLOCK;
    TirStmts children = {0};
    tir_append(&children, has_init ? statement->other : statement->body);
    tir_append(&children, has_init ? statement->body : statement->other);
    return children;
}

static void walk_into(TirStmts *found, TirStmt *statement)
{
    LIST_PUSH(statement->context, found, statement);
    FOR_EACH (child, children_of(statement))
        walk_into(found, child);
}

TirStmts tir_walk(TirStmt *top)
{
    TirStmts found = {0};
    walk_into(&found, top);
    return found;
}

TirStmts tir_walk_kind(TirStmt *top, TirKind kind)
{
    TirStmts found = {0};
    FOR_EACH (statement, tir_walk(top))
        if (statement->kind == kind)
            LIST_PUSH(top->context, &found, statement);
    return found;
}

static void add_slots(TirSlots *slots, TirExpr **places, int count)
{
    for (int i = 0; i < count; i++)
        if (places[i] != NULL)
            LIST_PUSH(places[i]->context, slots, &places[i]);
}

TirSlots tir_slots(TirStmt *statement)
{
    TirSlots slots = {0};
    if (statement->kind == TIR_LOOP) {
        add_slots(&slots, &statement->target->range.start, 1);
        add_slots(&slots, &statement->target->range.extent, 1);
    }
    for (int i = 0; i < statement->axes.count; i++) {
        TirAxis *axis = &statement->axes.items[i];
        add_slots(&slots, &axis->variable->range.start, 1);
        add_slots(&slots, &axis->variable->range.extent, 1);
        add_slots(&slots, &axis->binding, 1);
    }
    FOR_EACH (buffer, statement->buffers) {
        add_slots(&slots, buffer->shape.items, buffer->shape.count);
        add_slots(&slots, buffer->strides.items, buffer->strides.count);
        add_slots(&slots, &buffer->offset, 1);
        add_slots(&slots, &buffer->source, 1);
    }
    add_slots(&slots, &statement->value, 1);
    add_slots(&slots, &statement->target, statement->kind == TIR_STORE);
    add_slots(&slots, statement->reads.items, statement->reads.count);
    add_slots(&slots, statement->writes.items, statement->writes.count);
    return slots;
}

bool tir_statement_uses(TirStmt *top, const TirExpr *variable)
{
    FOR_EACH (statement, tir_walk(top))
        FOR_EACH (slot, tir_slots(statement))
            if (tir_uses(*slot, variable))
                return true;
    return false;
}

/* ---- Parents ---- */

void tir_link_below(TirStmt *top)
{
    FOR_EACH (child, children_of(top)) {
        child->parent = top;
        tir_link_below(child);
    }
}

void tir_link(TirFunction *function)
{
    tir_link_below(function->root);
    FOR_EACH (statement, tir_walk(function->root))
        if (statement->id == 0 && (statement->kind == TIR_LOOP || statement->kind == TIR_BLOCK))
            statement->id = ++function->last_id;
}

bool tir_encloses(const TirStmt *outer, const TirStmt *inner)
{
    while (inner != NULL && inner != outer)
        inner = inner->parent;
    return inner != NULL;
}

TirStmts *tir_siblings(const TirStmt *statement)
{
    FOR_EACH (sibling, statement->parent->other)
        if (sibling == statement)
            return &statement->parent->other;
    return &statement->parent->body;
}

int tir_place(const TirStmt *statement)
{
    const TirStmts *siblings = tir_siblings(statement);
    int place = 0;
    while (place < siblings->count && siblings->items[place] != statement)
        place++;
    ENSURE(statement->context, place < siblings->count);
    return place;
}

void tir_replace(TirStmt *statement, TirStmts replacement)
{
    TirStmt *parent = statement->parent;
    tir_splice(statement->context, tir_siblings(statement), tir_place(statement), 1, replacement);
    tir_link_below(parent);
}

TirStmt *tir_child_toward(const TirStmt *outer, TirStmt *inner)
{
    while (inner->parent != outer)
        inner = inner->parent;
    return inner;
}

TirStmt *tir_common_ancestor(TirStmt *first, const TirStmt *second)
{
    while (!tir_encloses(first, second))
        first = first->parent;
    return first;
}

/* ---- Parts ---- */

bool tir_is_thread_axis(const char *name)
{
    size_t length = strcspn(name, ".");
    bool has_direction =
        name[length] == '.' && name[length + 1] >= 'x' && name[length + 1] <= 'z' && name[length + 2] == '\0';
    return strcmp(name, "vthread") == 0 ||
           (has_direction && (strncmp(name, "vthread.", 8) == 0 || strncmp(name, "blockIdx.", 9) == 0 ||
                              strncmp(name, "threadIdx.", 10) == 0));
}

TirExprs tir_axis_variables(const TirStmt *block)
{
    TirExprs variables = {0};
    FOR_EACH (axis, block->axes)
        LIST_PUSH(block->context, &variables, axis.variable);
    return variables;
}

TirExprs tir_bindings(const TirStmt *block)
{
    TirExprs bindings = {0};
    FOR_EACH (axis, block->axes)
        LIST_PUSH(block->context, &bindings, axis.binding);
    return bindings;
}

TirExpr *tir_init_condition(const TirStmt *block)
{
    TirExpr *condition = NULL;
    FOR_EACH (axis, block->axes)
        if (axis.kind == TIR_REDUCE)
            condition = tir_and(condition, tir_binary(TIR_EQUAL, axis.variable, axis.variable->range.start));
    return condition;
}

TirExprs tir_loop_variables(TirStmts loops)
{
    TirExprs variables = {0};
    FOR_EACH (loop, loops)
        LIST_PUSH(loop->context, &variables, loop->target);
    return variables;
}

const char *tir_attribute(TirAttributes attributes, const char *key)
{
    FOR_EACH (attribute, attributes)
        if (strcmp(attribute.key, key) == 0)
            return attribute.value;
    return NULL;
}

/* A NULL value removes the key. The list is rebuilt, so statements may share one. */
void tir_set_attribute(Context *context, TirAttributes *attributes, const char *key, const char *value)
{
    TirAttributes result = {0};
    FOR_EACH (attribute, *attributes)
        if (strcmp(attribute.key, key) != 0)
            LIST_PUSH(context, &result, attribute);
    if (value != NULL)
        LIST_PUSH(context, &result, (TirAttribute){key, value});
    *attributes = result;
}

bool tir_is_parameter(const TirFunction *function, const TirBuffer *buffer)
{
    FOR_EACH (parameter, function->parameters)
        if (parameter.buffer == buffer)
            return true;
    return false;
}
