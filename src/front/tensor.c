/* Conversion, promotion and broadcasting, and Python's operators on tensors. */
#include "front/tensor.h"

#include "front/gluon/gluon.h"

#include <float.h>
#include <math.h>

const Object *tensor_typed(Front *front, Value *value, const LanguageType *element)
{
    return object_new(front, (Object){OBJECT_TENSOR, .value = value, .element = element});
}

const Object *tensor_new(Front *front, Value *value)
{
    return tensor_typed(front, value, language_element_of(front, value->type));
}

static bool fits(Integer integer, DType dtype)
{
    return integer >= integer_minimum(dtype) && integer <= integer_maximum(dtype);
}

/* The type of a tensor's elements, or the one that a number takes when nothing suggests another. */
static const LanguageType *natural_type(Front *front, const Object *object)
{
    static const DType integers[] = {DTYPE_I32, DTYPE_U32, DTYPE_I64, DTYPE_U64};
    switch (object->kind) {
    case OBJECT_TENSOR:
        return object->element;
    case OBJECT_BOOL:
        return language_scalar(front, DTYPE_BOOL);
    case OBJECT_INT:
        for (int i = 0; i < COUNT_OF(integers); i++)
            if (fits(object->integer, integers[i]))
                return language_scalar(front, integers[i]);
        front_reject(front, "the integer %s is out of range for 64 bits", object_str(front, object));
    case OBJECT_FLOAT: {
        double size = fabs(object->real);
        bool is_single = !isfinite(size) || size == 0 || (size >= FLT_MIN && size <= FLT_MAX);
        return language_scalar(front, is_single ? DTYPE_F32 : DTYPE_F64);
    }
    default:
        front_reject(front, "expected a tensor or a number, but got %s", object_description(front, object));
    }
}

const Object *tensor_constant(Front *front, const Object *number, const LanguageType *element)
{
    const Type *type = language_type_ir(front, element);
    if (element->is_emulated || element->form == FORM_POINTER)
        return tensor_convert(front, tensor_from(front, number), element);
    if (number->kind == OBJECT_FLOAT || element->category == CATEGORY_FLOAT)
        return tensor_typed(front, build_float(&front->builder, type, object_real(number)), element);
    if (!fits(number->integer, type->dtype))
        front_reject(front, "the constant %s is out of range for type %s%s", object_str(front, number),
                     element->name, number->integer < 0 ? "; cast one of the operands" : "");
    uint64_t bits = (uint64_t)number->integer & low_bits(dtype_bits(type->dtype));
    return tensor_typed(front, build_bits(&front->builder, type, bits), element);
}

const Object *tensor_from(Front *front, const Object *object)
{
    return object->kind == OBJECT_TENSOR ? object
                                         : tensor_constant(front, object, natural_type(front, object));
}

const Object *tensor_decay(Front *front, const Object *object)
{
    if (object_is_number(object))
        return tensor_from(front, object);
    if (object->kind != OBJECT_TUPLE)
        return object;
    const Object **items = NEW_ARRAY(front->context, const Object *, object->items.count);
    for (int i = 0; i < object->items.count; i++)
        items[i] = tensor_decay(front, object->items.at[i]);
    return object_with_items(front, object, items);
}

static const Object *reinterpret(Front *front, Value *value, const LanguageType *element)
{
    const Type *type = language_type_ir(front, element);
    if (element_type(front->context, value->type) != type)
        value = build_bitcast(&front->builder, value, type);
    return tensor_typed(front, value, element);
}

/* A pointer converts as the 64-bit integer that its address is. */
static const Object *convert_pointer(Front *front, const Object *tensor, const LanguageType *element)
{
    const LanguageType *address = language_scalar(front, DTYPE_I64);
    if (tensor->element->category == CATEGORY_FLOAT || element->category == CATEGORY_FLOAT)
        front_reject(front, "cannot cast %s to %s", tensor->element->name, element->name);
    if (element->form != FORM_POINTER)
        return tensor_convert(front, reinterpret(front, tensor->value, address), element);
    if (tensor->element->form != FORM_POINTER)
        tensor = tensor_convert(front, tensor, address);
    return reinterpret(front, tensor->value, element);
}

