/* Run-time branches. Each arm runs on its own copy of the variables; where the two then differ, the `if`
 * gains a result.
 *
 * A jump only sets flags, which merge as variables do, and the statements after it are guarded:
 *
 *     if row >= n:                 %skip = le %n, %row
 *         return                   if (not %skip) {
 *     tl.store(out + row, 0)         store ...
 *                                  }
 */
#include "front/tensor.h"

Value *front_condition(Front *front, const Object *object)
{
    if (object->kind != OBJECT_TENSOR)
        return build_bool(&front->builder, front_truth(front, object));
    Value *scalar = only_element(front, object->value);
    if (scalar == NULL)
        front_reject(front, "a condition must be one value, but this is %s; use tl.where",
                     object_description(front, object));
    const Object *tensor = tensor_typed(front, scalar, object->element);
    return tensor_convert(front, tensor, language_scalar(front, DTYPE_BOOL))->value;
}

static const Object *reconcile_number(Front *front, const Object *number, const Object *other)
{
    if (object_is_number(other))
        return tensor_constant(front, number, tensor_promote(front, number, other, false));
    if (other->kind != OBJECT_TENSOR || !number_adopts(number, other->element))
        return NULL;
    Value *scalar = tensor_constant(front, number, other->element)->value;
    return tensor_typed(front, stretch_to(front, scalar, other->value->type), other->element);
}

const Object *front_reconcile(Front *front, const Object *object, const Object *other)
{
    if (object_same(object, other))
        return object;
    if (object_is_number(object))
        return reconcile_number(front, object, other);
    if (object->kind == OBJECT_TENSOR && object_is_number(other))
        return number_adopts(other, object->element) ? object : NULL;
    if (object->kind != other->kind)
        return NULL;
    if (object->kind == OBJECT_TENSOR)
        return object->value->type == other->value->type && object->element == other->element ? object : NULL;
    if (!object_has_items(object) || object->items.count != other->items.count ||
        (object->kind != OBJECT_TUPLE && object->class != other->class))
        return NULL;
    const Object **items = NEW_ARRAY(front->context, const Object *, object->items.count);
    for (int i = 0; i < object->items.count; i++) {
        items[i] = front_reconcile(front, object->items.at[i], other->items.at[i]);
        if (items[i] == NULL)
            return NULL;
    }
    return object_with_items(front, object, items);
}

/* An object whose tensors wait for the `if` to be built. */
typedef struct Pending {
    const Object **destination;
    const Object *pattern;
} Pending;

typedef struct Merge {
    Front *front;
    ValueList arms[2]; /* what each arm has for the tensors of all the pending objects */
    LIST(Pending) pending;
} Merge;

/* For an arm that has no such object, and will not read it: the value itself if it is in reach, else zero. */
static void add_placeholders(Merge *merge, int arm)
{
    Builder *builder = &merge->front->builder;
    ValueList *values = &merge->arms[arm], *model = &merge->arms[!arm];
    while (values->count < model->count) {
        Value *value = model->items[values->count];
        LIST_PUSH(builder->context, values,
                  builder_sees(builder, value) ? value : build_bits(builder, value->type, 0));
    }
}

/* Has `*destination` set to the object of the arm that ran. One of them may be NULL. Returns false if they
 * do not go together. */
static bool merge_objects(Merge *merge, const Object **destination, const Object *first, const Object *second)
{
    Front *front = merge->front;
    *destination = first;
    if (first == second)
        return true;
    if (first != NULL && second != NULL) {
        first = front_reconcile(front, first, second);
        second = first != NULL ? front_reconcile(front, second, first) : NULL;
        if (second == NULL)
            return false;
    }
    if (first != NULL)
        object_flatten(front, first, &merge->arms[0]);
    if (second != NULL)
        object_flatten(front, second, &merge->arms[1]);
    add_placeholders(merge, first != NULL);
    LIST_PUSH(front->context, &merge->pending, (Pending){destination, first != NULL ? first : second});
    return true;
}

/* NULL if the arm has not set the variable, or has returned and so will never read it. */
static const Object *object_in(const State *state, const char *name)
{
    const Variable *variable = state_find(state, name);
    if (variable == NULL || is_constant(state->has_returned, true))
        return NULL;
    const Object *object = variable->object;
    return object->kind == OBJECT_UNDEFINED && object->failure->span.source == NULL ? NULL : object;
}

/* Where the arms disagree, the variable is left undefined: that is an error only if it is read. */
static void merge_variable(Merge *merge, Variable *variable, const State *first, const State *second)
{
    Front *front = merge->front;
    const char *name = variable->name;
    const Object *a = object_in(first, name), *b = object_in(second, name);
    /* An arm that has jumped away never reads what it has not set. */
    bool is_missing = (a == NULL && (b == NULL || !is_constant(first->is_skipping, true))) ||
                      (b == NULL && !is_constant(second->is_skipping, true));
    if (is_missing) {
        if (a != NULL || b != NULL || variable->object->kind != OBJECT_UNDEFINED)
            variable->object = object_undefined(
                front, NO_SPAN,
                string_printf(front->context,
                              "'%s' is not defined here, since only one arm of a run-time 'if' sets it",
                              name));
    } else if (a != NULL && a->kind == OBJECT_UNDEFINED) {
        variable->object = a;
    } else if (b != NULL && b->kind == OBJECT_UNDEFINED) {
        variable->object = b;
    } else if (!merge_objects(merge, &variable->object, a, b)) {
        variable->object = object_undefined(
            front, front->builder.span,
            string_printf(
                front->context,
                "Mismatched type for %s: it is %s in one arm of this run-time 'if', but %s in the other",
                name, object_description(front, a), object_description(front, b)));
    }
}

