/* Loops. One over constants is unrolled. Any other is evaluated once, as a block that takes the tensors of
 * the variables that the body assigns, and yields their next values.
 *
 * Only afterwards is it known whether the body can break or return, and so which op the block goes to: a
 * `for` if it always runs to its count, and otherwise a `repeat`. If a variable that held a constant turns
 * out to change, the block is dropped, and the body is evaluated again with a tensor in that variable. */
#include "front/tensor.h"

typedef struct NameSet {
    Front *front;
    Map names;
    LIST(const char *) loop_variables; /* of the loops round the node being visited */
} NameSet;

static void add_name(NameSet *set, const char *name)
{
    map_put_string(set->front->context, &set->names, name, set);
}

static bool is_loop_variable(const NameSet *set, const char *name)
{
    for (int i = 0; i < set->loop_variables.count; i++)
        if (same_text(set->loop_variables.items[i], name))
            return true;
    return false;
}

static void collect_free_reads(const Node *node, void *argument)
{
    NameSet *set = argument;
    if (node->kind == NODE_NAME && !is_loop_variable(set, node->name))
        add_name(set, node->name);
    if (node->kind != NODE_FOR || node->loop.target->kind != NODE_NAME) {
        node_visit_children(node, collect_free_reads, set);
        return;
    }
    const char *variable = node->loop.target->name;
    if (is_loop_variable(set, variable))
        add_name(set, variable); /* the outer loop's body sees what this loop leaves in it */
    collect_free_reads(node->loop.iterable, set);
    LIST_PUSH(set->front->context, &set->loop_variables, variable);
    for (int i = 0; i < node->loop.body.count; i++)
        collect_free_reads(node->loop.body.items[i], set);
    set->loop_variables.count--;
}

/* Whether the function mentions a name outside the loops that count with it. If not, as is usual, no loop
 * needs to carry it. */
static bool is_read_outside_loops(Front *front, const char *name)
{
    Definition *definition = front->frame->definition;
    if (definition->free_reads == NULL) {
        NameSet *set = NEW(front->context, NameSet);
        set->front = front;
        collect_free_reads(definition->node, set);
        definition->free_reads = &set->names;
    }
    return map_get_string(definition->free_reads, name) != NULL;
}

static void collect_targets(const Node *target, void *set)
{
    if (target->kind == NODE_NAME)
        add_name(set, target->name);
    node_visit_children(target, collect_targets, set);
}

static void collect_assigned(const Node *node, void *argument)
{
    NameSet *set = argument;
    if (node->kind == NODE_ASSIGN || node->kind == NODE_ANNOTATED_ASSIGN) {
        for (int i = 0; i < node->assign.targets.count; i++)
            collect_targets(node->assign.targets.items[i], set);
    } else if (node->kind == NODE_AUGMENTED_ASSIGN) {
        collect_targets(node->binary.left, set);
    } else if (node->kind == NODE_FOR || node->kind == NODE_WHILE || node->kind == NODE_IF) {
        const Node *target = node->kind == NODE_FOR ? node->loop.target : NULL;
        if (target != NULL && (target->kind != NODE_NAME || is_read_outside_loops(set->front, target->name)))
            collect_targets(target, set);
        node_visit_children(node, collect_assigned, set);
    }
}

typedef struct Loop {
    Front *front;
    const Node *node;
    Value *start, *step, *count; /* of a `for`; NULL for a `while` */
    const Object *position;      /* what its variable is given in the body */
    Attributes attributes;
    State before;
    LIST(int) carried; /* places among the variables of `before` */
    Block *body;
    ValueList initial, next;
} Loop;

static void find_carried(Loop *loop)
{
    NameSet assigned = {loop->front};
    collect_assigned(loop->node, &assigned);
    for (int i = 0; i < loop->before.variables.count; i++) {
        const Variable *variable = &loop->before.variables.items[i];
        if (variable->object->kind != OBJECT_UNDEFINED &&
            map_get_string(&assigned.names, variable->name) != NULL)
            LIST_PUSH(loop->front->context, &loop->carried, i);
    }
}

/* Gives the frame the variables from before the loop, with the next of `values` in those that are carried. */
static void install_carried(Loop *loop, Value *const **values)
{
    State state = state_copy(loop->front, &loop->before);
    for (int i = 0; i < loop->carried.count; i++) {
        Variable *variable = &state.variables.items[loop->carried.items[i]];
        variable->object = object_rebuild(loop->front, variable->object, values);
    }
    loop->front->frame->state = state;
}

