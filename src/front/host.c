/* Between the evaluator's objects and the host's, and the calls that go to the host. */
#include "front/gluon/gluon.h"

#include <stdlib.h>

static Items import_items(Front *front, const tilec_object *object)
{
    const Object **items = NEW_ARRAY(front->context, const Object *, object->count);
    for (size_t i = 0; i < object->count; i++)
        items[i] = host_import(front, &object->items[i]);
    return (Items){items, object->names, (int)object->count};
}

static const tilec_object *kept(Front *front, const tilec_object *object)
{
    return COPY_ARRAY(front->context, tilec_object, object, 1);
}

/* Functions and classes are compared by identity, so each of the host's is imported once. */
static const Object *import_definition(Front *front, const tilec_object *object)
{
    const void *key = object->handle != NULL ? object->handle : object->text;
    Object *known = map_get_pointer(&front->imported, key);
    if (known != NULL)
        return known;
    known = object_new(front, (Object){OBJECT_FUNCTION, .handle = object->handle});
    if (object->kind == TILEC_OBJECT_CLASS) {
        known->kind = OBJECT_CLASS;
        known->class = class_of_host(front, kept(front, object), false);
    } else {
        known->function = NEW(front->context, Definition);
        *known->function = (Definition){.origin = kept(front, object), .is_constexpr = object->is_constexpr};
    }
    map_put_pointer(front->context, &front->imported, key, known);
    return known;
}

static const Object *import_foreign(Front *front, const tilec_object *object)
{
    tilec_object *copy = COPY_ARRAY(front->context, tilec_object, object, 1);
    copy->text = copy->text != NULL ? copy->text : "object";
    return object_new(front, (Object){OBJECT_FOREIGN, object->is_constexpr, object->handle, .foreign = copy});
}

static const Object *import_name(Front *front, const tilec_object *object)
{
    const Object *known = library_find(front, object->text);
    if (known != NULL &&
        known->kind == OBJECT_MODULE) /* the host's own module has the attributes that ours lacks */
        return object_new(front, (Object){OBJECT_MODULE, .handle = object->handle, .module = known->module});
    return known != NULL ? known : import_foreign(front, object);
}

static const LanguageType *known_type(Front *front, const char *name)
{
    const LanguageType *type = language_type_named(front, name);
    if (type == NULL)
        fail_at(front->context, TILEC_ERROR_ARGUMENT, front->builder.span, "'%s' is not a type", name);
    return type;
}

static const Object *add_parameter(Front *front, const LanguageType *type)
{
    Value *value = function_add_parameter(front->builder.function, language_type_ir(front, type),
                                          (Parameter){.name = "unused"});
    return tensor_typed(front, value, type);
}

static const Object *add_parameters(Front *front, DType dtype, int count)
{
    ObjectList items = {0};
    for (int i = 0; i < count; i++)
        LIST_PUSH(front->context, &items, add_parameter(front, language_scalar(front, dtype)));
    return object_tuple(front, items_of_list(&items));
}

/* `text` follows "tensordesc<", as in "fp16[64,32]>". Gluon's has a layout, and whether it pads with NaN. */
static const Object *add_descriptor(Front *front, const char *text, Items gluon_fields)
{
    const char *next = text + strcspn(text, "[");
    const LanguageType *element = known_type(front, string_copy(front->context, text, (size_t)(next - text)));
    ObjectList block_shape = {0};
    for (char *end; *next == '[' || *next == ','; next = end)
        LIST_PUSH(front->context, &block_shape, object_int(front, strtoll(next + 1, &end, 10)));
    const Object *base = add_parameter(front, language_pointer(front, element, false));
    const Object *shape = add_parameters(front, DTYPE_I32, block_shape.count);
    const Object *strides = add_parameters(front, DTYPE_I64, block_shape.count);
    const Object *pads_with_nan = add_parameter(front, language_scalar(front, DTYPE_BOOL));
    const Object *block = object_tuple(front, items_of_list(&block_shape));
    if (gluon_fields.count == 2)
        return front_call(front, library_get(front, "gluon_tma", "tensor_descriptor"),
                          ITEMS(base, shape, strides, block, gluon_fields.at[0], gluon_fields.at[1]));
    return front_call(front, library_get(front, "blocks", "tensor_descriptor"),
                      ITEMS(base, shape, strides, block, pads_with_nan));
}

