#include "runtime/objects.h"

#include "runtime/dtypes.h"
#include "runtime/report.h"
#include "runtime/script.h"

#include <inttypes.h>
#include <string.h>

typedef struct HostUse {
    const tilec_kernel *kernel;
    OpenHost open;
    void (*body)(Context *, const OpenHost *, void *);
    void *argument;
} HostUse;

static tilec_object describe(Context *context, const OpenHost *host, void *handle)
{
    tilec_object object = {0};
    if (host->describe == NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "this kernel has no host, so it takes no host objects");
    if (host->describe(host->describe_state, handle, &object) != TILEC_HOST_FOUND)
        fail_at(context, TILEC_ERROR_HOST, NO_SPAN, "%s", object.text ? object.text : "the host failed");
    return object;
}

static void use_host(Context *context, void *argument)
{
    HostUse *use = argument;
    use->open.function = describe(context, &use->open, use->kernel->definition.function);
    use->body(context, &use->open, use->argument);
}

void with_host(Context *context, const tilec_kernel *kernel,
               void (*body)(Context *, const OpenHost *, void *), void *argument)
{
    const tilec_definition *definition = &kernel->definition;
    HostUse use = {.kernel = kernel, .body = body, .argument = argument};
    if (definition->open_host == NULL) {
        if (kernel->script != NULL)
            use.open = script_open(context, kernel->script, NULL);
        body(context, &use.open, argument);
        return;
    }
    if (!definition->open_host(definition->function, &use.open.host))
        fail_at(context, TILEC_ERROR_HOST, NO_SPAN, "the host of %s could not be opened", definition->name);
    use.open.describe = definition->describe;
    use.open.describe_state = use.open.host.state;
    tilec_status status = context_run(context, use_host, &use);
    if (definition->close_host != NULL)
        definition->close_host(use.open.host.state);
    if (status != TILEC_OK)
        fail_again(context);
}

typedef struct Conversion {
    Context *context;
    const OpenHost *host;
    const Binding *binding;
    int next_leaf;
    bool wants_values; /* of run-time arguments too */
} Conversion;

static tilec_object convert(Conversion *conversion, const tilec_value *value, unsigned flags);

static tilec_object integer_object(int64_t integer)
{
    return (tilec_object){.kind = TILEC_OBJECT_INT, .integer = integer};
}

static tilec_object convert_number(Conversion *conversion, const tilec_value *value, unsigned flags)
{
    if (!(flags & TILEC_CONSTANT) && !conversion->wants_values) {
        LeafFacts facts = leaf_facts(conversion->binding, conversion->next_leaf++);
        return (tilec_object){.kind = TILEC_OBJECT_PARAMETER,
                              .text = public_dtypes[facts.dtype].signature,
                              .integer =
                                  facts.is_fixed && value->kind == TILEC_VALUE_INT && value->as.integer == 1};
    }
    if (value->kind == TILEC_VALUE_FLOAT)
        return (tilec_object){.kind = TILEC_OBJECT_FLOAT, .real = value->as.real};
    if (value->kind == TILEC_VALUE_BOOL)
        return (tilec_object){.kind = TILEC_OBJECT_BOOL, .integer = value->as.integer != 0};
    bool is_huge = value->kind == TILEC_VALUE_UINT && value->as.integer < 0;
    return (tilec_object){.kind = is_huge ? TILEC_OBJECT_UNSIGNED : TILEC_OBJECT_INT,
                          .integer = value->as.integer};
}

static tilec_object tensor_measures(Context *context, const tilec_value *tensor)
{
    static const char *const names[] = {"shape", "size", "itemsize"};
    int bytes = dtype_bytes(public_dtypes[tensor->dtype].dtype);
    int64_t size = (int64_t)(tensor->as.tensor.size / (uint64_t)bytes);
    const int64_t *shape = tensor->as.tensor.shape ? tensor->as.tensor.shape : &size;
    int rank = tensor->as.tensor.shape ? tensor->as.tensor.rank : 1;
    tilec_object *extents = NEW_ARRAY(context, tilec_object, rank);
    uint64_t product = 1;
    for (int axis = 0; axis < rank; axis++) {
        extents[axis] = integer_object(shape[axis]);
        product *= (uint64_t)shape[axis];
    }
    tilec_object items[] = {{.kind = TILEC_OBJECT_TUPLE, .items = extents, .count = (size_t)rank},
                            integer_object((int64_t)product),
                            integer_object(bytes)};
    return (tilec_object){.kind = TILEC_OBJECT_TUPLE,
                          .text = "tensor",
                          .items = COPY_ARRAY(context, tilec_object, items, COUNT_OF(items)),
                          .names = names,
                          .count = COUNT_OF(items)};
}