static void execute_while_turn(Front *front, const Node *node)
{
    Value *condition = front_condition(front, front_expression(front, node->branch.condition));
    if (is_constant(condition, true)) {
        front_execute(front, node->branch.body);
        return;
    }
    Branch branch = branch_begin(front, condition);
    if (!is_constant(condition, false))
        front_execute(front, node->branch.body);
    branch_otherwise(front, &branch, NULL);
    front->frame->state.is_skipping = front->frame->state.is_stopping = build_bool(&front->builder, true);
    branch_end(front, &branch, NULL);
}

/* Fills a new block with one turn of the loop, and leaves it without a yield. */
static void evaluate_body(Loop *loop)
{
    Front *front = loop->front;
    Builder *builder = &front->builder;
    loop->initial = loop->next = (ValueList){0};
    for (int i = 0; i < loop->carried.count; i++)
        object_flatten(front, loop->before.variables.items[loop->carried.items[i]].object, &loop->initial);
    loop->body = build_loop_body(builder, loop->count, loop->initial.count, loop->initial.items);
    Value *const *arguments = loop->body->arguments.items;
    Value *index = loop->count != NULL ? *arguments++ : NULL;
    install_carried(loop, &arguments);
    front->frame->loop_depth++;
    if (index != NULL) {
        Value *distance =
            build_binary(builder, OP_MUL, build_cast(builder, index, loop->step->type->dtype), loop->step);
        loop->position = tensor_new(front, build_binary(builder, OP_ADD, loop->start, distance));
        front_assign(front, loop->node->loop.target, loop->position);
        front_execute(front, loop->node->loop.body);
    } else {
        execute_while_turn(front, loop->node);
    }
    front->frame->loop_depth--;
    builder_leave(builder);
}

/* Collects what the turn leaves in the carried variables. Returns false if one had to become a tensor. */
static bool collect_next(Loop *loop)
{
    Front *front = loop->front;
    const State *after = &front->frame->state;
    bool is_settled = true;
    for (int i = 0; i < loop->carried.count; i++) {
        Variable *variable = &loop->before.variables.items[loop->carried.items[i]];
        const Object *next = variable->object;
        if (!is_constant(after->has_returned, true))
            next = state_find(after, variable->name)->object;
        /* The body may give the loop's own variable another type, as in `i = i.to(tl.int64)`. */
        if (loop->count != NULL && same_text(variable->name, loop->node->loop.target->name) &&
            front_reconcile(front, variable->object, next) == NULL)
            next = loop->position;
        const Object *initial = front_reconcile(front, variable->object, front_defined(front, next));
        if (initial == NULL)
            front_reject(front,
                         "'%s' is %s before this loop, but %s after a turn of it; a loop must keep the "
                         "type and shape of what it carries",
                         variable->name, object_description(front, variable->object),
                         object_description(front, next));
        is_settled &= initial == variable->object;
        variable->object = initial;
        object_flatten(front, front_reconcile(front, next, initial), &loop->next);
    }
    return is_settled;
}

/* Has the loop give out values of its last turn, or zeros if it has none. */
static void carry_out(Loop *loop, const Object *object)
{
    Builder *builder = &loop->front->builder;
    object_flatten(loop->front, object, &loop->next);
    while (loop->initial.count < loop->next.count) {
        const Type *type = loop->next.items[loop->initial.count]->type;
        block_add_argument(builder->function, loop->body, type);
        LIST_PUSH(builder->context, &loop->initial, build_bits(builder, type, 0));
    }
}

static ValueList with_first(Context *context, Value *first, ValueList rest)
{
    ValueList list = {0};
    LIST_PUSH(context, &list, first);
    for (int i = 0; i < rest.count; i++)
        LIST_PUSH(context, &list, rest.items[i]);
    return list;
}

/* These three end the body, which has been entered again, and return the loop's results. */
static Value *const *finish_counted(Loop *loop)
{
    Builder *builder = &loop->front->builder;
    build_yield(builder, loop->next.count, loop->next.items);
    return build_for(builder, loop->count, loop->initial.items, loop->body, loop->attributes)->results;
}

static Value *const *finish_while(Loop *loop, Value *is_stopping)
{
    Builder *builder = &loop->front->builder;
    ValueList yielded = with_first(builder->context, build_not(builder, is_stopping), loop->next);
    build_yield(builder, yielded.count, yielded.items);
    return build_repeat(builder, loop->initial.items, loop->body)->results;
}

