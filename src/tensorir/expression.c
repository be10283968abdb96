/* Builds expressions, with TVMScript's rules for mixed types, and looks into them. */
#include "tensorir/tree.h"

#include <float.h>
#include <string.h>

/* Inlining can double an expression at each step, and every walk over one recurses. */
enum { MAX_EXPRESSION_SIZE = 1 << 18, MAX_EXPRESSION_HEIGHT = 1000 };

static const struct {
    const char *name;
    int bits;
    char family;    /* Signed, Unsigned, Float or Handle */
    double highest; /* of a float */
} dtypes[] = {
    [TIR_HANDLE] = {"handle", 64, 'H'},
    [TILEC_BOOL] = {"bool", 1, 'U'},
    [TILEC_INT8] = {"int8", 8, 'S'},
    [TILEC_INT16] = {"int16", 16, 'S'},
    [TILEC_INT32] = {"int32", 32, 'S'},
    [TILEC_INT64] = {"int64", 64, 'S'},
    [TILEC_UINT8] = {"uint8", 8, 'U'},
    [TILEC_UINT16] = {"uint16", 16, 'U'},
    [TILEC_UINT32] = {"uint32", 32, 'U'},
    [TILEC_UINT64] = {"uint64", 64, 'U'},
    [TILEC_FLOAT16] = {"float16", 16, 'F', 65504.0},
    [TILEC_BFLOAT16] = {"bfloat16", 16, 'F', 0x1.fep127},
    [TILEC_FLOAT32] = {"float32", 32, 'F', FLT_MAX},
    [TILEC_FLOAT64] = {"float64", 64, 'F', DBL_MAX},
    [TILEC_FLOAT8_E4M3] = {"float8_e4m3fn", 8, 'F', 448.0},
    [TILEC_FLOAT8_E5M2] = {"float8_e5m2", 8, 'F', 57344.0},
};

const char *tir_dtype_name(tilec_dtype dtype)
{
    return (int)dtype < COUNT_OF(dtypes) ? dtypes[dtype].name : "an unknown type";
}

bool tir_dtype_named(const char *name, tilec_dtype *dtype)
{
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        if (strcmp(dtypes[i].name, name) == 0) {
            *dtype = (tilec_dtype)i;
            return true;
        }
    }
    return false;
}

int tir_dtype_bits(tilec_dtype dtype)
{
    return dtypes[dtype].bits;
}

int tir_dtype_bytes(tilec_dtype dtype)
{
    return (dtypes[dtype].bits + 7) / 8;
}

bool tir_is_float(tilec_dtype dtype)
{
    return dtypes[dtype].family == 'F';
}

bool tir_is_signed(tilec_dtype dtype)
{
    return dtypes[dtype].family == 'S';
}

bool tir_is_index(tilec_dtype dtype)
{
    return dtype == TILEC_INT32 || dtype == TILEC_INT64;
}

#define AS_ROW(id, text, precedence) [TIR_##id] = {text, precedence},
static const struct {
    const char *text;
    int precedence;
} operators[] = {TIR_OPERATORS(AS_ROW)};

const char *tir_operator_text(TirOperator op)
{
    return operators[op].text;
}

int tir_operator_precedence(TirOperator op)
{
    return operators[op].precedence;
}

/* ---- Leaves ---- */

TirExpr *tir_node(Context *context, TirOperator op, tilec_dtype dtype, TirExprs operands)
{
    TirExpr *expr = NEW(context, TirExpr);
    *expr = (TirExpr){.context = context, .op = op, .dtype = dtype, .size = 1, .operands = operands};
    FOR_EACH (operand, operands) {
        expr->size += operand->size;
        expr->height = MAX(expr->height, operand->height + 1);
        if (expr->span.source == NULL)
            expr->span = operand->span;
        if (expr->size > MAX_EXPRESSION_SIZE || expr->height > MAX_EXPRESSION_HEIGHT)
            fail_at(context, TILEC_ERROR_RESOURCES, expr->span, "this expression is too large to compile");
    }
    return expr;
}