/* What an `if` would give for a pair of values, if that needs no `if`. */
static Value *without_branching(Builder *builder, Value *condition, Value *first, Value *second)
{
    if (first == second)
        return first;
    if (first->type != condition->type)
        return NULL;
    if (is_constant(first, true) && is_constant(second, false))
        return condition;
    return is_constant(first, false) && is_constant(second, true) ? build_not(builder, condition) : NULL;
}

static void build_merge(Merge *merge, const Branch *branch)
{
    Front *front = merge->front;
    Builder *builder = &front->builder;
    int count = merge->arms[0].count;
    Value **merged = NEW_ARRAY(front->context, Value *, count);
    ValueList yielded[2] = {{0}};
    for (int i = 0; i < count; i++) {
        merged[i] =
            without_branching(builder, branch->condition, merge->arms[0].items[i], merge->arms[1].items[i]);
        for (int arm = 0; merged[i] == NULL && arm < 2; arm++)
            LIST_PUSH(front->context, &yielded[arm], merge->arms[arm].items[i]);
    }
    if (yielded[0].count > 0 || branch->blocks[0]->first != NULL || branch->blocks[1]->first != NULL) {
        for (int arm = 0; arm < 2; arm++) {
            builder_enter(builder, branch->blocks[arm]);
            build_yield(builder, yielded[arm].count, yielded[arm].items);
        }
        Op *op = build_if(builder, branch->condition, branch->blocks[0], branch->blocks[1]);
        for (int i = 0, next = 0; i < count; i++)
            merged[i] = merged[i] != NULL ? merged[i] : op->results[next++];
    }
    Value *const *next = merged;
    for (int i = 0; i < merge->pending.count; i++)
        *merge->pending.items[i].destination = object_rebuild(front, merge->pending.items[i].pattern, &next);
}

Branch branch_begin(Front *front, Value *condition)
{
    Branch branch = {condition, .before = state_copy(front, &front->frame->state)};
    branch.blocks[0] = build_block(&front->builder, BLOCK_BRANCH);
    return branch;
}

void branch_otherwise(Front *front, Branch *branch, const Object *object)
{
    builder_leave(&front->builder);
    branch->first_object = object;
    branch->after_first = front->frame->state;
    front->frame->state = branch->before;
    branch->blocks[1] = build_block(&front->builder, BLOCK_BRANCH);
}

static const Object *flags_of(Front *front, const State *state)
{
    return object_tuple(front,
                        ITEMS(tensor_new(front, state->is_skipping), tensor_new(front, state->is_stopping),
                              tensor_new(front, state->has_returned)));
}

const Object *branch_end(Front *front, Branch *branch, const Object *object)
{
    builder_leave(&front->builder);
    const State *first = &branch->after_first, *second = &front->frame->state;
    State state = state_copy(front, first);
    for (int i = 0; i < second->variables.count; i++)
        if (state_find(first, second->variables.items[i].name) == NULL)
            LIST_PUSH(front->context, &state.variables, second->variables.items[i]);

    Merge merge = {front};
    const Object *flags, *merged;
    for (int i = 0; i < state.variables.count; i++)
        merge_variable(&merge, &state.variables.items[i], first, second);
    merge_objects(&merge, &flags, flags_of(front, first), flags_of(front, second));
    if (!merge_objects(&merge, &state.result, first->result, second->result))
        front_reject(front, "Return type mismatch: %s on one path, but %s on another",
                     object_description(front, first->result), object_description(front, second->result));
    if (!merge_objects(&merge, &merged, branch->first_object, object))
        front_reject(front, "Ternary expression with dynamic condition has inconsistent types: %s and %s",
                     object_description(front, branch->first_object), object_description(front, object));
    build_merge(&merge, branch);

    state.is_skipping = flags->items.at[0]->value;
    state.is_stopping = flags->items.at[1]->value;
    state.has_returned = flags->items.at[2]->value;
    front->frame->state = state;
    return merged;
}

bool guard_begin(Front *front, Branch *guard)
{
    State *state = &front->frame->state;
    *guard = (Branch){0};
    if (is_constant(state->is_skipping, true) || is_constant(state->is_skipping, false))
        return is_constant(state->is_skipping, false);
    *guard = branch_begin(front, build_not(&front->builder, state->is_skipping));
    state->is_skipping = state->is_stopping = state->has_returned = build_bool(&front->builder, false);
    state->result = NULL;
    return true;
}

void guard_end(Front *front, Branch *guard)
{
    if (guard->condition == NULL)
        return;
    branch_otherwise(front, guard, NULL);
    State *state = &front->frame->state;
    Value *skips = state->is_skipping, *set = build_bool(&front->builder, true);
    state->is_skipping = set;
    state->is_stopping = state->is_stopping == skips ? set : state->is_stopping;
    state->has_returned = state->has_returned == skips ? set : state->has_returned;
    branch_end(front, guard, NULL);
}
