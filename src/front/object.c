/* Making, comparing and printing objects. */
#include "front/builtin.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const Object none_object = {.kind = OBJECT_NONE};
const Object true_object = {.kind = OBJECT_BOOL, .integer = 1};
const Object false_object = {.kind = OBJECT_BOOL, .integer = 0};

Object *object_new(Front *front, Object object)
{
    return COPY_ARRAY(front->context, Object, &object, 1);
}

const Object *object_bool(bool truth)
{
    return truth ? &true_object : &false_object;
}

const Object *object_int(Front *front, Integer integer)
{
    return object_new(front, (Object){OBJECT_INT, .integer = integer});
}

const Object *object_float(Front *front, double real)
{
    return object_new(front, (Object){OBJECT_FLOAT, .real = real});
}

const Object *object_string(Front *front, const char *text)
{
    return object_new(front, (Object){OBJECT_STRING, .text = text});
}

const Object *object_type(Front *front, const LanguageType *type)
{
    return object_new(front, (Object){OBJECT_TYPE, .type = type});
}

const Object *object_undefined(Front *front, Span span, const char *cause)
{
    Failure failure = {span, cause};
    return object_new(
        front, (Object){OBJECT_UNDEFINED, .failure = COPY_ARRAY(front->context, Failure, &failure, 1)});
}

const Object *object_compound(Front *front, ObjectKind kind, const Class *class, Items items)
{
    /* `t = (t, t)` in a loop would otherwise outgrow the stack, and the time, of every walk over it. */
    enum { MAX_NESTED_ITEMS = 1 << 16, MAX_NESTING = 100 };
    Object compound = {kind, .items = items, .class = class, .nested_count = items.count};
    for (int i = 0; i < items.count && compound.nested_count <= MAX_NESTED_ITEMS; i++) {
        if (!object_has_items(items.at[i]))
            continue;
        compound.nested_count += items.at[i]->nested_count;
        compound.nesting = MAX(compound.nesting, items.at[i]->nesting + 1);
    }
    if (compound.nested_count > MAX_NESTED_ITEMS || compound.nesting > MAX_NESTING)
        front_reject(front, "a tuple may hold %d items in all, and nest %d deep", MAX_NESTED_ITEMS,
                     MAX_NESTING);
    compound.items.at = COPY_ARRAY(front->context, const Object *, items.at, items.count);
    return object_new(front, compound);
}

const Object *object_tuple(Front *front, Items items)
{
    return object_compound(front, OBJECT_TUPLE, NULL, (Items){.at = items.at, .count = items.count});
}

const Object *object_with_items(Front *front, const Object *compound, const Object *const *items)
{
    Items old = compound->items;
    for (int i = 0; i < old.count; i++)
        if (items[i] != old.at[i])
            return object_compound(front, compound->kind, compound->class,
                                   (Items){items, old.names, old.count});
    return compound;
}

const Object *object_dictionary(Front *front, Items keys, Items values)
{
    return object_compound(front, OBJECT_DICTIONARY, NULL,
                           ITEMS(object_tuple(front, keys), object_tuple(front, values)));
}