static const Object *import_parameter(Front *front, const tilec_object *parameter)
{
    const char *text = parameter->text;
    static const char descriptor[] = "tensordesc<";
    if (strncmp(text, descriptor, strlen(descriptor)) == 0)
        return add_descriptor(front, text + strlen(descriptor), import_items(front, parameter));
    const Object *tensor = add_parameter(front, known_type(front, text));
    front->has_argument_of_one |= parameter->integer == 1;
    return parameter->integer == 1 && front->makes_ones_constant ? object_int(front, 1) : tensor;
}

static const Object *import_tuple(Front *front, const tilec_object *object)
{
    const Class *class = object->names != NULL ? class_of_host(front, kept(front, object), true) : NULL;
    return object_compound(front, OBJECT_TUPLE, class, import_items(front, object));
}

static const Object *import_object(Front *front, const tilec_object *object)
{
    switch (object->kind) {
    case TILEC_OBJECT_NONE:
        return &none_object;
    case TILEC_OBJECT_BOOL:
        return object_bool(object->integer != 0);
    case TILEC_OBJECT_INT:
        return object_int(front, object->integer);
    case TILEC_OBJECT_UNSIGNED:
        return object_int(front, (uint64_t)object->integer);
    case TILEC_OBJECT_FLOAT:
        return object_float(front, object->real);
    case TILEC_OBJECT_STRING:
        return object_string(front, string_copy(front->context, object->text, strlen(object->text)));
    case TILEC_OBJECT_TUPLE:
        return import_tuple(front, object);
    case TILEC_OBJECT_DTYPE:
        return object_type(front, known_type(front, object->text));
    case TILEC_OBJECT_NAME:
        return import_name(front, object);
    case TILEC_OBJECT_INSTANCE: {
        const Object *class = library_find(front, object->text);
        return class != NULL ? front_call(front, class, import_items(front, object))
                             : import_foreign(front, object);
    }
    case TILEC_OBJECT_FUNCTION:
    case TILEC_OBJECT_CLASS:
        return import_definition(front, object);
    case TILEC_OBJECT_TOKEN:
        return object->handle;
    case TILEC_OBJECT_PARAMETER:
        return import_parameter(front, object);
    default:
        return import_foreign(front, object);
    }
}

const Object *host_import(Front *front, const tilec_object *object)
{
    Span previous = front_enter(front, NULL);
    const Object *result = import_object(front, object);
    front_leave(front, previous);
    return result;
}

static tilec_object export_items(Front *front, tilec_object_kind kind, const char *text, Items items)
{
    tilec_object *exported = NEW_ARRAY(front->context, tilec_object, items.count);
    for (int i = 0; i < items.count; i++)
        exported[i] = host_export(front, items.at[i]);
    return (tilec_object){kind, .text = text, .items = exported, .names = items.names,
                          .count = (size_t)items.count};
}

static tilec_object export_integer(Front *front, Integer integer)
{
    if (integer < INT64_MIN || integer > (Integer)UINT64_MAX)
        front_refuse(front, "the integer %s is too large to hand to Python", integer_text(front, integer));
    return (tilec_object){integer > INT64_MAX ? TILEC_OBJECT_UNSIGNED : TILEC_OBJECT_INT,
                          .integer = (int64_t)integer};
}