static tilec_object convert_tensor(Conversion *conversion, const tilec_value *value, bool is_const)
{
    if (conversion->wants_values)
        return tensor_measures(conversion->context, value);
    conversion->next_leaf++;
    return (tilec_object){.kind = TILEC_OBJECT_PARAMETER,
                          .text = string_printf(conversion->context, "*%s%s", is_const ? "k" : "",
                                                public_dtypes[value->dtype].signature)};
}

static tilec_object convert_tuple(Conversion *conversion, const tilec_value *value, unsigned flags)
{
    size_t count = value->as.tuple.count;
    tilec_object *items = NEW_ARRAY(conversion->context, tilec_object, count);
    for (size_t i = 0; i < count; i++)
        items[i] = convert(conversion, &value->as.tuple.items[i], flags);
    tilec_object tuple = {.kind = TILEC_OBJECT_TUPLE, .items = items, .count = count};
    if (value->as.tuple.type == NULL)
        return tuple;
    tilec_object class = describe(conversion->context, conversion->host, value->as.tuple.type);
    if (class.kind == TILEC_OBJECT_CLASS && class.count == count) {
        tuple.names = class.names;
        tuple.text = class.text;
    }
    return tuple;
}

/* A layout, if it has one, is the PARAMETER's one item. */
static tilec_object convert_descriptor(Conversion *conversion, const tilec_value *value)
{
    const tilec_value *items = value->as.tuple.items, *block = &items[DESCRIPTOR_BLOCK];
    if (conversion->wants_values) {
        static const char *const names[] = {"base", "shape", "strides", "block_shape", "padding", "layout"};
        tilec_object fields = convert_tuple(conversion, value, TILEC_CONSTANT);
        fields.names = names;
        fields.text = "descriptor";
        return fields;
    }
    Text text = {.context = conversion->context};
    text_printf(&text, "tensordesc<%s", public_dtypes[items[DESCRIPTOR_BASE].dtype].signature);
    for (size_t axis = 0; axis < block->as.tuple.count; axis++)
        text_printf(&text, "%c%" PRId64, axis == 0 ? '[' : ',', block->as.tuple.items[axis].as.integer);
    text_append(&text, "]>");
    conversion->next_leaf += 2 + (2 * (int)block->as.tuple.count);
    tilec_object descriptor = {.kind = TILEC_OBJECT_PARAMETER, .text = text_string(&text)};
    if (value->as.tuple.count > DESCRIPTOR_LAYOUT) {
        tilec_object fields[] = {
            convert(conversion, &items[DESCRIPTOR_LAYOUT], TILEC_CONSTANT),
            {TILEC_OBJECT_BOOL, .integer = strcmp(items[DESCRIPTOR_PADDING].as.string, "nan") == 0}};
        descriptor.count = COUNT_OF(fields);
        descriptor.items = COPY_ARRAY(conversion->context, tilec_object, fields, descriptor.count);
    }
    return descriptor;
}

static tilec_object convert(Conversion *conversion, const tilec_value *value, unsigned flags)
{
    /* Only a parameter's annotation makes a pointer const; an array that is read-only is checked later. */
    flags |= value->flags & ~(unsigned)TILEC_READ_ONLY;
    switch (value->kind) {
    case TILEC_VALUE_NONE:
        return (tilec_object){.kind = TILEC_OBJECT_NONE};
    case TILEC_VALUE_STRING:
        return (tilec_object){.kind = TILEC_OBJECT_STRING, .text = value->as.string};
    case TILEC_VALUE_DTYPE:
        return (tilec_object){.kind = TILEC_OBJECT_DTYPE, .text = public_dtypes[value->dtype].signature};
    case TILEC_VALUE_OBJECT:
        return describe(conversion->context, conversion->host, value->as.object.handle);
    case TILEC_VALUE_TENSOR:
        return convert_tensor(conversion, value, flags & TILEC_READ_ONLY);
    case TILEC_VALUE_TUPLE:
        return convert_tuple(conversion, value, flags);
    case TILEC_VALUE_DESCRIPTOR:
        return convert_descriptor(conversion, value);
    default:
        return convert_number(conversion, value, flags);
    }
}