const Object *tensor_round(Front *front, const Object *tensor, const LanguageType *element, Rounding rounding)
{
    const Type *type = language_type_ir(front, element);
    if (tensor->element == element)
        return tensor;
    if (tensor->element->form == FORM_POINTER || element->form == FORM_POINTER)
        return convert_pointer(front, tensor, element);
    if (tensor->element->is_emulated || element->is_emulated)
        return front_call(
            front, library_get(front, "elementwise", "_convert_float8e4b15"),
            ITEMS(tensor, object_type(front, element), object_bool(rounding != ROUND_NEAREST_EVEN)));
    Value *value = tensor->value;
    if (rounding == ROUND_NEAREST_EVEN)
        value = build_cast(&front->builder, value, type->dtype);
    else
        value = build_value(&front->builder, OP_CAST, type_with_element(front->context, value->type, type),
                            VALUES(value), (Attributes){.rounding = rounding});
    return tensor_typed(front, value, element);
}

const Object *tensor_convert(Front *front, const Object *object, const LanguageType *element)
{
    /* Triton passes a literal through float32 even on its way to float64, which only loses digits. */
    if (object->kind == OBJECT_FLOAT && language_type_is(element, DTYPE_F64))
        return tensor_constant(front, object, element);
    return tensor_round(front, tensor_from(front, object), element, ROUND_NEAREST_EVEN);
}

const Object *tensor_bitcast(Front *front, const Object *tensor, const LanguageType *element)
{
    if (tensor->element->form == FORM_POINTER || element->form == FORM_POINTER)
        return tensor_convert(front, tensor, element);
    if (language_type_bits(tensor->element) != language_type_bits(element))
        front_reject(front, "cannot bitcast %s, of %d bits, to %s, of %d", tensor->element->name,
                     language_type_bits(tensor->element), element->name, language_type_bits(element));
    return reinterpret(front, tensor->value, element);
}

bool number_adopts(const Object *number, const LanguageType *element)
{
    Category category = number->kind == OBJECT_BOOL  ? CATEGORY_BOOL
                        : number->kind == OBJECT_INT ? CATEGORY_INTEGER
                                                     : CATEGORY_FLOAT;
    return element->category != CATEGORY_OTHER && category <= element->category;
}

static noreturn void reject_operands(Front *front, const LanguageType *a, const LanguageType *b)
{
    front_reject(front, "invalid operands of type %s and %s", a->name, b->name);
}

static const LanguageType *promote_integers(Front *front, const LanguageType *a, const LanguageType *b,
                                            bool divides)
{
    bool a_is_signed = dtype_is_signed(a->ir->dtype);
    if (divides && a_is_signed != dtype_is_signed(b->ir->dtype))
        front_reject(front,
                     "Cannot use /, // or %% on %s and %s, because they have different signedness; "
                     "cast one of them",
                     a->name, b->name);
    if (language_type_bits(a) != language_type_bits(b))
        return language_type_bits(a) > language_type_bits(b) ? a : b;
    return a_is_signed ? b : a;
}

static const LanguageType *promote_types(Front *front, const LanguageType *a, const LanguageType *b,
                                         bool divides)
{
    static const DType winners[] = {DTYPE_F64, DTYPE_F32, DTYPE_F16};
    if (a->form == FORM_POINTER || b->form == FORM_POINTER)
        reject_operands(front, a, b);
    if (language_type_is_integer(a) && language_type_is_integer(b))
        return promote_integers(front, a, b, divides);
    if (a == b)
        return a;
    for (int i = 0; i < COUNT_OF(winners); i++)
        if (language_type_is(a, winners[i]) || language_type_is(b, winners[i]))
            return language_scalar(front, winners[i]);
    if (language_type_is(a, DTYPE_BF16) || language_type_is(b, DTYPE_BF16))
        return language_scalar(front, DTYPE_F32);
    if (a->category != b->category)
        reject_operands(front, a, b);
    return language_scalar(front, DTYPE_F16); /* two kinds of 8-bit float */
}

const LanguageType *tensor_promote(Front *front, const Object *a, const Object *b, bool divides)
{
    const LanguageType *type;
    if (object_is_number(a) && b->kind == OBJECT_TENSOR && number_adopts(a, b->element))
        type = b->element;
    else if (object_is_number(b) && a->kind == OBJECT_TENSOR && number_adopts(b, a->element))
        type = a->element;
    else
        type = promote_types(front, natural_type(front, a), natural_type(front, b), divides);
    bool is_narrow_float = type->category == CATEGORY_FLOAT && language_type_bits(type) < 32;
    return divides && is_narrow_float ? language_scalar(front, DTYPE_F32) : type;
}

const char *shape_text(Front *front, const Type *type)
{
    Text text = {.context = front->context};
    text_append(&text, "[");
    for (int axis = 0; axis < type->rank; axis++)
        text_printf(&text, axis > 0 ? ", %d" : "%d", type->shape[axis]);
    text_append(&text, "]");
    return text_string(&text);
}