TirExpr *tir_integer(Context *context, tilec_dtype dtype, int64_t value)
{
    if (tir_is_float(dtype))
        return tir_real(context, dtype, (double)value);
    TirExpr *expr = tir_node(context, TIR_INTEGER, dtype, (TirExprs){0});
    int bits = tir_dtype_bits(dtype);
    expr->integer = dtype == TILEC_BOOL    ? value != 0
                    : tir_is_signed(dtype) ? sign_extend((uint64_t)value, bits)
                                           : (int64_t)((uint64_t)value & low_bits(bits));
    return expr;
}

TirExpr *tir_real(Context *context, tilec_dtype dtype, double value)
{
    TirExpr *expr = tir_node(context, TIR_REAL, dtype, (TirExprs){0});
    expr->real = value;
    return expr;
}

TirExpr *tir_boolean(Context *context, bool value)
{
    return tir_integer(context, TILEC_BOOL, value);
}

TirExpr *tir_like(const TirExpr *model, int64_t value)
{
    bool is_too_wide = model->dtype == TILEC_INT32 && value != (int32_t)value;
    return tir_integer(model->context, is_too_wide ? TILEC_INT64 : model->dtype, value);
}

TirExpr *tir_limit(Context *context, tilec_dtype dtype, bool is_highest)
{
    if (tir_is_float(dtype))
        return tir_real(context, dtype, is_highest ? dtypes[dtype].highest : -dtypes[dtype].highest);
    uint64_t highest = low_bits(tir_dtype_bits(dtype) - tir_is_signed(dtype));
    uint64_t lowest = tir_is_signed(dtype) ? ~highest : 0;
    return tir_integer(context, dtype, (int64_t)(is_highest ? highest : lowest));
}

TirExpr *tir_variable(Context *context, const char *name, tilec_dtype dtype)
{
    TirExpr *expr = tir_node(context, TIR_VARIABLE, dtype, (TirExprs){0});
    expr->name = name;
    return expr;
}

TirExpr *tir_counter(const char *name, TirExpr *extent)
{
    TirExpr *variable = tir_variable(extent->context, name, extent->dtype);
    variable->range = (TirRange){tir_like(extent, 0), extent};
    return variable;
}

TirExpr *tir_element(TirBuffer *buffer, TirExprs indices)
{
    TirExpr *expr = tir_node(buffer->context, TIR_ELEMENT, buffer->dtype, indices);
    expr->buffer = buffer;
    return expr;
}

TirExpr *tir_slice(TirRange range)
{
    if (tir_is_constant(range.extent, 1))
        return range.start;
    return tir_node(range.start->context, TIR_SLICE, range.start->dtype, TIR_LIST(range.start, range.extent));
}

TirRange tir_index_range(TirExpr *index)
{
    if (index->op == TIR_SLICE)
        return (TirRange){index->operands.items[0], index->operands.items[1]};
    return (TirRange){index, tir_like(index, 1)};
}

bool tir_is_constant(const TirExpr *expr, int64_t value)
{
    return expr != NULL && expr->op == TIR_INTEGER && expr->integer == value;
}

/* ---- Operations ---- */

TirExpr *tir_cast(tilec_dtype dtype, TirExpr *value)
{
    Context *context = value->context;
    if (value->dtype == dtype)
        return value;
    if (value->op == TIR_INTEGER && (value->integer >= 0 || tir_is_signed(value->dtype)))
        return tir_integer(context, dtype, value->integer);
    if (value->op == TIR_REAL && tir_is_float(dtype) && tir_dtype_bits(value->dtype) >= 32)
        return tir_real(context, dtype, value->real);
    return tir_node(context, TIR_CAST, dtype, TIR_LIST(value));
}

/* The float type, else the wider, else the unsigned one. */
static tilec_dtype common_dtype(tilec_dtype left, tilec_dtype right)
{
    if (tir_is_float(left) != tir_is_float(right))
        return tir_is_float(left) ? left : right;
    if (tir_dtype_bits(left) != tir_dtype_bits(right))
        return tir_dtype_bits(left) > tir_dtype_bits(right) ? left : right;
    if (tir_is_float(left) && left != right)
        return TILEC_FLOAT32;
    return tir_is_signed(left) ? right : left;
}