tilec_object host_export(Front *front, const Object *object)
{
    const char *name = NULL;
    switch (object->kind) {
    case OBJECT_NONE:
        return (tilec_object){TILEC_OBJECT_NONE};
    case OBJECT_BOOL:
        return (tilec_object){TILEC_OBJECT_BOOL, .integer = (int64_t)object->integer};
    case OBJECT_INT:
        return export_integer(front, object->integer);
    case OBJECT_FLOAT:
        return (tilec_object){TILEC_OBJECT_FLOAT, .real = object->real};
    case OBJECT_STRING:
        return (tilec_object){TILEC_OBJECT_STRING, .text = object->text};
    case OBJECT_TYPE:
        if (object->type->form == FORM_BLOCK && object->type->ir->scheme != NULL)
            return export_items(
                front, TILEC_OBJECT_INSTANCE, "triton.experimental.gluon.language.distributed_type",
                ITEMS(object_type(front, object->type->element), object_shape(front, object->type->ir),
                      object_of_scheme(front, object->type->ir->scheme)));
        if (object->type->form == FORM_BLOCK)
            return export_items(
                front, TILEC_OBJECT_INSTANCE, "triton.language.block_type",
                ITEMS(object_type(front, object->type->element), object_shape(front, object->type->ir)));
        return (tilec_object){TILEC_OBJECT_DTYPE, .text = object->type->name};
    case OBJECT_TUPLE:
        return export_items(front, TILEC_OBJECT_TUPLE, object->class != NULL ? object->class->name : NULL,
                            object->items);
    case OBJECT_DICTIONARY:
        return host_export(front,
                           host_call_named(front, "builtins.dict",
                                           ITEMS(front_call_method(front, object, "items", (Items){0}))));
    case OBJECT_RECORD:
        name = object_is_constant(object) ? library_dotted_name(front, object->class) : NULL;
        if (name != NULL)
            return export_items(front, TILEC_OBJECT_INSTANCE, name, object->items);
        break;
    case OBJECT_MODULE:
        return (tilec_object){TILEC_OBJECT_NAME, .handle = object->handle, .text = object->module->name};
    case OBJECT_BUILTIN:
        name = library_dotted_name(front, object->builtin);
        break;
    case OBJECT_FUNCTION:
        if (object->function->origin != NULL && object->function->enclosing == NULL)
            return *object->function->origin;
        name = library_dotted_name(front, object->function);
        break;
    case OBJECT_CLASS:
        if (object->class->origin != NULL)
            return *object->class->origin->foreign;
        name = library_dotted_name(front, object->class);
        break;
    case OBJECT_FOREIGN: {
        tilec_object foreign = *object->foreign;
        foreign.is_constexpr = false;
        return foreign;
    }
    default:
        break;
    }
    if (name != NULL)
        return (tilec_object){TILEC_OBJECT_NAME, .text = name};
    return (tilec_object){TILEC_OBJECT_TOKEN, .handle = (void *)object,
                          .text = object_description(front, object)};
}

static const Object *take_answer(Front *front, tilec_host_answer answer, const tilec_object *result)
{
    if (answer == TILEC_HOST_FAILED)
        fail_at(front->context, TILEC_ERROR_HOST, front->builder.span, "%s",
                result->text != NULL ? result->text : "the host failed");
    return answer == TILEC_HOST_FOUND ? host_import(front, result) : NULL;
}

const Object *host_global(Front *front, const tilec_object *function, const char *name)
{
    if (front->host->look_up == NULL)
        return NULL;
    Map *globals = map_get_pointer(&front->globals, function);
    if (globals == NULL) {
        globals = NEW(front->context, Map);
        map_put_pointer(front->context, &front->globals, function, globals);
    }
    const Object *object = map_get_string(globals, name);
    if (object == NULL) {
        tilec_object result = {0};
        object =
            take_answer(front, front->host->look_up(front->host->state, function, name, &result), &result);
        map_put_string(front->context, globals, name, (void *)object);
    }
    return object;
}

const Object *host_attribute(Front *front, const Object *object, const char *name)
{
    if (front->host->get_attribute == NULL)
        return NULL;
    tilec_object exported = host_export(front, object), result = {0};
    return take_answer(front, front->host->get_attribute(front->host->state, &exported, name, &result),
                       &result);
}

const Object *host_call(Front *front, const Object *callee, Items arguments)
{
    const Object *object = NULL;
    if (front->host->call != NULL) {
        tilec_object function = host_export(front, callee), result = {0};
        tilec_object tuple = export_items(front, TILEC_OBJECT_TUPLE, NULL, arguments);
        object =
            take_answer(front, front->host->call(front->host->state, &function, &tuple, &result), &result);
    }
    if (object == NULL)
        front_refuse(front, "only Python can call %s, and this kernel is being compiled without it",
                     object_description(front, callee));
    return object;
}

const Object *host_call_named(Front *front, const char *dotted_name, Items arguments)
{
    return host_call(front, import_foreign(front, &(tilec_object){TILEC_OBJECT_NAME, .text = dotted_name}),
                     arguments);
}
