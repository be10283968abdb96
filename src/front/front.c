/* The front end's entry points, and how it fails. */
#include "front/gluon/gluon.h"

/* Deep enough for any tree that the parser gives, and shallow enough for a thread's stack. */
enum { MAX_DEPTH = 2 * MAX_TREE_HEIGHT, MAX_STEPS = 1 << 21, MAX_VALUES = 1 << 17 };

static noreturn void fail_with(Front *front, tilec_status status, Text *cause)
{
    const char *text = text_string(cause), *operation = front->operation;
    if (operation != NULL && operation[0] != '_' && strstr(text, operation) == NULL)
        fail_at(front->context, status, front->builder.span, "%s: %s", operation, text);
    fail_at(front->context, status, front->builder.span, "%s", text);
}

void front_reject(Front *front, const char *format, ...)
{
    Text cause = {.context = front->context};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&cause, format, arguments);
    va_end(arguments);
    fail_with(front, TILEC_ERROR_COMPILE, &cause);
}

void front_refuse(Front *front, const char *format, ...)
{
    Text cause = {.context = front->context};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&cause, format, arguments);
    va_end(arguments);
    fail_with(front, TILEC_ERROR_UNSUPPORTED, &cause);
}

Span front_enter(Front *front, const Node *node)
{
    Span previous = front->builder.span;
    /* What the prelude does is put down to the user's call. */
    if (node != NULL && !in_prelude(front)) {
        front->builder.span = node->span;
        front->builder.span.caller = front->frame->caller;
    }
    check_stack(front->context, front->builder.span);
    if (++front->depth > MAX_DEPTH)
        front_reject(front,
                     "calls nest too deeply; they are inlined, so a recursion must end at compile time");
    return previous;
}

void front_leave(Front *front, Span previous)
{
    front->builder.span = previous;
    front->depth--;
}

void front_count_step(Front *front)
{
    if (++front->steps > MAX_STEPS)
        fail_at(front->context, TILEC_ERROR_RESOURCES, front->builder.span,
                "the kernel unrolls to more than %d statements", MAX_STEPS);
    if (front->builder.function->value_count > MAX_VALUES)
        fail_at(front->context, TILEC_ERROR_RESOURCES, front->builder.span,
                "the kernel unrolls to more than %d operations; make a static_range a range", MAX_VALUES);
}

/* The first frame stands for the host, which calls the kernel. */
static Front *front_start(Context *context, const tilec_host *host, const FrontOptions *options)
{
    static const tilec_host no_host;
    static const FrontOptions no_options;
    Front *front = NEW(context, Front);
    *front = (Front){context, host != NULL ? host : &no_host, options != NULL ? options : &no_options};
    front->builder = builder_at_end(function_create(context, "", NO_SPAN));
    Definition *outside = NEW(context, Definition);
    outside->is_constexpr = true;
    front->frame = NEW(context, Frame);
    *front->frame = frame_start(front, outside);
    return front;
}

static const Object *import_kernel(Front *front, const tilec_object *kernel)
{
    if (kernel->kind != TILEC_OBJECT_FUNCTION || kernel->text == NULL)
        fail_at(front->context, TILEC_ERROR_ARGUMENT, NO_SPAN, "a kernel must be a function with its source");
    return host_import(front, kernel);
}

static Items import_arguments(Front *front, const tilec_object *tuple)
{
    int count = tuple != NULL ? (int)tuple->count : 0;
    const Object **items = NEW_ARRAY(front->context, const Object *, count);
    for (int i = 0; i < count; i++) {
        tilec_object argument = tuple->items[i];
        argument.is_constexpr |= argument.kind == TILEC_OBJECT_OPAQUE;
        items[i] = host_import(front, &argument);
    }
    return (Items){items, count > 0 ? tuple->names : NULL, count};
}

/* The leaves of a tuple or descriptor share its name, with their number after it. */
static void name_parameters(Front *front, const Node *kernel, Items arguments)
{
    NodeList parameters = kernel->function.parameters;
    const Object **bound = bind_arguments(front, kernel->function.name, parameters, arguments);
    for (int i = 0; i < parameters.count; i++) {
        const char *name = parameters.items[i]->parameter.name;
        ValueList leaves = {0};
        if (bound[i] != NULL)
            object_flatten(front, bound[i], &leaves);
        for (int j = 0; j < leaves.count; j++)
            front->builder.function->parameters.items[leaves.items[j]->index].name =
                bound[i]->kind == OBJECT_TENSOR ? name : string_printf(front->context, "%s_%d", name, j);
    }
}

typedef struct Compilation {
    Front *front;
    const tilec_object *kernel, *arguments;
} Compilation;

