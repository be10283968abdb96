/* Reads the arguments of a built-in's call, and says in the user's terms what is wrong with one. */
#include "front/builtin.h"

static noreturn void reject_object(Front *front, const Call *call, int index, const char *expected,
                                   const Object *got)
{
    bool wants_constant =
        got->kind == OBJECT_TENSOR && got->value->type->rank == 0 && strstr(expected, "compile time");
    front_reject(front, "'%s' must be %s, but is %s%s", call->parameters.items[index]->parameter.name,
                 expected, object_description(front, got),
                 wants_constant
                     ? "; declare a parameter or a variable as `name: tl.constexpr` to keep it constant"
                     : "");
}

void reject_argument(Front *front, const Call *call, int index, const char *expected)
{
    reject_object(front, call, index, expected, call->arguments[index]);
}

static int64_t checked_integer(Front *front, const Call *call, int index, const char *expected,
                               const Object *object)
{
    object = plain_number(front, object);
    if (!object_is_integer(object) || object->integer < INT64_MIN || object->integer > INT64_MAX)
        reject_object(front, call, index, expected, object);
    return (int64_t)object->integer;
}

int64_t integer_argument(Front *front, const Call *call, int index)
{
    return checked_integer(front, call, index, "an integer known at compile time", call->arguments[index]);
}

bool flag_argument(Front *front, const Call *call, int index)
{
    const Object *argument = call->arguments[index];
    if (argument->kind != OBJECT_TENSOR)
        return front_truth(front, argument);
    /* As after `keep = True`, which makes a tensor. */
    int64_t known;
    if (!constant_integer(argument->value, &known))
        reject_argument(front, call, index, "known at compile time");
    return known != 0;
}

const char *string_argument(Front *front, const Call *call, int index)
{
    if (call->arguments[index]->kind != OBJECT_STRING)
        reject_argument(front, call, index, "a string");
    return call->arguments[index]->text;
}

const Object *operand_argument(Front *front, const Call *call, int index)
{
    const Object *argument = plain_number(front, call->arguments[index]);
    if (argument->kind != OBJECT_TENSOR && !object_is_number(argument))
        reject_argument(front, call, index, "a tensor or a number");
    return argument;
}

const Object *tensor_argument(Front *front, const Call *call, int index)
{
    return tensor_from(front, operand_argument(front, call, index));
}

const LanguageType *dtype_argument(Front *front, const Call *call, int index)
{
    if (call->arguments[index]->kind != OBJECT_TYPE)
        reject_argument(front, call, index, "a type, such as tl.float32");
    return language_scalar_of(call->arguments[index]->type);
}

Value *mask_argument(Front *front, const Call *call, int index)
{
    if (!is_given(call, index))
        return NULL;
    const Object *mask = tensor_argument(front, call, index);
    if (mask->element->category != CATEGORY_BOOL)
        reject_argument(front, call, index, "of type int1, as a comparison gives");
    return mask->value;
}

int wrap_axis(Front *front, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        front_reject(front, "invalid axis %lld for %d dimensions", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int axis_argument(Front *front, const Call *call, int index, int rank)
{
    return wrap_axis(front, integer_argument(front, call, index), rank);
}

int choice_argument(Front *front, const Call *call, int index, const char *words)
{
    if (!is_given(call, index) || string_argument(front, call, index)[0] == '\0')
        return -1;
    int choice = word_index(words, call->arguments[index]->text);
    if (choice < 0)
        reject_argument(front, call, index, string_printf(front->context, "one of (%s)", words));
    return choice;
}

Items sequence_argument(const Call *call, int index)
{
    if (call->arguments[index]->kind != OBJECT_TUPLE)
        return (Items){.at = &call->arguments[index], .count = 1};
    Items items = call->arguments[index]->items;
    bool is_star = call->parameters.items[index]->parameter.kind == PARAMETER_STAR;
    return is_star && items.count == 1 && items.at[0]->kind == OBJECT_TUPLE ? items.at[0]->items : items;
}

int integers_argument(Front *front, const Call *call, int index, int64_t integers[MAX_RANK])
{
    Items items = sequence_argument(call, index);
    if (items.count > MAX_RANK)
        front_refuse(front, "a tensor may have at most %d axes", MAX_RANK);
    for (int i = 0; i < items.count; i++)
        integers[i] = checked_integer(front, call, index, "integers known at compile time", items.at[i]);
    return items.count;
}

const Type *shape_argument(Front *front, const Call *call, int index, const Type *like)
{
    int64_t extents[MAX_RANK];
    int rank = integers_argument(front, call, index, extents);
    return checked_tile(front, like, rank, extents);
}
