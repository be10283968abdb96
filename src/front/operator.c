/* Python's operators. Constants follow Python, tensors go to tensor.c, and the rest to the host. */
#include "front/tensor.h"

#include <math.h>

bool front_truth(Front *front, const Object *constant)
{
    switch (constant->kind) {
    case OBJECT_NONE:
        return false;
    case OBJECT_BOOL:
    case OBJECT_INT:
    case OBJECT_FLOAT:
        return object_real(constant) != 0;
    case OBJECT_STRING:
        return constant->text[0] != '\0';
    case OBJECT_TUPLE:
    case OBJECT_DICTIONARY:
    case OBJECT_RANGE:
        return front_items(front, constant).count > 0;
    case OBJECT_TENSOR:
        front_reject(front, "this must be known at compile time, but is %s",
                     object_description(front, constant));
    case OBJECT_FOREIGN:
        return host_call_named(front, "operator.truth", ITEMS(constant))->integer != 0;
    default:
        return true;
    }
}

static noreturn void reject_overflow(Front *front)
{
    front_refuse(front, "a compile-time integer may have at most 128 bits");
}

static Integer multiply(Front *front, Integer a, Integer b)
{
    /* Not __builtin_mul_overflow, for which clang calls a function that gcc's library lacks. */
    if (fabs((double)a * (double)b) >= 0x1p127)
        reject_overflow(front);
    return a * b;
}

static Integer power(Front *front, Integer base, Integer exponent)
{
    Integer result = exponent & 1 ? base : 1;
    while ((exponent >>= 1) > 0) {
        base = multiply(front, base, base);
        result = exponent & 1 ? multiply(front, result, base) : result;
    }
    return result;
}