/* Arguments go by position up to the first that is left out, and by name from there. */
static tilec_object convert_arguments(Conversion *conversion)
{
    const Binding *binding = conversion->binding;
    const tilec_definition *definition = &binding->kernel->definition;
    tilec_object *items = NEW_ARRAY(conversion->context, tilec_object, binding->value_count);
    const char **names = NEW_ARRAY(conversion->context, const char *, binding->value_count);
    size_t count = 0;
    for (size_t i = 0; i < (size_t)binding->value_count; i++) {
        const tilec_value *value = binding->values[i];
        bool is_extra = i >= definition->parameter_count;
        if (value == NULL && binding->kernel->defaults != NULL && !conversion->wants_values)
            fail_at(conversion->context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s needs an argument for '%s'",
                    definition->name, definition->parameters[i].name);
        if (value == NULL)
            continue;
        if (is_extra || count < i || conversion->wants_values)
            names[count] = is_extra ? value->name : definition->parameters[i].name;
        items[count++] =
            convert(conversion, value, is_extra ? TILEC_CONSTANT : definition->parameters[i].flags);
    }
    return (tilec_object){.kind = TILEC_OBJECT_TUPLE, .items = items, .names = names, .count = count};
}

tilec_object argument_objects(Context *context, const OpenHost *host, const Binding *binding)
{
    return convert_arguments(&(Conversion){.context = context, .host = host, .binding = binding});
}

tilec_object argument_values(Context *context, const OpenHost *host, const Binding *binding)
{
    return convert_arguments(
        &(Conversion){.context = context, .host = host, .binding = binding, .wants_values = true});
}

tilec_object evaluate_over_arguments(Context *context, const OpenHost *host, const Binding *binding,
                                     const char *label, const char *expression)
{
    tilec_object arguments = argument_values(context, host, binding);
    Source *source = NEW(context, Source);
    *source = (Source){.path = label, .text = expression, .length = strlen(expression), .first_line = 1};
    bool has_scope = host->function.kind == TILEC_OBJECT_FUNCTION;
    return front_evaluate(context, &host->host, has_scope ? &host->function : NULL, source, &arguments);
}

static void set_grid(Context *context, const OpenHost *host, void *argument)
{
    Binding *binding = argument;
    const char *text = binding->call.grid_text;
    tilec_object grid = evaluate_over_arguments(context, host, binding, "<grid>", text);
    bool is_tuple = grid.kind == TILEC_OBJECT_TUPLE;
    size_t count = is_tuple ? grid.count : 1;
    for (size_t axis = 0; axis < 3; axis++) {
        tilec_object extent = axis >= count ? integer_object(1) : is_tuple ? grid.items[axis] : grid;
        if (count == 0 || count > 3 || extent.kind != TILEC_OBJECT_INT)
            fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "the grid '%s' must give one, two or three integers", text);
        binding->grid[axis] = extent.integer;
    }
}

static void open_for_grid(Context *context, void *binding)
{
    with_host(context, ((Binding *)binding)->kernel, set_grid, binding);
}

/* A slip in the grid's text is the caller's, not the kernel's. */
static void blame_caller(Context *context, void *binding)
{
    tilec_status status = context_run(context, open_for_grid, binding);
    if (status == TILEC_ERROR_SYNTAX || status == TILEC_ERROR_COMPILE)
        context->diagnostic.status = TILEC_ERROR_ARGUMENT;
    if (status != TILEC_OK)
        fail_again(context);
}

tilec_status evaluate_grid(Binding *binding, tilec_report **report)
{
    return run_reporting(blame_caller, binding, report);
}