static void evaluate_kernel(Context *context, void *argument)
{
    (void)context;
    const Compilation *compilation = argument;
    Front *front = compilation->front;
    Definition *definition = import_kernel(front, compilation->kernel)->function;
    const Node *node = definition_node(front, definition);
    front->builder.function->name = node->function.name;
    front->builder.function->span = front->builder.span = node->span;
    Items items = import_arguments(front, compilation->arguments);
    name_parameters(front, node, items);
    front_inline(front, definition, items, NULL);
}

/* Triton makes a constant of an integer argument that is 1. Here it stays a tensor, so that what compiles for
 * 3 compiles for 1. But some kernels compile only the other way, as with `tl.static_assert(stride == 1)`, so
 * one that fails is tried again. If that fails too, the first failure stands. */
Function *front_compile(Context *context, const tilec_host *host, const tilec_object *kernel,
                        const tilec_object *arguments, const FrontOptions *options)
{
    Compilation compilation = {front_start(context, host, options), kernel, arguments};
    tilec_status status = context_run(context, evaluate_kernel, &compilation);
    if ((status == TILEC_ERROR_COMPILE || status == TILEC_ERROR_STATIC_ASSERT) &&
        compilation.front->has_argument_of_one) {
        const Diagnostic *first = COPY_ARRAY(context, Diagnostic, &context->diagnostic, 1);
        compilation.front = front_start(context, host, options);
        compilation.front->makes_ones_constant = true;
        status = context_run(context, evaluate_kernel, &compilation);
        if (status == TILEC_ERROR_COMPILE || status == TILEC_ERROR_STATIC_ASSERT)
            context->diagnostic = *first;
    }
    if (status != TILEC_OK)
        fail_again(context);
    Function *function = compilation.front->builder.function;
    options = compilation.front->options;
    return options->is_gluon ? resolve_schemes(function, options->gpu_capability > 0) : function;
}

Value *front_call_library(Builder *builder, const FrontOptions *options, const char *name, int count,
                          Value *const *arguments)
{
    Front *front = front_start(builder->context, NULL, options);
    front->builder = *builder;
    const Object **items = NEW_ARRAY(builder->context, const Object *, count);
    for (int i = 0; i < count; i++)
        items[i] = tensor_new(front, arguments[i]);
    const Object *result =
        front_call(front, library_get(front, "libdevice", name), (Items){items, NULL, count});
    ValueList values = {0};
    object_flatten(front, tensor_from(front, result), &values);
    front->builder.may_fuse = builder->may_fuse;
    *builder = front->builder;
    return values.items[0];
}

FrontSignature front_signature(Context *context, const tilec_object *kernel)
{
    Front *front = front_start(context, NULL, NULL);
    const Node *node = definition_node(front, import_kernel(front, kernel)->function);
    FrontParameter *parameters = NEW_ARRAY(context, FrontParameter, node->function.parameters.count);
    FrontSignature signature = {node->function.name, parameters};
    for (int i = 0; i < node->function.parameters.count; i++) {
        const Node *parameter = node->function.parameters.items[i],
                   *annotation = parameter->parameter.annotation;
        if (parameter->parameter.kind == PARAMETER_STAR)
            fail_at(context, TILEC_ERROR_UNSUPPORTED, parameter->span,
                    "a kernel that is launched cannot take '*%s'", parameter->parameter.name);
        if (parameter->parameter.kind == PARAMETER_DOUBLE_STAR)
            signature.takes_extra_keywords = true;
        else
            parameters[signature.parameter_count++] = (FrontParameter){
                parameter->parameter.name, annotation != NULL ? node_text(context, annotation) : NULL,
                is_constexpr_annotation(front, annotation), parameter->parameter.default_value != NULL};
    }
    return signature;
}

tilec_object front_evaluate(Context *context, const tilec_host *host, const tilec_object *scope,
                            const Source *expression, const tilec_object *bindings)
{
    Front *front = front_start(context, host, NULL);
    const Node *node = parse_expression(context, expression);
    front->frame->definition->origin = scope != NULL ? COPY_ARRAY(context, tilec_object, scope, 1) : NULL;
    front->frame->definition->node = node;
    front_bind(front, "cdiv", library_get(front, "triton", "cdiv"));
    front_bind(front, "next_power_of_2", library_get(front, "triton", "next_power_of_2"));
    Items items = import_arguments(front, bindings);
    for (int i = 0; items.names != NULL && i < items.count; i++)
        if (items.names[i] != NULL)
            front_bind(front, items.names[i], items.at[i]);
    const Object *result = front_expression(front, node);
    if (!object_is_constant(result))
        fail_at(context, TILEC_ERROR_COMPILE, node->span,
                "outside a kernel an expression cannot make a tensor");
    return host_export(front, result);
}
