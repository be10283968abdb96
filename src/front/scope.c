/* Variables: finding a name, and assigning to a target. */
#include "front/evaluator.h"

Variable *state_find(const State *state, const char *name)
{
    for (int i = state->variables.count - 1; i >= 0; i--)
        if (same_text(state->variables.items[i].name, name))
            return &state->variables.items[i];
    return NULL;
}

State state_copy(Front *front, const State *state)
{
    State copy = *state;
    copy.variables.items =
        COPY_ARRAY(front->context, Variable, state->variables.items, state->variables.count);
    copy.variables.capacity = state->variables.count;
    return copy;
}

void front_bind(Front *front, const char *name, const Object *object)
{
    State *state = &front->frame->state;
    Variable *variable = state_find(state, name);
    if (variable != NULL)
        *variable = (Variable){name, object};
    else
        LIST_PUSH(front->context, &state->variables, (Variable){name, object});
}

const Object *front_defined(Front *front, const Object *object)
{
    if (object->kind != OBJECT_UNDEFINED)
        return object;
    if (object->failure->span.source != NULL)
        front->builder.span = object->failure->span;
    front_reject(front, "%s", object->failure->cause);
}

static const Object *find_global(Front *front, const Definition *definition, const char *name)
{
    static const Module python = {"builtins", "python"};
    const Object *object = NULL;
    if (definition->part != NULL)
        object = library_global(front, definition->part, name);
    else if (definition->origin != NULL)
        object = host_global(front, definition->origin, name);
    if (object == NULL)
        object = library_member(front, &python, name);
    return object;
}

const Object *front_look_up(Front *front, const char *name)
{
    for (const Frame *frame = front->frame; frame != NULL; frame = frame->definition->enclosing) {
        const Variable *variable = state_find(&frame->state, name);
        if (variable != NULL)
            return front_defined(front, variable->object);
    }
    const Object *object = find_global(front, front->frame->definition, name);
    if (object == NULL)
        front_reject(front, "name '%s' is not defined", name);
    return object;
}

static void unpack(Front *front, NodeList targets, const Object *object)
{
    Items items = front_items(front, object);
    bool has_star = false;
    for (int i = 0; i < targets.count; i++)
        has_star |= targets.items[i]->kind == NODE_STARRED;
    int spare = items.count - targets.count;
    if (has_star ? spare < -1 : spare != 0)
        front_reject(front, "cannot unpack %d values into %d targets", items.count, targets.count);
    for (int i = 0, next = 0; i < targets.count; i++) {
        const Node *target = targets.items[i];
        if (target->kind != NODE_STARRED) {
            front_assign(front, target, items.at[next++]);
            continue;
        }
        if (next != i)
            front_reject(front, "only one target may have a star");
        front_assign(front, target->value,
                     object_tuple(front, (Items){.at = items.at + next, .count = spare + 1}));
        next += spare + 1;
    }
}

/* Objects never change, so a constructor's `self.x = 1` gives the variable `self` a new record. */
static void assign_field(Front *front, const Node *target, const Object *object)
{
    const Node *function = front->frame->definition->node, *owner = target->attribute.object;
    const Object *record = front_expression(front, owner);
    if (record->kind != OBJECT_RECORD || owner->kind != NODE_NAME ||
        word_index("__init__ __post_init__", function->function.name) < 0)
        front_reject(front, "only an aggregate's __init__ can assign to an attribute");
    int field = items_find(record->items, target->attribute.name);
    if (field < 0)
        front_reject(front, "%s has no field '%s'", record->class->name, target->attribute.name);
    const Object **items = COPY_ARRAY(front->context, const Object *, record->items.at, record->items.count);
    items[field] = object;
    front_bind(front, owner->name, object_with_items(front, record, items));
}

void front_assign(Front *front, const Node *target, const Object *object)
{
    switch (target->kind) {
    case NODE_NAME:
        front_bind(front, target->name, object);
        break;
    case NODE_TUPLE:
    case NODE_LIST:
        unpack(front, target->items, object);
        break;
    case NODE_ATTRIBUTE:
        assign_field(front, target, object);
        break;
    default:
        front_reject(front,
                     "a kernel cannot assign to %s; tensors and tuples never change, so make a new one",
                     node_description(target));
    }
}