bool tir_fold_integers(TirOperator op, int64_t left, int64_t right, int64_t *result)
{
    bool divides = right != 0 && !(left == INT64_MIN && right == -1);
    bool rounds_down = divides && left % right != 0 && (left < 0) != (right < 0);
    bool shifts = right >= 0 && right < 64;
    /* clang-format off */
    switch (op) {
    case TIR_ADD: *result = (int64_t)((uint64_t)left + (uint64_t)right); return true;
    case TIR_SUBTRACT: *result = (int64_t)((uint64_t)left - (uint64_t)right); return true;
    case TIR_MULTIPLY: *result = (int64_t)((uint64_t)left * (uint64_t)right); return true;
    case TIR_FLOOR_DIVIDE: *result = divides ? left / right - rounds_down : 0; return divides;
    case TIR_FLOOR_MODULO: *result = divides ? left % right + (rounds_down ? right : 0) : 0; return divides;
    case TIR_TRUNCATED_DIVIDE: *result = divides ? left / right : 0; return divides;
    case TIR_TRUNCATED_MODULO: *result = divides ? left % right : 0; return divides;
    case TIR_SHIFT_LEFT: *result = shifts ? (int64_t)((uint64_t)left << right) : 0; return shifts;
    case TIR_SHIFT_RIGHT: *result = shifts ? left >> right : 0; return shifts;
    case TIR_MIN: *result = MIN(left, right); return true;
    case TIR_MAX: *result = MAX(left, right); return true;
    case TIR_AND: case TIR_BIT_AND: *result = left & right; return true;
    case TIR_OR: case TIR_BIT_OR: *result = left | right; return true;
    case TIR_BIT_XOR: *result = left ^ right; return true;
    case TIR_EQUAL: *result = left == right; return true;
    case TIR_NOT_EQUAL: *result = left != right; return true;
    case TIR_LESS: *result = left < right; return true;
    case TIR_LESS_EQUAL: *result = left <= right; return true;
    case TIR_GREATER: *result = left > right; return true;
    case TIR_GREATER_EQUAL: *result = left >= right; return true;
    default: return false;
    }
    /* clang-format on */
}

/* The operand that an integer operation with a neutral or absorbing constant comes to, or NULL. */
static TirExpr *fold_identity(TirOperator op, TirExpr *left, TirExpr *right)
{
    switch (op) {
    case TIR_ADD:
        return tir_is_constant(left, 0) ? right : tir_is_constant(right, 0) ? left : NULL;
    case TIR_SUBTRACT:
        return tir_is_constant(right, 0) ? left : NULL;
    case TIR_MULTIPLY:
    case TIR_AND:
        if (tir_is_constant(left, 1) || tir_is_constant(right, 0))
            return right;
        return tir_is_constant(right, 1) || tir_is_constant(left, 0) ? left : NULL;
    case TIR_OR:
        if (tir_is_constant(left, 0) || tir_is_constant(right, 1))
            return right;
        return tir_is_constant(right, 0) || tir_is_constant(left, 1) ? left : NULL;
    case TIR_FLOOR_DIVIDE:
        return tir_is_constant(right, 1) ? left : NULL;
    case TIR_FLOOR_MODULO:
        return tir_is_constant(right, 1) ? tir_like(left, 0) : NULL;
    default:
        return NULL;
    }
}

TirExpr *tir_binary(TirOperator op, TirExpr *left, TirExpr *right)
{
    bool is_logical = op == TIR_AND || op == TIR_OR;
    tilec_dtype dtype = is_logical ? TILEC_BOOL : common_dtype(left->dtype, right->dtype);
    tilec_dtype result_dtype = op >= TIR_EQUAL && op <= TIR_GREATER_EQUAL ? TILEC_BOOL : dtype;
    left = tir_cast(dtype, left);
    right = tir_cast(dtype, right);
    int64_t folded;
    if (left->op == TIR_INTEGER && right->op == TIR_INTEGER &&
        (dtype != TILEC_UINT64 || (left->integer | right->integer) >= 0) &&
        tir_fold_integers(op, left->integer, right->integer, &folded)) {
        bool widens = result_dtype == TILEC_INT32 && op != TIR_SHIFT_LEFT && folded != (int32_t)folded;
        return tir_integer(left->context, widens ? TILEC_INT64 : result_dtype, folded);
    }
    TirExpr *same = fold_identity(op, left, right);
    return same != NULL ? same : tir_node(left->context, op, result_dtype, TIR_LIST(left, right));
}