const Object *object_shape(Front *front, const Type *type)
{
    const Object *extents[MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        extents[axis] = object_int(front, type->shape[axis]);
    return object_tuple(front, (Items){.at = extents, .count = type->rank});
}

int items_find(Items items, const char *name)
{
    for (int i = 0; items.names != NULL && i < items.count; i++)
        if (items.names[i] != NULL && same_text(items.names[i], name))
            return i;
    return -1;
}

bool object_is_constant(const Object *object)
{
    for (int i = 0; object_has_items(object) && i < object->items.count; i++)
        if (!object_is_constant(object->items.at[i]))
            return false;
    return object->kind != OBJECT_TENSOR;
}

static bool same_items(Items a, Items b)
{
    for (int i = 0; a.count == b.count && i < a.count; i++)
        if (!object_same(a.at[i], b.at[i]))
            return false;
    return a.count == b.count;
}

bool object_same(const Object *a, const Object *b)
{
    if (a == b || a->kind != b->kind)
        return a == b;
    switch (a->kind) {
    case OBJECT_NONE:
        return true;
    case OBJECT_BOOL:
    case OBJECT_INT:
        return a->integer == b->integer;
    case OBJECT_FLOAT:
        return isnan(a->real) ? isnan(b->real) : a->real == b->real && signbit(a->real) == signbit(b->real);
    case OBJECT_STRING:
        return same_text(a->text, b->text);
    case OBJECT_TYPE:
        return a->type == b->type;
    case OBJECT_TENSOR:
        return a->value == b->value && a->element == b->element;
    case OBJECT_MODULE:
        return a->module == b->module;
    case OBJECT_BUILTIN:
        return a->builtin == b->builtin;
    case OBJECT_FUNCTION:
        return a->function == b->function;
    case OBJECT_CLASS:
        return a->class == b->class;
    case OBJECT_FOREIGN:
        return a->handle == b->handle && (a->handle != NULL || same_text(a->foreign->text, b->foreign->text));
    case OBJECT_UNDEFINED:
        return false;
    default:
        return (a->kind == OBJECT_TUPLE || a->class == b->class) && same_items(a->items, b->items);
    }
}

void object_flatten(Front *front, const Object *object, ValueList *values)
{
    if (object->kind == OBJECT_TENSOR)
        LIST_PUSH(front->context, values, object->value);
    for (int i = 0; object_has_items(object) && i < object->items.count; i++)
        object_flatten(front, object->items.at[i], values);
}

const Object *object_rebuild(Front *front, const Object *pattern, Value *const **values)
{
    if (pattern->kind == OBJECT_TENSOR)
        return tensor_typed(front, *(*values)++, pattern->element);
    if (!object_has_items(pattern))
        return pattern;
    const Object **items = NEW_ARRAY(front->context, const Object *, pattern->items.count);
    for (int i = 0; i < pattern->items.count; i++)
        items[i] = object_rebuild(front, pattern->items.at[i], values);
    return object_with_items(front, pattern, items);
}

const char *integer_text(Front *front, Integer integer)
{
    char digits[48];
    char *first = digits + sizeof digits;
    unsigned __int128 rest = integer < 0 ? -(unsigned __int128)integer : (unsigned __int128)integer;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest != 0);
    if (integer < 0)
        *--first = '-';
    return string_copy(front->context, first, (size_t)(digits + sizeof digits - first));
}

/* The fewest digits that read back as the same number, in the notation that Python picks. */
static const char *float_text(Front *front, double real)
{
    if (!isfinite(real))
        return isnan(real) ? "nan" : real < 0 ? "-inf" : "inf";
    const char *text;
    int decimals = -1;
    do
        text = string_printf(front->context, "%.*e", ++decimals, real);
    while (decimals < 16 && string_to_real(text, NULL) != real);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        return text;
    return string_printf(front->context, "%.*f", MAX(decimals - exponent, 1), real);
}

static const char *items_text(Front *front, const Object *object)
{
    Text text = {.context = front->context};
    Items items = object->items;
    const char *name = object->kind == OBJECT_SLICE ? "slice" : object->kind == OBJECT_RANGE ? "range" : "";
    int count = object->kind == OBJECT_RANGE ? RANGE_STEP + 1 : items.count;
    text_printf(&text, "%s(", object->class != NULL ? object->class->name : name);
    for (int i = 0; i < count; i++) {
        text_append(&text, i > 0 ? ", " : "");
        if (items.names != NULL)
            text_printf(&text, "%s=", items.names[i]);
        text_append(&text, object_repr(front, items.at[i]));
    }
    text_append(&text, count == 1 && items.names == NULL ? ",)" : ")");
    return text_string(&text);
}