const Type *checked_tile(Front *front, const Type *like, int rank, const int64_t *extents)
{
    int shape[MAX_RANK];
    int64_t count = 1;
    if (rank > MAX_RANK)
        front_refuse(front, "a tensor may have at most %d axes", MAX_RANK);
    for (int axis = 0; axis < rank; axis++) {
        if (extents[axis] <= 0 || !is_power_of_two((uint64_t)extents[axis]))
            front_reject(front, "the extent of axis %d must be a power of 2, but is %lld", axis,
                         (long long)extents[axis]);
        if (extents[axis] > MAX_TILE_ELEMENTS / count)
            front_reject(front, "a tensor may have at most %d elements", MAX_TILE_ELEMENTS);
        count *= extents[axis];
        shape[axis] = (int)extents[axis];
    }
    return tile_type(front->context, like, rank, shape);
}

/* Shapes line up at their last axes, as NumPy's do. */
static int extent_from_end(const Type *type, int distance)
{
    return distance <= type->rank ? type->shape[type->rank - distance] : 1;
}

static const Type *common_of_two(Front *front, const Type *a, const Type *b)
{
    if (b->rank == 0 || (same_shape(a, b) && a->scheme == b->scheme))
        return a;
    if (a->rank == 0)
        return b;
    int rank = MAX(a->rank, b->rank);
    int64_t extents[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int left = extent_from_end(a, rank - axis), right = extent_from_end(b, rank - axis);
        if (left != right && left != 1 && right != 1)
            front_reject(front, "the shapes %s and %s do not broadcast together", shape_text(front, a),
                         shape_text(front, b));
        extents[axis] = MAX(left, right);
    }
    return type_with_scheme(front->context, checked_tile(front, a, rank, extents),
                            gluon_common_scheme(front, a, b));
}

const Type *common_shape(Front *front, int count, Value *const *values)
{
    const Type *common = NULL;
    for (int i = 0; i < count; i++)
        if (values[i] != NULL)
            common = common == NULL ? values[i]->type : common_of_two(front, common, values[i]->type);
    return common != NULL ? common : scalar_type(front->context, DTYPE_BOOL);
}

Value *with_new_axis(Front *front, Value *value, int axis)
{
    return gluon_follow(front, build_expand_dims(&front->builder, value, axis),
                        (Declaration){.relation = RELATION_EXPANDS, .axis = (uint8_t)axis}, VALUES(value));
}

Value *stretch_to(Front *front, Value *value, const Type *like)
{
    const Type *type = value->type;
    if (same_shape(type, like))
        return gluon_adopt(front, value, like);
    bool stretches = type->rank <= like->rank;
    for (int distance = 1; stretches && distance <= type->rank; distance++)
        stretches = extent_from_end(type, distance) == 1 ||
                    extent_from_end(type, distance) == extent_from_end(like, distance);
    if (!stretches)
        front_reject(front, "cannot broadcast shape %s to %s", shape_text(front, type),
                     shape_text(front, like));
    while (value->type->rank > 0 && value->type->rank < like->rank)
        value = with_new_axis(front, value, 0);
    value = gluon_adopt(front, value, like);
    if (value->type->scheme != NULL)
        like = type_with_scheme(front->context, like, value->type->scheme);
    return build_broadcast(&front->builder, value, like);
}

const Type *stretch_together(Front *front, int count, Value **values)
{
    const Type *common = common_shape(front, count, values);
    for (int i = 0; i < count; i++)
        if (values[i] != NULL)
            values[i] = stretch_to(front, values[i], common);
    return common;
}

Value *only_element(Front *front, Value *value)
{
    if (value->type->rank == 0)
        return value;
    return element_count(value->type) == 1 ? build_reshape(&front->builder, value, 0, value->type->shape)
                                           : NULL;
}

static const Object *operand_as(Front *front, const Object *operand, const LanguageType *type)
{
    return object_is_number(operand) ? tensor_constant(front, operand, type)
                                     : tensor_convert(front, operand, type);
}

static bool is_pointer(const Object *object)
{
    return object->kind == OBJECT_TENSOR && object->element->form == FORM_POINTER;
}

void tensor_unify(Front *front, const Object **a, const Object **b, bool divides)
{
    const LanguageType *type;
    if (is_pointer(*a) && is_pointer(*b) && (*a)->element->ir == (*b)->element->ir)
        type = (*a)->element->is_const ? (*a)->element : (*b)->element;
    else
        type = tensor_promote(front, *a, *b, divides);
    Value *values[2];
    values[0] = operand_as(front, *a, type)->value;
    values[1] = operand_as(front, *b, type)->value;
    stretch_together(front, 2, values);
    *a = tensor_typed(front, values[0], type);
    *b = tensor_typed(front, values[1], type);
}