/* The index becomes the first carried value. A `repeat` runs at least once, so an `if` goes round it. */
static Value *const *finish_stoppable(Loop *loop, Value *is_stopping)
{
    Builder *builder = &loop->front->builder;
    Value *index = build_with_integer(builder, OP_ADD, loop->body->arguments.items[0], 1);
    Value *has_more = build_binary(builder, OP_NE, index, loop->count);
    Value *continues = build_binary(builder, OP_AND, has_more, build_not(builder, is_stopping));
    ValueList yielded =
        with_first(builder->context, continues, with_first(builder->context, index, loop->next));
    build_yield(builder, yielded.count, yielded.items);

    Value *zero = build_bits(builder, loop->count->type, 0);
    Block *runs = build_block(builder, BLOCK_BRANCH);
    Op *repeat = build_repeat(builder, with_first(builder->context, zero, loop->initial).items, loop->body);
    build_yield(builder, loop->initial.count, repeat->results + 1);
    Block *is_empty = build_block(builder, BLOCK_BRANCH);
    build_yield(builder, loop->initial.count, loop->initial.items);
    return build_if(builder, build_binary(builder, OP_NE, loop->count, zero), runs, is_empty)->results;
}

static void forget_locals(Front *front, const State *inside)
{
    for (int i = 0; i < inside->variables.count; i++) {
        const char *name = inside->variables.items[i].name;
        if (state_find(&front->frame->state, name) != NULL)
            continue;
        const char *cause = "'%s' is not defined here, since it is first set inside a run-time loop";
        front_bind(front, name, object_undefined(front, NO_SPAN, string_printf(front->context, cause, name)));
    }
}

static void run_loop(Loop *loop)
{
    Front *front = loop->front;
    State *state = &front->frame->state;
    loop->before = state_copy(front, state);
    find_carried(loop);
    do
        evaluate_body(loop);
    while (!collect_next(loop));

    State inside = *state;
    const Object *returned = NULL;
    if (inside.result != NULL) {
        returned = object_tuple(front, ITEMS(tensor_new(front, inside.has_returned), inside.result));
        carry_out(loop, returned);
    }
    builder_enter(&front->builder, loop->body);
    Value *const *results = loop->count == NULL ? finish_while(loop, inside.is_stopping)
                            : is_constant(inside.is_stopping, false)
                                ? finish_counted(loop)
                                : finish_stoppable(loop, inside.is_stopping);
    install_carried(loop, &results);
    forget_locals(front, &inside);
    if (returned != NULL) {
        returned = object_rebuild(front, returned, &results);
        state->is_skipping = state->is_stopping = state->has_returned = returned->items.at[0]->value;
        state->result = returned->items.at[1];
    }
}

static Value *loop_bound(Front *front, const Object *bound)
{
    bound = tensor_from(front, bound);
    Value *scalar = only_element(front, bound->value);
    if (scalar == NULL || !language_type_is_integer(bound->element))
        front_reject(front, "a loop's bounds and step must be scalar integers, but one is %s",
                     object_description(front, bound));
    return scalar;
}

static int loop_option(Front *front, const Object *option)
{
    enum { MAX_OPTION = 1 << 10 };
    if (option->kind != OBJECT_NONE && !object_is_integer(option))
        front_reject(front, "a loop's options must be integers known at compile time, but one is %s",
                     object_description(front, option));
    return option->kind == OBJECT_NONE ? 0 : (int)MAX(MIN(option->integer, MAX_OPTION), 1);
}

/* The variable has the promoted type of the bounds. The count is taken in a type that holds all three, so
 * that `range(unsigned, -1, -1)` counts down, and in at least 32 bits. */
static void measure_range(Loop *loop, const Object *range)
{
    Front *front = loop->front;
    Builder *builder = &front->builder;
    Value *bounds[3], *wide[3];
    const Object *promoted = NULL;
    bool has_signed = false;
    for (int i = RANGE_START; i <= RANGE_STEP; i++) {
        bounds[i] = loop_bound(front, range->items.at[i]);
        const Object *bound = tensor_new(front, bounds[i]);
        if (promoted == NULL || tensor_promote(front, promoted, bound, false) == bound->element)
            promoted = bound;
        int64_t known;
        has_signed |=
            dtype_is_signed(bounds[i]->type->dtype) && !(constant_integer(bounds[i], &known) && known >= 0);
    }
    DType dtype = promoted->value->type->dtype;
    DType counting = dtype_bits(dtype) < 32                  ? DTYPE_I32
                     : has_signed && !dtype_is_signed(dtype) ? DTYPE_I64
                                                             : dtype;
    for (int i = RANGE_START; i <= RANGE_STEP; i++)
        wide[i] = build_cast(builder, bounds[i], counting);
    loop->count = build_trip_count(builder, wide[RANGE_START], wide[RANGE_STOP], wide[RANGE_STEP]);
    loop->start = build_cast(builder, bounds[RANGE_START], dtype);
    loop->step = build_cast(builder, bounds[RANGE_STEP], dtype);
}

