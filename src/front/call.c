/* Calls: binding arguments to parameters, inlining functions, and running built-ins. */
#include "front/builtin.h"
#include "front/gluon/gluon.h"

static const Source *copy_source(Context *context, const tilec_object *function)
{
    Source *source = NEW(context, Source);
    const char *path = function->path != NULL ? function->path : "<kernel>";
    source->path = string_copy(context, path, strlen(path));
    source->length = strlen(function->text);
    source->text = string_copy(context, function->text, source->length);
    source->first_line = MAX(function->first_line, 1);
    return source;
}

const Node *definition_node(Front *front, Definition *definition)
{
    if (definition->node != NULL)
        return definition->node;
    const Node *module = parse_module(front->context, copy_source(front->context, definition->origin));
    if (module->items.count == 0 || module->items.items[0]->kind != NODE_FUNCTION)
        fail_at(front->context, TILEC_ERROR_COMPILE, module->span, "a kernel's source must be one 'def'");
    return definition->node = module->items.items[0];
}

static int find_parameter(NodeList parameters, ParameterKind kind, const char *name)
{
    for (int i = 0; i < parameters.count; i++) {
        const Node *parameter = parameters.items[i];
        if (parameter->parameter.kind == kind && (name == NULL || same_text(parameter->parameter.name, name)))
            return i;
    }
    return -1;
}

/* Functions written as Triton's own built-ins pass these on. They mean nothing here. */
static const char compiler_keywords[] = "_semantic _generator _builder";

const Object **bind_arguments(Front *front, const char *callee, NodeList parameters, Items arguments)
{
    const Object **bound = NEW_ARRAY(front->context, const Object *, parameters.count);
    int star = find_parameter(parameters, PARAMETER_STAR, NULL);
    int double_star = find_parameter(parameters, PARAMETER_DOUBLE_STAR, NULL);
    ObjectList rest = {0}, extras = {0}, extra_names = {0};
    for (int i = 0, next = 0; i < arguments.count; i++) {
        const char *name = arguments.names != NULL ? arguments.names[i] : NULL;
        int place = -1;
        if (name != NULL)
            place = MAX(find_parameter(parameters, PARAMETER_ORDINARY, name),
                        find_parameter(parameters, PARAMETER_KEYWORD_ONLY, name));
        else if (next < parameters.count && parameters.items[next]->parameter.kind <= PARAMETER_ORDINARY)
            place = next++;
        if (place >= 0 && bound[place] != NULL) {
            front_reject(front, "%s() got two values for '%s'", callee,
                         parameters.items[place]->parameter.name);
        } else if (place >= 0) {
            bound[place] = arguments.at[i];
        } else if (name == NULL && star >= 0) {
            LIST_PUSH(front->context, &rest, arguments.at[i]);
        } else if (name == NULL) {
            front_reject(front, "%s() takes at most %d positional arguments, but got more", callee, next);
        } else if (double_star >= 0) {
            LIST_PUSH(front->context, &extras, arguments.at[i]);
            LIST_PUSH(front->context, &extra_names, object_string(front, name));
        } else if (word_index(compiler_keywords, name) < 0) {
            front_reject(front, "%s() has no parameter '%s'", callee, name);
        }
    }
    if (star >= 0)
        bound[star] = object_tuple(front, items_of_list(&rest));
    if (double_star >= 0)
        bound[double_star] = object_dictionary(front, items_of_list(&extra_names), items_of_list(&extras));
    return bound;
}

Frame frame_start(Front *front, Definition *definition)
{
    Value *no = build_bool(&front->builder, false);
    return (Frame){
        .definition = definition,
        .state = {.is_skipping = no, .is_stopping = no, .has_returned = no},
        .caller = front->builder.span.source != NULL
                      ? COPY_ARRAY(front->context, Span, &front->builder.span, 1)
                      : NULL,
        .keeps_constants = definition->part != NULL || definition->is_constexpr,
    };
}

const Object *front_global_expression(Front *front, const Definition *definition, const Node *node)
{
    Definition scope = {node, definition->origin, definition->part, .is_constexpr = true};
    Frame *outer = front->frame,
          frame = frame_start(front, COPY_ARRAY(front->context, Definition, &scope, 1));
    front->frame = &frame;
    const Object *object = front_expression(front, node);
    front->frame = outer;
    return object;
}

/* The host knows the value that a default had when the `def` ran; failing that, it is evaluated now. */
static const Object *default_of(Front *front, const Definition *definition, const char *callee,
                                const Node *parameter)
{
    const tilec_object *origin = definition != NULL ? definition->origin : NULL;
    const Node *node = parameter->parameter.default_value;
    if (node == NULL)
        front_reject(front, "%s() needs an argument for '%s'", callee, parameter->parameter.name);
    /* Much of what Triton's own built-ins ask of `_semantic` is in the language under the same name. */
    if (same_text(parameter->parameter.name, "_semantic"))
        return library_find(front, front->options->is_gluon ? "triton.experimental.gluon.language"
                                                            : "triton.language");
    for (size_t i = 0; origin != NULL && origin->names != NULL && i < origin->count; i++)
        if (same_text(origin->names[i], parameter->parameter.name))
            return host_import(front, &origin->items[i]);
    if (node->kind == NODE_NONE)
        return &none_object;
    return front_global_expression(front, definition, node);
}