static const Object *move_pointer(Front *front, const Object *pointer, const Object *distance, bool backwards)
{
    distance = tensor_from(front, distance);
    if (!language_type_is_integer(distance->element))
        reject_operands(front, pointer->element, distance->element);
    Value *values[] = {pointer->value, distance->value};
    if (backwards) {
        DType dtype = values[1]->type->dtype;
        if (dtype != DTYPE_I32 && dtype != DTYPE_I64)
            values[1] =
                build_cast(&front->builder, values[1], dtype_bits(dtype) < 32 ? DTYPE_I32 : DTYPE_I64);
        values[1] = build_unary(&front->builder, OP_NEG, values[1]);
    }
    stretch_together(front, 2, values);
    return tensor_typed(front, build_offset(&front->builder, values[0], values[1]), pointer->element);
}

/* The IR has no arithmetic on an emulated float, whose every value float16 holds. */
static const Object *computable(Front *front, const Object *object)
{
    if (object->kind == OBJECT_TENSOR && object->element->is_emulated)
        return tensor_convert(front, object, language_scalar(front, DTYPE_F16));
    return object;
}

/* In the user's code a constant is compared in its own type, so `uint8_tensor > -1` is true. */
static const Object *comparand(Front *front, const Object *object, const Object *other)
{
    if (!object_is_number(object) || other->kind != OBJECT_TENSOR)
        return object;
    bool adopts = language_type_is(other->element, DTYPE_F64) ||
                  (in_prelude(front) && other->element->category == CATEGORY_FLOAT) ||
                  (object_is_integer(object) && language_type_is_integer(other->element) &&
                   fits(object->integer, other->element->ir->dtype));
    return adopts ? tensor_constant(front, object, other->element) : tensor_from(front, object);
}

static const Object *compare(Front *front, Operator op, const Object *left, const Object *right)
{
    left = comparand(front, left, right);
    right = comparand(front, right, left);
    tensor_unify(front, &left, &right, false);
    bool is_reversed = op == OPERATOR_GREATER || op == OPERATOR_GREATER_EQUAL;
    Opcode opcode = op == OPERATOR_EQUAL                            ? OP_EQ
                    : op == OPERATOR_NOT_EQUAL                      ? OP_NE
                    : op == OPERATOR_LESS || op == OPERATOR_GREATER ? OP_LT
                                                                    : OP_LE;
    return tensor_new(front, build_binary(&front->builder, opcode, (is_reversed ? right : left)->value,
                                          (is_reversed ? left : right)->value));
}

static Value *divide(Front *front, Value *left, Value *right)
{
    Builder *builder = &front->builder;
    if (!dtype_is_float(left->type->dtype)) {
        left = build_cast(builder, left, DTYPE_F32);
        right = build_cast(builder, right, DTYPE_F32);
    }
    bool is_approximate = front->options->gpu_capability > 0 && left->type->dtype == DTYPE_F32;
    return build_binary(builder, is_approximate ? OP_FAST_DIV : OP_DIV, left, right);
}

/* The shift is arithmetic if the left side was signed, even where promotion has made it unsigned. */
static Value *shift_right(Front *front, Value *left, Value *right, bool was_signed)
{
    Builder *builder = &front->builder;
    DType common = left->type->dtype;
    if (!was_signed || dtype_is_signed(common))
        return build_binary(builder, OP_SHR, left, right);
    DType dtype = integer_dtype(dtype_bits(common), true);
    left = build_cast(builder, left, dtype);
    return build_cast(builder, build_binary(builder, OP_SHR, left, build_cast(builder, right, dtype)),
                      common);
}