TirExpr *tir_not(TirExpr *value)
{
    value = tir_cast(TILEC_BOOL, value);
    if (value->op == TIR_INTEGER)
        return tir_boolean(value->context, !value->integer);
    return tir_node(value->context, TIR_NOT, TILEC_BOOL, TIR_LIST(value));
}

TirExpr *tir_select(TirOperator op, TirExpr *condition, TirExpr *then, TirExpr *otherwise)
{
    tilec_dtype dtype = common_dtype(then->dtype, otherwise->dtype);
    if (condition->op == TIR_INTEGER)
        return tir_cast(dtype, condition->integer ? then : otherwise);
    return tir_node(
        then->context, op, dtype,
        TIR_LIST(tir_cast(TILEC_BOOL, condition), tir_cast(dtype, then), tir_cast(dtype, otherwise)));
}

TirExpr *tir_with_operands(const TirExpr *model, TirExprs operands)
{
    TirExpr **items = operands.items;
    switch (model->op) {
    case TIR_SLICE:
        return tir_slice((TirRange){items[0], items[1]});
    case TIR_CAST:
        return tir_cast(model->dtype, items[0]);
    case TIR_NOT:
        return tir_not(items[0]);
    case TIR_SELECT:
    case TIR_IF_THEN_ELSE:
        return tir_select(model->op, items[0], items[1], items[2]);
    case TIR_ELEMENT:
    case TIR_CALL:
    case TIR_BIT_NOT: {
        TirExpr *expr = tir_node(model->context, model->op, model->dtype, operands);
        expr->name = model->name;
        expr->buffer = model->buffer;
        expr->span = model->span;
        return expr;
    }
    default:
        return tir_binary(model->op, items[0], items[1]);
    }
}

TirExpr *tir_add(TirExpr *left, TirExpr *right)
{
    return tir_binary(TIR_ADD, left, right);
}

TirExpr *tir_subtract(TirExpr *left, TirExpr *right)
{
    return tir_binary(TIR_SUBTRACT, left, right);
}

TirExpr *tir_multiply(TirExpr *left, TirExpr *right)
{
    return tir_binary(TIR_MULTIPLY, left, right);
}

TirExpr *tir_offset(TirExpr *value, int64_t amount)
{
    if (amount < 0 && amount != INT64_MIN)
        return tir_subtract(value, tir_like(value, -amount));
    return tir_add(value, tir_like(value, amount));
}

TirExpr *tir_divide_up(TirExpr *value, TirExpr *divisor)
{
    return tir_binary(TIR_FLOOR_DIVIDE, tir_add(value, tir_offset(divisor, -1)), divisor);
}

TirExpr *tir_end(TirRange range)
{
    return tir_add(range.start, range.extent);
}

TirExpr *tir_and(TirExpr *left, TirExpr *right)
{
    TirExpr *both = left == NULL ? right : right == NULL ? left : tir_binary(TIR_AND, left, right);
    return tir_is_constant(both, 1) ? NULL : both;
}

TirExprs tir_conjuncts(TirExpr *condition)
{
    if (condition == NULL)
        return (TirExprs){0};
    if (condition->op != TIR_AND)
        return TIR_LIST(condition);
    return tir_join(tir_conjuncts(condition->operands.items[0]), tir_conjuncts(condition->operands.items[1]));
}

/* ---- Lists and searches ---- */

TirExprs tir_list(TirExpr *const *items, int count)
{
    if (count == 0)
        return (TirExprs){0};
    return (TirExprs){COPY_ARRAY(items[0]->context, TirExpr *, items, count), count, count};
}