static void run_range(Front *front, const Node *node, const Object *range)
{
    if (node->loop.target->kind != NODE_NAME)
        front_reject(front, "a loop over a range takes one name");
    const Object *const *fields = range->items.at;
    Loop loop = {front, node, .attributes = NO_ATTRIBUTES};
    loop.attributes.loop.stage_count = loop_option(front, fields[RANGE_STAGE_COUNT]);
    loop.attributes.loop.unroll_factor = loop_option(front, fields[RANGE_UNROLL_FACTOR]);
    loop.attributes.loop.flatten = front_truth(front, fields[RANGE_FLATTEN]);
    loop.attributes.loop.warp_specialize = front_truth(front, fields[RANGE_WARP_SPECIALIZE]);
    measure_range(&loop, range);

    /* As in Python the variable keeps its last value, or its earlier one if the loop never ran. */
    const Node *target = node->loop.target;
    if (is_read_outside_loops(front, target->name)) {
        const Variable *earlier = state_find(&front->frame->state, target->name);
        const Object *start = tensor_new(front, loop.start);
        if (earlier == NULL || earlier->object->kind != OBJECT_TENSOR ||
            front_reconcile(front, earlier->object, start) == NULL)
            front_bind(front, target->name, start);
    }
    run_loop(&loop);
}

/* One turn of an unrolled loop. Returns false once it is certain that no further turn runs. */
static bool unrolled_turn(Front *front, const Node *target, const Object *item, NodeList body)
{
    Frame *frame = front->frame;
    Branch guard;
    if (!guard_begin(front, &guard))
        return false;
    if (target != NULL)
        front_assign(front, target, item);
    frame->loop_depth++;
    front_execute(front, body);
    frame->loop_depth--;
    frame->state.is_skipping = frame->state.is_stopping;
    guard_end(front, &guard);
    return true;
}

static void end_unrolled(Front *front)
{
    State *state = &front->frame->state;
    state->is_skipping = state->is_stopping = state->has_returned;
}

static void refuse_else(Front *front, NodeList otherwise)
{
    if (otherwise.count > 0)
        front_reject(front, "a loop's 'else' is not supported in a kernel");
}

void front_for(Front *front, const Node *loop)
{
    refuse_else(front, loop->loop.otherwise);
    const Object *iterable = front_expression(front, loop->loop.iterable);
    if (iterable->kind == OBJECT_RANGE && !front_truth(front, iterable->items.at[RANGE_IS_STATIC])) {
        run_range(front, loop, iterable);
        return;
    }
    Items items = front_items(front, iterable);
    for (int i = 0; i < items.count && unrolled_turn(front, loop->loop.target, items.at[i], loop->loop.body);)
        i++;
    end_unrolled(front);
}

/* Whether the loop's condition is a constant, found out in a block that is then dropped. */
static const Object *constant_condition(Front *front, const Node *loop)
{
    build_block(&front->builder, BLOCK_BRANCH);
    const Object *condition = front_expression(front, loop->branch.condition);
    builder_leave(&front->builder);
    return condition->kind != OBJECT_TENSOR ? condition : NULL;
}

void front_while(Front *front, const Node *loop)
{
    refuse_else(front, loop->branch.otherwise);
    /* Where constants follow Python, turns are unrolled for as long as it is known that they run. */
    const State *state = &front->frame->state;
    bool is_finished = false;
    while (front->frame->keeps_constants && !is_finished && is_constant(state->is_stopping, false)) {
        const Object *condition = constant_condition(front, loop);
        if (condition == NULL)
            break;
        is_finished = !front_truth(front, condition) || !unrolled_turn(front, NULL, NULL, loop->branch.body);
    }
    Branch guard;
    if (!is_finished && guard_begin(front, &guard)) {
        run_loop(&(Loop){front, loop});
        guard_end(front, &guard);
    }
    end_unrolled(front);
}