static const Object *combine(Front *front, Operator op, const Object *left, const Object *right)
{
    static const struct {
        Operator op;
        Opcode opcode;
        bool divides, needs_integers;
    } rows[] = {
        {OPERATOR_ADD, OP_ADD},
        {OPERATOR_SUBTRACT, OP_SUB},
        {OPERATOR_MULTIPLY, OP_MUL},
        {OPERATOR_DIVIDE, OP_DIV, .divides = true},
        {OPERATOR_FLOOR_DIVIDE, OP_DIV, .divides = true, .needs_integers = true},
        {OPERATOR_MODULO, OP_REM, .divides = true},
        {OPERATOR_SHIFT_LEFT, OP_SHL, .needs_integers = true},
        {OPERATOR_SHIFT_RIGHT, OP_SHR, .needs_integers = true},
        {OPERATOR_BIT_AND, OP_AND, .needs_integers = true},
        {OPERATOR_BIT_OR, OP_OR, .needs_integers = true},
        {OPERATOR_BIT_XOR, OP_XOR, .needs_integers = true},
    };
    int row = 0;
    while (row < COUNT_OF(rows) && rows[row].op != op)
        row++;
    if (row == COUNT_OF(rows))
        front_reject(front, "tensors have no operator '%s'", operator_text(op));
    const LanguageType *a = natural_type(front, left), *b = natural_type(front, right);
    if (a->form == FORM_POINTER || b->form == FORM_POINTER ||
        (rows[row].needs_integers && !(language_type_is_integer(a) && language_type_is_integer(b))))
        front_reject(front, "invalid operands of type %s and %s for '%s'", a->name, b->name,
                     operator_text(op));
    bool was_signed = left->kind == OBJECT_TENSOR && dtype_is_signed(a->ir->dtype);
    tensor_unify(front, &left, &right, rows[row].divides);
    if (op == OPERATOR_DIVIDE)
        return tensor_new(front, divide(front, left->value, right->value));
    if (op == OPERATOR_SHIFT_RIGHT)
        return tensor_new(front, shift_right(front, left->value, right->value, was_signed));
    return tensor_new(front, build_binary(&front->builder, rows[row].opcode, left->value, right->value));
}

static const Object *operate_on_one(Front *front, Operator op, const Object *tensor)
{
    Builder *builder = &front->builder;
    if (op == OPERATOR_PLUS)
        return tensor;
    if (op == OPERATOR_NOT)
        tensor = tensor_convert(front, tensor, language_scalar(front, DTYPE_BOOL));
    if (is_pointer(tensor) || (op == OPERATOR_INVERT && !language_type_is_integer(tensor->element)))
        front_reject(front, "invalid operand of type %s for unary '%s'", tensor->element->name,
                     operator_text(op));
    return tensor_new(front, op == OPERATOR_NEGATE ? build_unary(builder, OP_NEG, tensor->value)
                                                   : build_not(builder, tensor->value));
}

const Object *tensor_operate(Front *front, Operator op, const Object *left, const Object *right)
{
    left = computable(front, left);
    if (right == NULL)
        return operate_on_one(front, op, left);
    right = computable(front, right);
    if (op >= OPERATOR_EQUAL && op <= OPERATOR_GREATER_EQUAL)
        return compare(front, op, left, right);
    if (is_pointer(left) && (op == OPERATOR_ADD || op == OPERATOR_SUBTRACT))
        return move_pointer(front, left, right, op == OPERATOR_SUBTRACT);
    if (is_pointer(right) && op == OPERATOR_ADD)
        return move_pointer(front, right, left, false);
    if (op != OPERATOR_AND && op != OPERATOR_OR)
        return combine(front, op, left, right);
    const LanguageType *truth = language_scalar(front, DTYPE_BOOL);
    left = is_pointer(left) ? tensor_convert(front, left, truth) : left;
    right = is_pointer(right) ? tensor_convert(front, right, truth) : right;
    const LanguageType *a = natural_type(front, left), *b = natural_type(front, right);
    if (a->category != CATEGORY_BOOL || b->category != CATEGORY_BOOL)
        front_reject(front,
                     "at run time '%s' needs two int1 operands, but got %s and %s; compare with 0 first",
                     operator_text(op), a->name, b->name);
    return combine(front, op == OPERATOR_AND ? OPERATOR_BIT_AND : OPERATOR_BIT_OR, left, right);
}

static bool is_whole_slice(const Object *index)
{
    for (int i = 0; index->kind == OBJECT_SLICE && i < index->items.count; i++)
        if (index->items.at[i]->kind != OBJECT_NONE)
            return false;
    return index->kind == OBJECT_SLICE;
}

const Object *tensor_subscript(Front *front, const Object *tensor, const Object *index)
{
    Items indices = index->kind == OBJECT_TUPLE ? index->items : (Items){.at = &index, .count = 1};
    Value *value = tensor->value;
    for (int axis = 0; axis < indices.count; axis++) {
        if (is_whole_slice(indices.at[axis]))
            continue;
        if (indices.at[axis]->kind != OBJECT_NONE)
            front_reject(front, "unsupported tensor index: %s; a tensor takes only ':' and None",
                         object_description(front, indices.at[axis]));
        if (value->type->rank == MAX_RANK)
            front_refuse(front, "a tensor may have at most %d axes", MAX_RANK);
        /* Triton lets a ':' stand for an axis that is not there, as in `scalar[:, None]`. */
        value = with_new_axis(front, value, MIN(axis, value->type->rank));
    }
    return tensor_typed(front, value, tensor->element);
}