TirExprs tir_join(TirExprs first, TirExprs second)
{
    TirExprs both = tir_list(first.items, first.count);
    FOR_EACH (item, second)
        LIST_PUSH(item->context, &both, item);
    return both;
}

int tir_position(TirExprs list, const TirExpr *item)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == item)
            return i;
    return -1;
}

static void find_into(TirExprs *found, TirExpr *expr, TirOperator op)
{
    FOR_EACH (operand, expr->operands)
        find_into(found, operand, op);
    if (expr->op == op && tir_position(*found, expr) < 0)
        LIST_PUSH(expr->context, found, expr);
}

TirExprs tir_find(TirExpr *expr, TirOperator op)
{
    TirExprs found = {0};
    if (expr != NULL)
        find_into(&found, expr, op);
    return found;
}

bool tir_uses_any(const TirExpr *expr, TirExprs variables)
{
    if (expr == NULL)
        return false;
    if (expr->op == TIR_VARIABLE)
        return tir_position(variables, expr) >= 0;
    FOR_EACH (operand, expr->operands)
        if (tir_uses_any(operand, variables))
            return true;
    return false;
}

bool tir_uses(const TirExpr *expr, const TirExpr *variable)
{
    return tir_uses_any(expr, (TirExprs){(TirExpr *[]){(TirExpr *)variable}, 1, 1});
}

/* ---- Buffers ---- */

TirBuffer *tir_buffer(Context *context, const char *name, tilec_dtype dtype, TirExprs shape,
                      const char *scope)
{
    TirBuffer *buffer = NEW(context, TirBuffer);
    *buffer = (TirBuffer){.context = context, .name = name, .dtype = dtype, .scope = scope};
    buffer->shape = tir_list(shape.items, shape.count);
    return buffer;
}

TirExpr *tir_whole(TirBuffer *buffer)
{
    TirExprs slices = {0};
    FOR_EACH (extent, buffer->shape)
        LIST_PUSH(buffer->context, &slices, tir_slice((TirRange){tir_like(extent, 0), extent}));
    return tir_element(buffer, slices);
}

TirExprs tir_strides(const TirBuffer *buffer)
{
    if (buffer->strides.count > 0)
        return buffer->strides;
    TirExprs strides = tir_list(buffer->shape.items, buffer->shape.count);
    TirExpr *stride = tir_integer(buffer->context, TILEC_INT64, 1);
    for (int axis = strides.count - 1; axis >= 0; axis--) {
        strides.items[axis] = stride;
        stride = tir_multiply(stride, buffer->shape.items[axis]);
    }
    return strides;
}

TirExpr *tir_address(const TirExpr *element)
{
    TirExprs strides = tir_strides(element->buffer);
    TirExpr *address = tir_integer(element->context, TILEC_INT64, 0);
    for (int axis = 0; axis < strides.count; axis++)
        address = tir_add(
            address, tir_multiply(tir_cast(TILEC_INT64, element->operands.items[axis]), strides.items[axis]));
    return address;
}

bool tir_has_buffer(TirBuffers list, const TirBuffer *buffer)
{
    FOR_EACH (item, list)
        if (item == buffer)
            return true;
    return false;
}

bool tir_is_scope(const char *name)
{
    static const char *const families[] = {"global", "shared", "local", "warp", "wmma", "m16n8k8", "metal"};
    for (int i = 0; i < COUNT_OF(families); i++) {
        size_t length = strlen(families[i]);
        if (strncmp(name, families[i], length) == 0 && (name[length] == '\0' || name[length] == '.'))
            return true;
    }
    return false;
}

TirExpr *tir_through_view(TirExpr *element)
{
    const TirExpr *source = element->buffer->source;
    int dropped = source->operands.count - element->operands.count;
    TirExprs indices = tir_list(source->operands.items, source->operands.count);
    for (int axis = dropped; axis < indices.count; axis++) {
        TirRange range = tir_index_range(element->operands.items[axis - dropped]);
        range.start = tir_add(tir_index_range(indices.items[axis]).start, range.start);
        indices.items[axis] = tir_slice(range);
    }
    TirExpr *result = tir_element(source->buffer, indices);
    result->span = element->span;
    return result;
}