static const char *dictionary_text(Front *front, Items keys, Items values)
{
    Text text = {.context = front->context};
    text_append(&text, "{");
    for (int i = 0; i < keys.count; i++)
        text_printf(&text, "%s%s: %s", i > 0 ? ", " : "", object_repr(front, keys.at[i]),
                    object_repr(front, values.at[i]));
    text_append(&text, "}");
    return text_string(&text);
}

static const char *foreign_text(Front *front, const char *function, const Object *object)
{
    if (object->foreign->kind == TILEC_OBJECT_NAME || front->host->call == NULL)
        return object->foreign->text;
    return object_str(front, host_call_named(front, function, ITEMS(object)));
}

const char *object_str(Front *front, const Object *object)
{
    switch (object->kind) {
    case OBJECT_NONE:
        return "None";
    case OBJECT_BOOL:
        return object->integer ? "True" : "False";
    case OBJECT_INT:
        return integer_text(front, object->integer);
    case OBJECT_FLOAT:
        return float_text(front, object->real);
    case OBJECT_STRING:
        return object->text;
    case OBJECT_TYPE:
        return object->type->name;
    case OBJECT_TENSOR:
        return string_printf(front->context, "%s%s", object->element->name,
                             shape_text(front, object->value->type));
    case OBJECT_DICTIONARY:
        return dictionary_text(front, object->items.at[0]->items, object->items.at[1]->items);
    case OBJECT_METHOD:
        return object_str(front, object->items.at[0]);
    case OBJECT_MODULE:
        return object->module->name;
    case OBJECT_BUILTIN:
        return object->builtin->name;
    case OBJECT_FUNCTION: {
        const Node *node = definition_node(front, object->function);
        return node->kind == NODE_LAMBDA ? "<lambda>" : node->function.name;
    }
    case OBJECT_CLASS:
        return object->class->name;
    case OBJECT_FOREIGN:
        return foreign_text(front, "builtins.str", object);
    case OBJECT_UNDEFINED:
        return "<not set>";
    default:
        return items_text(front, object);
    }
}

const char *object_repr(Front *front, const Object *object)
{
    if (object->kind == OBJECT_STRING)
        return string_printf(front->context, "'%s'", object->text);
    if (object->kind == OBJECT_FOREIGN)
        return foreign_text(front, "builtins.repr", object);
    return object_str(front, object);
}

const char *object_description(Front *front, const Object *object)
{
    static const char *const nouns[OBJECT_UNDEFINED + 1] = {
        [OBJECT_INT] = "the integer",       [OBJECT_FLOAT] = "the float",
        [OBJECT_STRING] = "the string",     [OBJECT_TYPE] = "the type",
        [OBJECT_TENSOR] = "a tensor",       [OBJECT_TUPLE] = "the tuple",
        [OBJECT_METHOD] = "the method",     [OBJECT_MODULE] = "the module",
        [OBJECT_CLASS] = "the class",       [OBJECT_BUILTIN] = "the function",
        [OBJECT_FUNCTION] = "the function", [OBJECT_DICTIONARY] = "the dictionary",
    };
    Context *context = front->context;
    if (object->kind == OBJECT_TENSOR && object->value->type->rank == 0)
        return string_printf(context, "a run-time %s", object->element->name);
    if (object->kind == OBJECT_FOREIGN)
        return string_printf(context, object->foreign->kind == TILEC_OBJECT_NAME ? "'%s'" : "a Python '%s'",
                             object->foreign->text);
    if (object->kind == OBJECT_RECORD && !object_is_constant(object))
        return string_printf(context, "a %s", object->class->name + (object->class->name[0] == '_'));
    if (nouns[object->kind] == NULL)
        return object_repr(front, object);
    return string_printf(context, "%s %s", nouns[object->kind], object_repr(front, object));
}

int word_index(const char *words, const char *word)
{
    for (int index = 0; *words != '\0'; index++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && word[length] == '\0')
            return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}
