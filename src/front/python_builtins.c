/* Python's own built-ins, its `math` module, and ranges. More are in prelude/python.py and methods.py. */
#include "front/builtin.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static const Object *python_len(Front *front, const Call *call)
{
    const Object *object = call->arguments[0];
    if (object->kind == OBJECT_RECORD)
        return front_call_method(front, object, "__len__", (Items){0});
    return object_int(front, front_items(front, object).count);
}

static const Object *converted_by_host(Front *front, const Call *call)
{
    const Object *object = call->arguments[0];
    if (object->kind == OBJECT_TENSOR)
        reject_argument(front, call, 0, "a constant (a tensor converts with `.to`)");
    return host_call_named(front, string_printf(front->context, "builtins.%s", call->builtin->name),
                           ITEMS(object));
}

static const Object *parse_integer(Front *front, const Call *call)
{
    const char *text = string_argument(front, call, 0), *digits = text + (*text == '-');
    int64_t base = is_given(call, 1) ? integer_argument(front, call, 1) : 10;
    if (base == 0 && (strncmp(digits, "0b", 2) == 0 || strncmp(digits, "0o", 2) == 0)) {
        base = digits[1] == 'b' ? 2 : 8;
        digits += 2;
    }
    if (base < 0 || base == 1 || base > 36)
        reject_argument(front, call, 1, "0, or from 2 to 36");
    char *end;
    errno = 0;
    Integer size = strtoull(digits, &end, (int)base);
    if (errno != 0 || end == digits || *end != '\0' || strchr(digits, '-') != NULL)
        reject_argument(front, call, 0, "the digits of an integer of at most 64 bits");
    return object_int(front, *text == '-' ? -size : size);
}

static const Object *python_int(Front *front, const Call *call)
{
    const Object *object = call->arguments[0];
    if (object->kind == OBJECT_STRING || is_given(call, 1))
        return parse_integer(front, call);
    if (object_is_integer(object))
        return object_int(front, object->integer);
    if (object->kind == OBJECT_FLOAT && !(fabs(object->real) < 0x1p127))
        reject_argument(front, call, 0, "within the range of 128 bits");
    return object->kind == OBJECT_FLOAT ? object_int(front, (Integer)object->real)
                                        : converted_by_host(front, call);
}

static const Object *python_float(Front *front, const Call *call)
{
    const Object *object = call->arguments[0];
    if (object_is_number(object))
        return object_float(front, object_real(object));
    if (object->kind != OBJECT_STRING)
        return converted_by_host(front, call);
    char *end;
    double real = string_to_real(object->text, &end);
    return end != object->text && *end == '\0' ? object_float(front, real) : converted_by_host(front, call);
}

static const Object *python_bool(Front *front, const Call *call)
{
    return object_bool(front_truth(front, call->arguments[0]));
}

static const Object *python_str(Front *front, const Call *call)
{
    return object_string(front,
                         (call->builtin->variant ? object_repr : object_str)(front, call->arguments[0]));
}

static const Object *python_tuple(Front *front, const Call *call)
{
    return object_tuple(front, front_items(front, call->arguments[0]));
}

static const Object *python_slice(Front *front, const Call *call)
{
    Items bounds = call->arguments[0]->items;
    if (bounds.count < 1 || bounds.count > 3)
        reject_argument(front, call, 0, "one to three bounds");
    const Object *items[] = {&none_object, &none_object, &none_object};
    for (int i = 0; i < bounds.count; i++)
        items[bounds.count == 1 ? 1 : i] = bounds.at[i];
    return object_compound(front, OBJECT_SLICE, NULL, (Items){.at = items, .count = 3});
}