static Integer integer_arithmetic(Front *front, Operator op, Integer a, Integer b)
{
    Integer result;
    switch (op) {
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT:
        if (op == OPERATOR_ADD ? __builtin_add_overflow(a, b, &result)
                               : __builtin_sub_overflow(a, b, &result))
            reject_overflow(front);
        return result;
    case OPERATOR_MULTIPLY:
        return multiply(front, a, b);
    case OPERATOR_FLOOR_DIVIDE:
        return b == -1 ? multiply(front, a, b) : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case OPERATOR_MODULO:
        return b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case OPERATOR_POWER:
        return power(front, a, b);
    case OPERATOR_SHIFT_LEFT:
        return a == 0 ? 0 : multiply(front, a, power(front, 2, b));
    case OPERATOR_SHIFT_RIGHT:
        return a >> MIN(b, 127);
    case OPERATOR_BIT_AND:
        return a & b;
    case OPERATOR_BIT_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

static double float_arithmetic(Operator op, double a, double b)
{
    switch (op) {
    case OPERATOR_ADD:
        return a + b;
    case OPERATOR_SUBTRACT:
        return a - b;
    case OPERATOR_MULTIPLY:
        return a * b;
    case OPERATOR_DIVIDE:
        return a / b;
    case OPERATOR_POWER:
        return pow(a, b);
    case OPERATOR_MODULO: {
        double rest = fmod(a, b);
        return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    }
    default:
        return round((a - float_arithmetic(OPERATOR_MODULO, a, b)) / b);
    }
}

static const Object *number_arithmetic(Front *front, Operator op, const Object *a, const Object *b)
{
    bool divides = op == OPERATOR_DIVIDE || op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_MODULO;
    bool shifts = op == OPERATOR_SHIFT_LEFT || op == OPERATOR_SHIFT_RIGHT;
    bool is_bitwise = op == OPERATOR_BIT_AND || op == OPERATOR_BIT_OR || op == OPERATOR_BIT_XOR;
    bool is_whole = object_is_integer(a) && object_is_integer(b);
    if (op == OPERATOR_MATRIX_MULTIPLY || (!is_whole && (shifts || is_bitwise)))
        return NULL;
    if (divides && object_real(b) == 0)
        front_reject(front, "division by zero");
    if (shifts && b->integer < 0)
        front_reject(front, "negative shift count");
    if (!is_whole || op == OPERATOR_DIVIDE || (op == OPERATOR_POWER && b->integer < 0))
        return object_float(front, float_arithmetic(op, object_real(a), object_real(b)));
    Integer result = integer_arithmetic(front, op, a->integer, b->integer);
    return is_bitwise && a->kind == OBJECT_BOOL && b->kind == OBJECT_BOOL ? object_bool(result != 0)
                                                                          : object_int(front, result);
}

static const Object *concatenate(Front *front, const Object *a, const Object *b, Integer repeats)
{
    enum { MAX_REPEATED = 1 << 20 };
    size_t length = b->kind == OBJECT_STRING ? strlen(b->text) : (size_t)b->items.count;
    if (length == 0 || repeats < 0)
        repeats = 0;
    if (repeats > MAX_REPEATED || repeats * length > MAX_REPEATED)
        front_reject(front, "the result would have more than %d items", MAX_REPEATED);
    Text text = {.context = front->context};
    ObjectList items = {0};
    for (int piece = a != NULL ? -1 : 0; piece < repeats; piece++) {
        const Object *next = piece < 0 ? a : b;
        if (next->kind == OBJECT_STRING)
            text_append(&text, next->text);
        for (int i = 0; next->kind == OBJECT_TUPLE && i < next->items.count; i++)
            LIST_PUSH(front->context, &items, next->items.at[i]);
    }
    return b->kind == OBJECT_STRING ? object_string(front, text_string(&text))
                                    : object_tuple(front, items_of_list(&items));
}

static bool is_sequence(const Object *object)
{
    return object->kind == OBJECT_TUPLE || object->kind == OBJECT_STRING;
}

static const Object *sequence_arithmetic(Front *front, Operator op, const Object *a, const Object *b)
{
    if (op == OPERATOR_ADD && is_sequence(a) && a->kind == b->kind)
        return concatenate(front, a, b, 1);
    if (op == OPERATOR_MULTIPLY && is_sequence(a) && object_is_integer(b))
        return concatenate(front, NULL, a, b->integer);
    if (op == OPERATOR_MULTIPLY && is_sequence(b) && object_is_integer(a))
        return concatenate(front, NULL, b, a->integer);
    return NULL;
}

static bool are_equal(Front *front, const Object *a, const Object *b)
{
    return object_same(a, b) || front_truth(front, front_operate(front, OPERATOR_EQUAL, a, b));
}

static bool holds(Operator op, bool is_less, bool is_equal, bool is_greater)
{
    switch (op) {
    case OPERATOR_EQUAL:
        return is_equal;
    case OPERATOR_NOT_EQUAL:
        return !is_equal;
    case OPERATOR_LESS:
        return is_less;
    case OPERATOR_LESS_EQUAL:
        return is_less || is_equal;
    case OPERATOR_GREATER:
        return is_greater;
    default:
        return is_greater || is_equal;
    }
}

#define COMPARE(op, a, b) object_bool(holds(op, (a) < (b), (a) == (b), (a) > (b)))

static const Object *compare_constants(Front *front, Operator op, const Object *a, const Object *b)
{
    bool is_equality = op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL;
    if (object_is_integer(a) && object_is_integer(b))
        return COMPARE(op, a->integer, b->integer);
    if (object_is_number(a) && object_is_number(b))
        return COMPARE(op, object_real(a), object_real(b));
    if (a->kind == OBJECT_STRING && b->kind == OBJECT_STRING)
        return COMPARE(op, strcmp(a->text, b->text), 0);
    if (a->kind == b->kind && object_has_items(a) && (a->kind == OBJECT_TUPLE || a->class == b->class)) {
        for (int i = 0; i < a->items.count && i < b->items.count; i++)
            if (!are_equal(front, a->items.at[i], b->items.at[i]))
                return is_equality ? object_bool(op == OPERATOR_NOT_EQUAL)
                                   : front_operate(front, op, a->items.at[i], b->items.at[i]);
        return COMPARE(op, a->items.count, b->items.count);
    }
    if (!is_equality || a->kind == OBJECT_FOREIGN || b->kind == OBJECT_FOREIGN)
        return NULL;
    return object_bool(object_same(a, b) == (op == OPERATOR_EQUAL));
}

int front_index_of(Front *front, Items items, const Object *item)
{
    for (int i = 0; i < items.count; i++)
        if (are_equal(front, item, items.at[i]))
            return i;
    return -1;
}

static bool contains(Front *front, const Object *container, const Object *item)
{
    if (container->kind == OBJECT_FOREIGN)
        return front_truth(front, host_call_named(front, "operator.contains", ITEMS(container, item)));
    if (item->kind == OBJECT_STRING && container->kind == OBJECT_STRING)
        return strstr(container->text, item->text) != NULL;
    return front_index_of(front, front_items(front, container), item) >= 0;
}

static const Object *operate_on_constant(Front *front, Operator op, const Object *operand)
{
    if (op == OPERATOR_NOT)
        return object_bool(!front_truth(front, operand));
    if (operand->kind == OBJECT_FLOAT && op != OPERATOR_INVERT)
        return object_float(front, op == OPERATOR_NEGATE ? -operand->real : operand->real);
    if (!object_is_integer(operand))
        return NULL;
    Integer integer = operand->integer;
    return object_int(
        front, op == OPERATOR_INVERT ? ~integer : multiply(front, integer, op == OPERATOR_NEGATE ? -1 : 1));
}

/* `object.__add__(other)` and the like, if its class has that. `prefix` is "r" for the reflected method. */
static const Object *special_method(Front *front, Operator op, const char *prefix, const Object *object,
                                    const Object *other)
{
    if (object == NULL || object->kind != OBJECT_RECORD || operator_method_stem(op) == NULL)
        return NULL;
    const char *name = string_printf(front->context, "__%s%s__", prefix, operator_method_stem(op));
    const Object *method = class_member(front, object->class, name);
    if (method == NULL || method->kind != OBJECT_FUNCTION)
        return NULL;
    return front_call(front, method, other != NULL ? ITEMS(object, other) : ITEMS(object));
}

static const Object *ask_host(Front *front, Operator op, const Object *left, const Object *right)
{
    bool is_keyword = op == OPERATOR_BIT_AND || op == OPERATOR_BIT_OR;
    const char *name =
        string_printf(front->context, "operator.%s%s", operator_method_stem(op), is_keyword ? "_" : "");
    return host_call_named(front, name, right != NULL ? ITEMS(left, right) : ITEMS(left));
}

static const Object *operate_on_constants(Front *front, Operator op, const Object *left, const Object *right)
{
    if (right == NULL)
        return operate_on_constant(front, op, left);
    if (op >= OPERATOR_EQUAL && op <= OPERATOR_GREATER_EQUAL)
        return compare_constants(front, op, left, right);
    if (object_is_number(left) && object_is_number(right))
        return number_arithmetic(front, op, left, right);
    return sequence_arithmetic(front, op, left, right);
}

static bool is_operand(const Object *object)
{
    return object == NULL || object->kind == OBJECT_TENSOR || object_is_number(object);
}

const Object *plain_number(Front *front, const Object *object)
{
    if (object->kind == OBJECT_FOREIGN && host_attribute(front, object, "__index__") != NULL)
        return host_call_named(front, "builtins.int", ITEMS(object));
    if (object->kind == OBJECT_FOREIGN && host_attribute(front, object, "__float__") != NULL)
        return host_call_named(front, "builtins.float", ITEMS(object));
    return object;
}

const Object *front_operate(Front *front, Operator op, const Object *left, const Object *right)
{
    if (op == OPERATOR_IS || op == OPERATOR_IS_NOT)
        return object_bool(object_same(left, right) == (op == OPERATOR_IS));
    if (op == OPERATOR_IN || op == OPERATOR_NOT_IN)
        return object_bool(contains(front, right, left) == (op == OPERATOR_IN));
    if (left->kind == OBJECT_TENSOR || (right != NULL && right->kind == OBJECT_TENSOR)) {
        left = plain_number(front, left);
        right = right != NULL ? plain_number(front, right) : NULL;
        if (is_operand(left) && is_operand(right))
            return tensor_operate(front, op, left, right);
    }
    const Object *result = special_method(front, op, "", left, right);
    if (result == NULL)
        result = special_method(front, op, "r", right, left);
    if (result == NULL)
        result = operate_on_constants(front, op, left, right);
    if (result != NULL)
        return result;
    if (left->kind == OBJECT_FOREIGN || (right != NULL && right->kind == OBJECT_FOREIGN) ||
        (left->kind == OBJECT_STRING && op == OPERATOR_MODULO))
        return ask_host(front, op, left, right);
    if (right == NULL)
        front_reject(front, "'%s' does not apply to %s", operator_text(op), object_description(front, left));
    front_reject(front, "'%s' does not apply to %s and %s", operator_text(op),
                 object_description(front, left), object_description(front, right));
}
