/* `object.name`, for every kind of object. */
#include "front/builtin.h"

static const Object *bound(Front *front, const Object *callable, const Object *self)
{
    return object_compound(front, OBJECT_METHOD, NULL, ITEMS(callable, self));
}

static const Object *give_answer(Front *front, const Call *call)
{
    (void)front;
    return call->arguments[0];
}

const Object *builtin_answering(Front *front, const Object *answer)
{
    static const Builtin row = {"method", "self", give_answer};
    static const Object callable = {OBJECT_BUILTIN, .builtin = &row};
    return bound(front, &callable, answer);
}

/* The function of the language that `tensor.name(...)` calls with the tensor first, or NULL. */
static const Object *tensor_method(Front *front, const char *name)
{
    static const char methods[] =
        "cast item store logical_and logical_or broadcast_to trans permute split view reshape expand_dims "
        "ravel flip "
        "atomic_cas atomic_xchg atomic_add atomic_max atomic_min atomic_and atomic_or atomic_xor reduce "
        "associative_scan gather histogram cdiv sigmoid softmax max argmax min argmin sum xor_sum reduce_or "
        "cumsum "
        "cumprod sort topk abs exp exp2 log log2 cos sin sqrt sqrt_rn rsqrt erf floor ceil";
    if (same_text(name, "to"))
        name = "cast";
    if (word_index(methods, name) < 0)
        return NULL;
    return library_member(front, library_find(front, "triton.language")->module, name);
}

static const Object *tensor_attribute(Front *front, const Object *tensor, const char *name)
{
    const Type *type = tensor->value->type;
    if (same_text(name, "dtype") || (same_text(name, "type") && type->rank == 0))
        return object_type(front, tensor->element);
    if (same_text(name, "type"))
        return object_type(front, language_block(front, tensor->element, type));
    if (same_text(name, "shape"))
        return object_shape(front, type);
    if (same_text(name, "numel"))
        return object_int(front, element_count(type));
    if (same_text(name, "T"))
        return front_call_method(front, tensor, "trans", (Items){0});
    const Object *method = tensor_method(front, name);
    return method != NULL ? bound(front, method, tensor) : NULL;
}

static const Object *instance_attribute(Front *front, const Object *instance, const char *name)
{
    int field = items_find(instance->items, name);
    if (field >= 0)
        return front_defined(front, instance->items.at[field]);
    const Object *member = class_member(front, instance->class, name);
    if (member == NULL || member->kind != OBJECT_FUNCTION)
        return member;
    const Node *function = definition_node(front, member->function);
    if (has_decorator(function, "property"))
        return front_call(front, member, ITEMS(instance));
    return has_decorator(function, "staticmethod") ? member : bound(front, member, instance);
}

static const Object *own_attribute(Front *front, const Object *object, const char *name)
{
    const Object *found;
    switch (object->kind) {
    case OBJECT_TENSOR:
        return tensor_attribute(front, object, name);
    case OBJECT_TYPE:
        found = language_type_attribute(front, object->type, name);
        return found != NULL ? found : host_attribute(front, object, name);
    case OBJECT_TUPLE:
    case OBJECT_RECORD:
        found = object->class != NULL ? instance_attribute(front, object, name) : NULL;
        return found == NULL && object->kind == OBJECT_TUPLE && same_text(name, "values") ? object : found;
    case OBJECT_SLICE: {
        int place = word_index("start stop step", name);
        return place >= 0 ? object->items.at[place] : NULL;
    }
    case OBJECT_CLASS:
        return class_member(front, object->class, name);
    case OBJECT_BUILTIN:
    case OBJECT_FUNCTION:
    case OBJECT_MODULE:
        found = object->kind == OBJECT_MODULE ? library_member(front, object->module, name) : NULL;
        if (found == NULL)
            found = host_attribute(front, object, name);
        /* A host that merely spells out the dotted name has not found anything. */
        return found != NULL && found->kind == OBJECT_FOREIGN && found->handle == NULL ? NULL : found;
    case OBJECT_FOREIGN:
        return object->is_wrapped && same_text(name, "value") ? NULL : host_attribute(front, object, name);
    default:
        return NULL;
    }
}

/* Methods of Python's own types, which the part "methods" has under names such as `string_lower`. */
static const Object *python_method(Front *front, const Object *object, const char *name)
{
    static const Module methods = {"", "methods"};
    const char *type = object->kind == OBJECT_STRING       ? "string"
                       : object->kind == OBJECT_TUPLE      ? "tuple"
                       : object->kind == OBJECT_DICTIONARY ? "dictionary"
                       : object_is_integer(object)         ? "integer"
                                                           : NULL;
    if (type == NULL)
        return NULL;
    const Object *method =
        library_member(front, &methods, string_printf(front->context, "%s_%s", type, name));
    if (method != NULL)
        return bound(front, method, object);
    return object->kind == OBJECT_STRING ? host_attribute(front, object, name) : NULL;
}

const Object *front_find_attribute(Front *front, const Object *object, const char *name)
{
    const Object *found = own_attribute(front, object, name);
    if (found != NULL || object->kind == OBJECT_TENSOR || object->kind == OBJECT_MODULE)
        return found;
    /* Any constant may have come wrapped in tl.constexpr, whose attributes these are. */
    if (same_text(name, "value") && (object->kind != OBJECT_RECORD || object_is_constant(object))) {
        Object *unwrapped = object_new(front, *object);
        unwrapped->is_wrapped = false;
        return unwrapped;
    }
    if (same_text(name, "type") && object_is_constant(object))
        return front_call(front, library_get(front, "elementwise", "constexpr_type"), ITEMS(object));
    return python_method(front, object, name);
}

const Object *front_attribute(Front *front, const Object *object, const char *name)
{
    const Object *found = front_find_attribute(front, object, name);
    /* A number serves wherever a scalar does, so that making an argument constexpr breaks nothing. */
    if (found == NULL && object_is_number(object))
        found = tensor_attribute(front, tensor_from(front, object), name);
    if (found == NULL)
        front_reject(front, "%s has no attribute '%s'", object_description(front, object), name);
    return found;
}