static bool is_instance_of_builtin(const Object *object, const char *class)
{
    static const struct {
        const char *names;
        ObjectKind kind;
    } kinds[] = {
        {"bool int", OBJECT_BOOL}, {"int", OBJECT_INT},          {"float", OBJECT_FLOAT},
        {"str", OBJECT_STRING},    {"tuple list", OBJECT_TUPLE}, {"slice", OBJECT_SLICE},
        {"dtype", OBJECT_TYPE},    {"tensor", OBJECT_TENSOR},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (object->kind == kinds[i].kind && word_index(kinds[i].names, class) >= 0)
            return true;
    if (object->kind == OBJECT_TYPE && word_index("pointer_type block_type", class) >= 0)
        return object->type->form == (same_text(class, "pointer_type") ? FORM_POINTER : FORM_BLOCK);
    return same_text(class, "constexpr") && object_is_constant(object);
}

static bool is_instance(Front *front, const Object *object, const Object *class)
{
    switch (class->kind) {
    case OBJECT_TUPLE:
        for (int i = 0; i < class->items.count; i++)
            if (is_instance(front, object, class->items.at[i]))
                return true;
        return false;
    case OBJECT_BUILTIN:
        return is_instance_of_builtin(object, class->builtin->name);
    case OBJECT_CLASS:
        /* A named tuple from the host brings only the name of its class. */
        if (object->kind == OBJECT_TUPLE)
            return object->class != NULL && same_text(object->class->name, class->class->name);
        return object->kind == OBJECT_RECORD && class_extends(object->class, class->class);
    case OBJECT_FOREIGN:
        return front_truth(front, host_call_named(front, "builtins.isinstance", ITEMS(object, class)));
    default:
        front_reject(front, "%s is not a class", object_description(front, class));
    }
}

static const Object *python_isinstance(Front *front, const Call *call)
{
    return object_bool(is_instance(front, call->arguments[0], call->arguments[1]));
}

static const Object *python_hasattr(Front *front, const Call *call)
{
    return object_bool(front_find_attribute(front, call->arguments[0], string_argument(front, call, 1)) !=
                       NULL);
}

static const Object *python_getattr(Front *front, const Call *call)
{
    const char *name = string_argument(front, call, 1);
    Items defaults = call->arguments[2]->items;
    if (defaults.count == 0)
        return front_attribute(front, call->arguments[0], name);
    const Object *found = front_find_attribute(front, call->arguments[0], name);
    return found != NULL ? found : defaults.at[0];
}

/* The variant is the comparison by which a later constant takes the lead. */
static const Object *python_extreme(Front *front, const Call *call)
{
    Items items = sequence_argument(call, 0);
    if (items.count == 0)
        reject_argument(front, call, 0, "at least one value");
    const Object *best = items.at[0];
    for (int i = 1; i < items.count; i++) {
        if (best->kind == OBJECT_TENSOR || items.at[i]->kind == OBJECT_TENSOR)
            best = front_call(
                front,
                library_get(front, "core", call->builtin->variant == OPERATOR_LESS ? "minimum" : "maximum"),
                ITEMS(best, items.at[i], call->arguments[1]));
        else if (front_truth(front,
                             front_operate(front, (Operator)call->builtin->variant, items.at[i], best)))
            best = items.at[i];
    }
    return best;
}

typedef enum RangeKind { PYTHON_RANGE, RUN_TIME_RANGE, STATIC_RANGE } RangeKind;

static const Object *make_range(Front *front, const Call *call)
{
    const Object *fields[RANGE_FIELD_COUNT];
    bool has_start = is_given(call, 1);
    fields[RANGE_START] = has_start ? operand_argument(front, call, 0) : object_int(front, 0);
    fields[RANGE_STOP] = operand_argument(front, call, has_start);
    fields[RANGE_STEP] = is_given(call, 2) ? operand_argument(front, call, 2) : object_int(front, 1);
    if (object_is_number(fields[RANGE_STEP]) && object_real(fields[RANGE_STEP]) == 0)
        reject_argument(front, call, 2, "other than zero");
    bool is_static = call->builtin->variant == STATIC_RANGE ||
                     (call->builtin->variant == PYTHON_RANGE && front->frame->keeps_constants);
    for (int i = 0; i <= RANGE_STEP; i++) {
        if (call->builtin->variant == STATIC_RANGE && is_given(call, i))
            integer_argument(front, call, i);
        is_static &= object_is_integer(fields[i]);
    }
    fields[RANGE_IS_STATIC] = object_bool(is_static);
    for (int i = RANGE_STAGE_COUNT; i < RANGE_FIELD_COUNT; i++)
        fields[i] = &none_object;
    if (call->builtin->variant == RUN_TIME_RANGE) {
        fields[RANGE_STAGE_COUNT] = call->arguments[3];
        fields[RANGE_UNROLL_FACTOR] = call->arguments[4];
        fields[RANGE_FLATTEN] = object_bool(flag_argument(front, call, 6));
        fields[RANGE_WARP_SPECIALIZE] = object_bool(flag_argument(front, call, 7));
    }
    return object_compound(front, OBJECT_RANGE, NULL, (Items){.at = fields, .count = RANGE_FIELD_COUNT});
}

const Builtin python_builtins[] = {
    {"len", "obj", python_len},
    {"int", "x=0, base=None", python_int},
    {"float", "x=0.0", python_float},
    {"bool", "x=False", python_bool},
    {"str", "object=''", python_str},
    {"repr", "obj", python_str, true},
    {"tuple", "iterable=()", python_tuple},
    {"list", "iterable=()", python_tuple},
    {"slice", "*bounds", python_slice},
    {"isinstance", "obj, class_or_tuple", python_isinstance},
    {"hasattr", "obj, name", python_hasattr},
    {"getattr", "obj, name, *default", python_getattr},
    {"min", "*args, propagate_nan=0", python_extreme, OPERATOR_LESS},
    {"max", "*args, propagate_nan=0", python_extreme, OPERATOR_GREATER},
    {"range", "arg1, arg2=None, step=None, **ignored", make_range, PYTHON_RANGE},
    {0},
};

const Builtin control_builtins[] = {
    {"range",
     "arg1, arg2=None, step=None, num_stages=None, loop_unroll_factor=None, disallow_acc_multi_buffer=False, "
     "flatten=False, warp_specialize=False, disable_licm=False",
     make_range, RUN_TIME_RANGE},
    {"static_range", "arg1, arg2=None, step=None", make_range, STATIC_RANGE},
    {"slice", "*bounds", python_slice},
    {0},
};

/* A host with Python in it brings its own `math`; this one serves the others. */
/* clang-format off */
#define MATH_FUNCTIONS(X) \
    X(sqrt) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(sin) X(cos) X(tan) X(asin) X(acos) \
    X(atan) X(sinh) X(cosh) X(tanh) X(erf) X(erfc) X(fabs)
/* clang-format on */
#define AS_MATH_INDEX(name) MATH_##name,
#define AS_MATH_POINTER(name) name,
#define AS_MATH_ROW(name) {#name, "x", math_function, MATH_##name},

enum { MATH_FUNCTIONS(AS_MATH_INDEX) };

static const Object *math_function(Front *front, const Call *call)
{
    static double (*const functions[])(double) = {MATH_FUNCTIONS(AS_MATH_POINTER)};
    if (!object_is_number(call->arguments[0]))
        reject_argument(front, call, 0, "a number known at compile time");
    double x = object_real(call->arguments[0]), result = functions[call->builtin->variant](x);
    if (isfinite(x) && !isfinite(result))
        reject_argument(front, call, 0, "within the function's domain and range");
    return object_float(front, result);
}

const Builtin python_math_builtins[] = {MATH_FUNCTIONS(AS_MATH_ROW){0}};
