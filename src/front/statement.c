/* Executes statements. */
#include "front/builtin.h"

/* What a variable receives. In the user's code a number becomes a tensor, unless it came from `**meta`. */
static const Object *assigned_value(Front *front, const Node *node)
{
    int64_t dictionary_reads = front->dictionary_reads;
    const Object *object = front_expression(front, node);
    return front->frame->keeps_constants || front->dictionary_reads != dictionary_reads
               ? object
               : tensor_decay(front, object);
}

bool is_constexpr_annotation(Front *front, const Node *annotation)
{
    return annotation != NULL && strstr(node_text(front->context, annotation), "constexpr") != NULL;
}

/* Unlike a parameter's annotation, which is only text, this one may name tl.constexpr by an alias. */
static bool declares_constant(Front *front, const Node *annotation)
{
    if (is_constexpr_annotation(front, annotation))
        return true;
    const tilec_object *function = front->frame->definition->origin;
    if (annotation->kind != NODE_NAME || function == NULL)
        return false;
    const Object *named = host_global(front, function, annotation->name);
    return named != NULL && object_same(named, library_get(front, "core", "constexpr"));
}

static void execute_annotated(Front *front, const Node *node)
{
    const Node *target = node->assign.targets.items[0];
    if (node->assign.value == NULL)
        return;
    if (target->kind != NODE_NAME || !declares_constant(front, node->assign.annotation)) {
        front_assign(front, target, assigned_value(front, node->assign.value));
        return;
    }
    const Object *object = front_expression(front, node->assign.value);
    /* A declaration stands until its block ends, but an unrolled loop may repeat it. */
    const Variable *old = state_find(&front->frame->state, target->name);
    const Block *block = builder_block(&front->builder);
    if (old != NULL && old->object->kind != OBJECT_UNDEFINED && !front->frame->keeps_constants &&
        (old->declaration == NULL || (old->declaration != node && old->declared_in == block)))
        front_reject(front, "'%s' is already defined, and a constexpr cannot be reassigned", target->name);
    front_bind(front, target->name, object);
    *state_find(&front->frame->state, target->name) = (Variable){target->name, object, node, block};
}

static void execute_augmented(Front *front, const Node *node)
{
    const Object *old = front_expression(front, node->binary.left);
    const Object *object =
        front_operate(front, node->binary.op, old, front_expression(front, node->binary.right));
    front_assign(front, node->binary.left,
                 front->frame->keeps_constants ? object : tensor_decay(front, object));
}

static void execute_if(Front *front, const Node *node)
{
    Value *condition = front_condition(front, front_expression(front, node->branch.condition));
    if (is_constant(condition, true) || is_constant(condition, false)) {
        front_execute(front, is_constant(condition, true) ? node->branch.body : node->branch.otherwise);
        return;
    }
    Branch branch = branch_begin(front, condition);
    front_execute(front, node->branch.body);
    branch_otherwise(front, &branch, NULL);
    front_execute(front, node->branch.otherwise);
    branch_end(front, &branch, NULL);
}

static void execute_jump(Front *front, const Node *node)
{
    Frame *frame = front->frame;
    if (node->kind == NODE_RETURN) {
        const Object *object = node->value != NULL ? front_expression(front, node->value) : &none_object;
        frame->state.result = frame->keeps_constants ? object : tensor_decay(front, object);
    } else if (frame->loop_depth == 0) {
        front_reject(front, "%s is outside a loop", node_description(node));
    }
    frame->state.is_skipping = build_bool(&front->builder, true);
    frame->state.is_stopping = build_bool(&front->builder, node->kind != NODE_CONTINUE);
    frame->state.has_returned = build_bool(&front->builder, node->kind == NODE_RETURN);
}

/* Where constants follow Python, so does `assert`; in a kernel it is tl.device_assert. */
static void execute_assert(Front *front, const Node *node)
{
    const Object *condition = front_expression(front, node->assertion.condition);
    bool is_static = front->frame->keeps_constants && condition->kind != OBJECT_TENSOR;
    if (condition->kind != OBJECT_TENSOR && front_truth(front, condition))
        return;
    const char *message = node->assertion.message != NULL
                              ? object_str(front, front_expression(front, node->assertion.message))
                              : node_text(front->context, node);
    if (is_static)
        front_reject(front, "%s", message);
    front_call(
        front, library_get(front, "core", "device_assert"),
        ITEMS(condition->kind == OBJECT_TENSOR ? condition : &false_object, object_string(front, message)));
}

/* A `raise` that evaluation reaches fails the compilation, with its message if it has one. */
static noreturn void execute_raise(Front *front, const Node *node)
{
    const Node *exception = node->raise.exception;
    if (exception == NULL || exception->kind != NODE_CALL || exception->call.arguments.count != 1)
        front_reject(front, "compiling reached this 'raise'");
    const char *message = object_str(front, front_expression(front, exception->call.arguments.items[0]));
    const char *kind = node_text(front->context, exception->call.callee);
    if (!in_prelude(front))
        front_reject(front, "compiling reached this 'raise': %s: %s", kind, message);
    if (same_text(kind, "NotImplementedError"))
        front_refuse(front, "%s", message);
    front_reject(front, "%s", message);
}

static void execute_expression(Front *front, const Node *node)
{
    if (node->kind == NODE_ELLIPSIS || node->kind == NODE_STRING)
        return;
    const Object *result = front_expression(front, node);
    const Node *callee = node->kind == NODE_CALL ? node->call.callee : node;
    if (result->kind == OBJECT_RECORD && result->class->part != NULL && callee->kind == NODE_ATTRIBUTE &&
        same_text(callee->attribute.name, "advance"))
        front_reject(front,
                     "the result of 'advance' is not used: it gives a new block pointer, and moves none");
}

static void execute_node(Front *front, const Node *node)
{
    switch (node->kind) {
    case NODE_PASS:
        break;
    case NODE_EXPRESSION:
        execute_expression(front, node->value);
        break;
    case NODE_ASSIGN: {
        const Object *object = assigned_value(front, node->assign.value);
        for (int i = 0; i < node->assign.targets.count; i++)
            front_assign(front, node->assign.targets.items[i], object);
        break;
    }
    case NODE_ANNOTATED_ASSIGN:
        execute_annotated(front, node);
        break;
    case NODE_AUGMENTED_ASSIGN:
        execute_augmented(front, node);
        break;
    case NODE_IF:
        execute_if(front, node);
        break;
    case NODE_FOR:
        front_for(front, node);
        break;
    case NODE_WHILE:
        front_while(front, node);
        break;
    case NODE_RETURN:
    case NODE_BREAK:
    case NODE_CONTINUE:
        execute_jump(front, node);
        break;
    case NODE_ASSERT:
        execute_assert(front, node);
        break;
    case NODE_RAISE:
        execute_raise(front, node);
    default:
        front_reject(front, "%s is not supported in a kernel", node_description(node));
    }
}

void front_execute(Front *front, NodeList statements)
{
    for (int i = 0; i < statements.count; i++) {
        Span previous = front_enter(front, statements.items[i]);
        front_count_step(front);
        execute_node(front, statements.items[i]);
        bool may_skip = !is_constant(front->frame->state.is_skipping, false);
        Branch guard;
        if (may_skip && i + 1 < statements.count && guard_begin(front, &guard)) {
            front_execute(front,
                          (NodeList){.items = statements.items + i + 1, .count = statements.count - i - 1});
            guard_end(front, &guard);
        }
        front_leave(front, previous);
        if (may_skip)
            return;
    }
}