const Object **bind_with_defaults(Front *front, const Definition *scope, const char *callee,
                                  NodeList parameters, Items arguments)
{
    const Object **bound = bind_arguments(front, callee, parameters, arguments);
    for (int i = 0; i < parameters.count; i++)
        if (bound[i] == NULL)
            bound[i] = default_of(front, scope, callee, parameters.items[i]);
    return bound;
}

const Object *front_inline(Front *front, Definition *definition, Items arguments, const Object **first)
{
    const Node *node = definition_node(front, definition);
    const char *name = node->kind == NODE_LAMBDA ? "lambda" : node->function.name;
    NodeList parameters = node->function.parameters;
    const Object **bound = bind_with_defaults(front, definition, name, parameters, arguments);

    Frame *outer = front->frame, frame = frame_start(front, definition);
    const char *outer_operation = front->operation;
    bool outer_may_fuse = front->builder.may_fuse;
    if (outer->definition->node == NULL)
        frame.caller = NULL;
    front->frame = &frame;
    front->operation = definition->part == NULL ? NULL : outer_operation != NULL ? outer_operation : name;
    front->builder.may_fuse = definition->part == NULL && !front->options->keeps_products_apart;
    for (int i = 0; i < parameters.count; i++)
        front_bind(front, parameters.items[i]->parameter.name, bound[i]);
    front_execute(front, node->function.body);
    if (first != NULL)
        *first = front_defined(front, frame.state.variables.items[0].object);
    front->frame = outer;
    front->operation = outer_operation;
    front->builder.may_fuse = outer_may_fuse;

    const Object *result = frame.state.result != NULL ? frame.state.result : &none_object;
    bool is_jit_function = !definition->is_constexpr && !definition->is_method;
    return is_jit_function && !outer->keeps_constants ? tensor_decay(front, result) : result;
}

static NodeList builtin_parameters(Front *front, const Builtin *builtin)
{
    const Node *function = map_get_string(&front->signatures, builtin->signature);
    if (function == NULL) {
        Source *source = NEW(front->context, Source);
        const char *text = string_printf(front->context, "lambda %s: 0", builtin->signature);
        *source = (Source){"<built-in>", text, strlen(text), 1};
        function = parse_expression(front->context, source);
        map_put_string(front->context, &front->signatures, builtin->signature, (void *)function);
    }
    return function->function.parameters;
}

static const Object *run_builtin(Front *front, const Builtin *builtin, Items arguments)
{
    const char *outer_operation = front->operation;
    front->operation = outer_operation != NULL ? outer_operation : builtin->name;
    if (!front->options->is_gluon && needs_gluon(builtin))
        front_reject(front, "only a kernel that is decorated with @gluon.jit may use this");
    Call call = {builtin, builtin_parameters(front, builtin)};
    Definition scope = {.part = library_part(front, "core")};
    call.arguments = bind_with_defaults(front, &scope, builtin->name, call.parameters, arguments);
    const Object *result = builtin->run(front, &call);
    front->operation = outer_operation;
    return result;
}

Items items_after(Front *front, const Object *first, Items rest)
{
    const Object **items = NEW_ARRAY(front->context, const Object *, rest.count + 1);
    const char **names = NEW_ARRAY(front->context, const char *, rest.count + 1);
    items[0] = first;
    for (int i = 0; i < rest.count; i++) {
        items[i + 1] = rest.at[i];
        names[i + 1] = rest.names != NULL ? rest.names[i] : NULL;
    }
    return (Items){items, names, rest.count + 1};
}

/* The host cannot look inside a tensor, so a function that gets one is evaluated here if it has a source. */
static const Object *call_foreign(Front *front, const Object *callee, Items arguments)
{
    if (object_is_constant(object_tuple(front, arguments)))
        return host_call(front, callee, arguments);
    const Object *source = host_attribute(front, callee, "__kernel_source__");
    if (source != NULL && source->kind == OBJECT_FUNCTION)
        return front_call(front, source, arguments);
    if (same_text(callee->foreign->text, "function"))
        front_reject(front, "a plain Python function cannot take a tensor; decorate it with @triton.jit");
    return host_call(front, callee, arguments);
}

const Object *front_call(Front *front, const Object *callee, Items arguments)
{
    switch (callee->kind) {
    case OBJECT_BUILTIN:
        return run_builtin(front, callee->builtin, arguments);
    case OBJECT_FUNCTION:
        return front_inline(front, callee->function, arguments, NULL);
    case OBJECT_METHOD:
        return front_call(front, callee->items.at[0], items_after(front, callee->items.at[1], arguments));
    case OBJECT_CLASS:
        return class_construct(front, callee->class, arguments);
    case OBJECT_RECORD:
        return front_call_method(front, callee, "__call__", arguments);
    case OBJECT_FOREIGN:
        return call_foreign(front, callee, arguments);
    default:
        front_reject(front, "%s cannot be called", object_description(front, callee));
    }
}

const Object *front_call_method(Front *front, const Object *object, const char *name, Items arguments)
{
    return front_call(front, front_attribute(front, object, name), arguments);
}
