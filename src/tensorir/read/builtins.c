/* The functions of TVMScript that give a value, and the conversions that their arguments go through. */
#include "tensorir/algebra.h"
#include "tensorir/read/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BUFFER_RANK = 16, MAX_RANGE_ITEMS = 1 << 16 };

/* ---- Conversions ---- */

Item tir_item(TirExpr *expr, Span span)
{
    return (Item){ITEM_EXPRESSION, span, expr};
}

bool tir_is_given(Item item)
{
    return item.kind != ITEM_ABSENT && item.kind != ITEM_NONE;
}

static noreturn void refuse_item(Reader *reader, Item item, const char *wanted)
{
    REFUSE(reader, item.span, "expected %s here, not %s%s", wanted,
           item.kind == ITEM_BUFFER ? "the buffer " : "", tir_item_text(reader, item));
}

TirExpr *tir_as_expression(Reader *reader, Item item)
{
    if (item.kind == ITEM_VARIABLE)
        return tir_element(item.buffer, (TirExprs){0});
    if (item.kind != ITEM_NUMBER && item.kind != ITEM_EXPRESSION)
        refuse_item(reader, item, "a number");
    FOR_EACH (operand, item.expr->operands)
        if (operand->op == TIR_SLICE)
            fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, item.span,
                    "a slice as a value is a vector, which tilec does not support; use a T.vectorized loop");
    return item.expr;
}

TirExpr *tir_as_index(Reader *reader, Item item)
{
    TirExpr *index = tir_as_expression(reader, item);
    if (tir_is_float(index->dtype) || index->dtype == TIR_HANDLE)
        refuse_item(reader, item, "an integer");
    return tir_is_index(index->dtype)
               ? index
               : tir_cast(tir_dtype_bits(index->dtype) < 32 ? TILEC_INT32 : TILEC_INT64, index);
}

int64_t tir_as_integer(Reader *reader, Item item)
{
    if ((item.kind != ITEM_NUMBER && item.kind != ITEM_EXPRESSION) || item.expr->op != TIR_INTEGER)
        refuse_item(reader, item, "a constant integer");
    return item.expr->integer;
}

const char *tir_as_string(Reader *reader, Item item)
{
    if (item.kind != ITEM_STRING)
        refuse_item(reader, item, "a string");
    return item.text;
}

tilec_dtype tir_as_dtype(Reader *reader, Item item)
{
    bool is_name = item.kind == ITEM_NAME && strncmp(item.text, "T.", 2) == 0;
    const char *name = is_name ? item.text + 2 : tir_as_string(reader, item);
    tilec_dtype dtype = TIR_HANDLE;
    if (name[0] != '\0' && !tir_dtype_named(name, &dtype))
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, item.span, "tilec does not support the dtype '%s'",
                name);
    return dtype;
}

TirExpr *tir_as_region(Reader *reader, Item item)
{
    if (item.kind == ITEM_BUFFER)
        return tir_whole(item.buffer);
    if (item.kind != ITEM_EXPRESSION || item.expr->op != TIR_ELEMENT)
        refuse_item(reader, item, "a region of a buffer");
    return item.expr;
}

Items tir_as_list(Reader *reader, Item item)
{
    if (item.kind == ITEM_LIST)
        return item.items;
    return (Items){COPY_ARRAY(reader->context, Item, &item, 1), 1, 1};
}

void tir_add_attributes(Reader *reader, TirAttributes *attributes, Item dict)
{
    if (dict.kind != ITEM_DICT)
        refuse_item(reader, dict, "a dictionary");
    for (int i = 0; i < dict.items.count; i += 2) {
        const char *key = tir_as_string(reader, dict.items.items[i]);
        if (strncmp(key, "tir.", 4) == 0)
            key = string_printf(reader->context, "tirx.%s", key + 4);
        tir_set_attribute(reader->context, attributes, key, tir_item_text(reader, dict.items.items[i + 1]));
    }
}

const char *tir_item_text(Reader *reader, Item item)
{
    Text text = {.context = reader->context};
    switch (item.kind) {
    case ITEM_NUMBER:
    case ITEM_EXPRESSION:
        if (item.expr->op == TIR_REAL && item.expr->real - item.expr->real == 0) {
            const char *digits = string_printf(reader->context, "%.17g", item.expr->real);
            return strpbrk(digits, ".e") != NULL ? digits : string_printf(reader->context, "%s.0", digits);
        }
        if (item.expr->op == TIR_INTEGER && item.expr->dtype != TILEC_BOOL)
            return string_printf(reader->context, "%" PRId64, item.expr->integer);
        return item.expr->op == TIR_INTEGER ? (item.expr->integer ? "True" : "False")
                                            : tir_expression_text(item.expr);
    case ITEM_STRING:
        text_append_quoted(&text, item.text);
        return text_string(&text);
    case ITEM_LIST:
    case ITEM_DICT:
        for (int i = 0; i < item.items.count; i++)
            text_printf(&text, "%s%s",
                        i == 0                            ? ""
                        : item.kind == ITEM_DICT && i % 2 ? ": "
                                                          : ", ",
                        tir_item_text(reader, item.items.items[i]));
        return string_printf(reader->context, item.kind == ITEM_LIST ? "[%s]" : "{%s}", text_string(&text));
    case ITEM_BUFFER:
    case ITEM_VARIABLE:
        return item.buffer->name != NULL ? item.buffer->name : "type";
    case ITEM_HANDLE:
        return string_printf(reader->context, "%s(%" PRId64 ")", item.text, item.expr->integer);
    case ITEM_MACRO:
        return item.node->function.name;
    default:
        return item.text != NULL ? item.text : "None";
    }
}

/* ---- Arguments ---- */

Item *tir_bind(Reader *reader, const Call *call, const char *signature)
{
    LIST(const char *) names = {0};
    uint32_t optional = 0;
    int rest = -1;
    for (const char *at = signature; *at != '\0'; at += strspn(at, "=, ")) {
        rest = *at == '*' ? names.count : rest;
        at += *at == '*';
        size_t length = strcspn(at, "=, ");
        optional |= (uint32_t)(at[length] == '=') << names.count;
        LIST_PUSH(reader->context, &names, string_copy(reader->context, at, length));
        at += length;
    }
    Item *bound = NEW_ARRAY(reader->context, Item, names.count);
    if (rest >= 0)
        bound[rest] = (Item){ITEM_LIST, call->span};
    int next = 0;
    FOR_EACH (argument, call->arguments) {
        int at = argument.name == NULL ? next : 0;
        while (argument.name != NULL && at < names.count && strcmp(names.items[at], argument.name) != 0)
            at++;
        if (at == names.count || (at != rest && bound[at].kind != ITEM_ABSENT))
            REFUSE(reader, argument.item.span, "this argument does not fit %s(%s)", call->name, signature);
        if (at == rest)
            LIST_PUSH(reader->context, &bound[at].items, argument.item);
        else
            bound[at] = argument.item;
        next += argument.name == NULL && at != rest;
    }
    for (int i = 0; i < names.count; i++)
        if (bound[i].kind == ITEM_ABSENT && !(optional >> i & 1))
            REFUSE(reader, call->span, "%s needs its argument '%s'", call->name, names.items[i]);
    return bound;
}

/* ---- Buffers ---- */

static TirExprs as_extents(Reader *reader, Item list)
{
    TirExprs extents = {0};
    FOR_EACH (item, tir_is_given(list) ? tir_as_list(reader, list) : (Items){0}) {
        reader->declares_sizes = item.kind == ITEM_STRING;
        item = item.kind == ITEM_STRING ? tir_evaluate_text(reader, item.text, item.span) : item;
        reader->declares_sizes = false;
        LIST_PUSH(reader->context, &extents, tir_as_index(reader, item));
    }
    return extents;
}

TirBuffer *tir_declare_buffer(Reader *reader, const Call *call, const char *first_parameter, Item *source)
{
    enum { SHAPE, DTYPE, DATA, STRIDES, OFFSET, SCOPE, ALIGN, OFFSET_FACTOR };
    Item *given = tir_bind(reader, call,
                           string_printf(reader->context,
                                         "%sshape=, dtype=, data=, strides=, elem_offset=, scope=, align=, "
                                         "offset_factor=, buffer_type=, axis_separators=, name=",
                                         first_parameter));
    if (source != NULL)
        *source = *given++;
    if (!tir_is_given(given[SHAPE]) &&
        (source == NULL || source->kind != ITEM_EXPRESSION || source->expr->op != TIR_ELEMENT))
        REFUSE(reader, call->span, "%s needs a shape", call->name);
    if (tir_is_given(given[DATA]))
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, given[DATA].span,
                "tilec does not support a buffer over a raw pointer; use T.match_buffer of a region");
    TirBuffer *buffer =
        tir_buffer(reader->context, NULL, TILEC_FLOAT32, as_extents(reader, given[SHAPE]), "global");
    if (source != NULL && source->kind == ITEM_EXPRESSION && source->expr->op == TIR_ELEMENT) {
        buffer->dtype = source->expr->dtype;
        buffer->scope = source->expr->buffer->scope;
        FOR_EACH (index, tir_is_given(given[SHAPE]) ? (TirExprs){0} : source->expr->operands)
            LIST_PUSH(reader->context, &buffer->shape, tir_index_range(index).extent);
    }
    buffer->span = call->span;
    buffer->dtype = tir_is_given(given[DTYPE]) ? tir_as_dtype(reader, given[DTYPE]) : buffer->dtype;
    buffer->scope = tir_is_given(given[SCOPE]) ? tir_as_string(reader, given[SCOPE]) : buffer->scope;
    buffer->strides = as_extents(reader, given[STRIDES]);
    buffer->alignment = tir_is_given(given[ALIGN]) ? (int)tir_as_integer(reader, given[ALIGN]) : 0;
    buffer->offset_factor =
        tir_is_given(given[OFFSET_FACTOR]) ? (int)tir_as_integer(reader, given[OFFSET_FACTOR]) : 0;
    if (tir_is_given(given[OFFSET]))
        buffer->offset = tir_as_index(reader, given[OFFSET]);
    else if (buffer->offset_factor != 0)
        buffer->offset = tir_variable(reader->context, "elem_offset", TILEC_INT32);
    if (tir_is_constant(buffer->offset, 0))
        buffer->offset = NULL;

    if (buffer->scope[0] == '\0')
        buffer->scope = "global";
    if (!tir_is_scope(buffer->scope))
        REFUSE(reader, given[SCOPE].span, "'%s' is not a storage scope", buffer->scope);
    if (buffer->shape.count > MAX_BUFFER_RANK)
        fail_at(reader->context, TILEC_ERROR_RESOURCES, call->span, "a buffer has at most %d axes",
                MAX_BUFFER_RANK);
    if (buffer->strides.count != 0 && buffer->strides.count != buffer->shape.count)
        REFUSE(reader, given[STRIDES].span, "a buffer of rank %d needs as many strides", buffer->shape.count);
    FOR_EACH (extent, buffer->shape)
        if (tir_bounds(extent).high < 0)
            REFUSE(reader, given[SHAPE].span, "an extent of a buffer cannot be negative");
    return buffer;
}

/* ---- Functions ---- */

/* Whether `word` is in a list that has a space before and after each entry. */
static bool is_among(const char *word, const char *list)
{
    size_t length = strlen(word);
    for (const char *at = strstr(list, word); at != NULL && length > 0; at = strstr(at + 1, word))
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static TirExpr *call_node(Reader *reader, const Call *call, const char *name, tilec_dtype dtype,
                          TirExprs operands)
{
    TirExpr *expr = tir_node(reader->context, TIR_CALL, dtype, operands);
    expr->name = name;
    expr->span = call->span;
    return expr;
}

static TirExpr *convert(Reader *reader, tilec_dtype dtype, Item item)
{
    if (item.kind == ITEM_STRING && tir_is_float(dtype))
        return tir_real(reader->context, dtype, string_to_real(item.text, NULL));
    TirExpr *value = tir_as_expression(reader, item);
    if (item.kind == ITEM_NUMBER && value->op == TIR_REAL && !tir_is_float(dtype) && value->real > -0x1p63 &&
        value->real < 0x1p63)
        return tir_integer(reader->context, dtype, (int64_t)value->real);
    if (item.kind == ITEM_NUMBER && value->op == TIR_INTEGER && !tir_is_float(dtype))
        return tir_integer(reader->context, dtype, value->integer);
    return tir_cast(dtype, value);
}

static TirExpr *call_operator(Reader *reader, const Call *call, const char *name)
{
    static const struct {
        const char *names;
        Operator op;
    } spelled[] = {
        {" Add add ", OPERATOR_ADD},
        {" Sub subtract ", OPERATOR_SUBTRACT},
        {" Mul multiply ", OPERATOR_MULTIPLY},
        {" floordiv FloorDiv indexdiv ", OPERATOR_FLOOR_DIVIDE},
        {" floormod FloorMod indexmod ", OPERATOR_MODULO},
        {" shift_left ", OPERATOR_SHIFT_LEFT},
        {" shift_right ", OPERATOR_SHIFT_RIGHT},
        {" bitwise_and ", OPERATOR_BIT_AND},
        {" bitwise_or ", OPERATOR_BIT_OR},
        {" bitwise_xor ", OPERATOR_BIT_XOR},
        {" And ", OPERATOR_AND},
        {" Or ", OPERATOR_OR},
    };
    for (int i = 0; i < COUNT_OF(spelled); i++) {
        if (is_among(name, spelled[i].names)) {
            Item *given = tir_bind(reader, call, "a, b, dtype=");
            return tir_operate(reader, spelled[i].op, given[0], given[1], call->span).expr;
        }
    }
    if (!is_among(name, " min Min max Max truncdiv Div div truncmod Mod ceildiv "))
        return NULL;
    Item *given = tir_bind(reader, call, "a, b, dtype=");
    TirExpr *a = tir_as_expression(reader, given[0]), *b = tir_as_expression(reader, given[1]);
    if (is_among(name, " min Min max Max "))
        return tir_binary(name[1] == 'i' ? TIR_MIN : TIR_MAX, a, b);
    if (is_among(name, " truncmod Mod "))
        return tir_binary(TIR_TRUNCATED_MODULO, a, b);
    bool has_float = tir_is_float(a->dtype) || tir_is_float(b->dtype);
    return name[0] == 'c' ? tir_divide_up(a, b)
                          : tir_binary(has_float ? TIR_DIVIDE : TIR_TRUNCATED_DIVIDE, a, b);
}

static TirExpr *call_mathematics(Reader *reader, const Call *call, const char *name)
{
    name = strcmp(name, "power") == 0 ? "pow" : strcmp(name, "fabs") == 0 ? "abs" : name;
    bool keeps_integers = is_among(name, " abs floor ceil round nearbyint trunc popcount clz ");
    bool is_test = is_among(name, " isnan isinf isfinite ");
    int count = is_among(name, " pow atan2 fmod hypot copysign nextafter ldexp ") ? 2
                : strcmp(name, "fma") == 0                                        ? 3
                                                                                  : 1;
    if (count == 1 && !keeps_integers && !is_test &&
        !is_among(name,
                  " exp exp2 exp10 log log2 log10 log1p sqrt rsqrt erf sigmoid sin cos tan asin acos atan"
                  " sinh cosh tanh asinh acosh atanh "))
        return NULL;
    Item *given = tir_bind(reader, call,
                           count == 1   ? "x, dtype="
                           : count == 2 ? "x, y, dtype="
                                        : "x, y, z, dtype=");
    TirExpr *all = tir_as_expression(reader, given[0]);
    for (int i = 1; i < count; i++)
        all = tir_binary(TIR_MAX, all, tir_as_expression(reader, given[i]));
    if (tir_is_float(all->dtype) && is_among(name, " popcount clz "))
        REFUSE(reader, call->span, "%s takes an integer", call->name);
    tilec_dtype dtype = tir_is_float(all->dtype) || keeps_integers ? all->dtype : TILEC_FLOAT32;
    TirExprs operands = {0};
    for (int i = 0; i < count; i++)
        LIST_PUSH(reader->context, &operands, tir_cast(dtype, tir_as_expression(reader, given[i])));
    return call_node(reader, call, name, is_test ? TILEC_BOOL : dtype, operands);
}

/* Calls that tilec can read, print and schedule round, but not run. */
static TirExpr *call_external(Reader *reader, const Call *call, const char *name)
{
    static const char *const families[] = {
        "call_", "tvm_", "ptx_", "mma_", "q_multiply_shift", "type_annotation", "address_of", "vscale"};
    bool is_external = false;
    for (int i = 0; i < COUNT_OF(families); i++)
        is_external |= strncmp(name, families[i], strlen(families[i])) == 0;
    if (!is_external)
        return NULL;
    tilec_dtype dtype = name[0] == 'q' || name[0] == 'v' ? TILEC_INT32 : TIR_HANDLE;
    bool has_dtype = false;
    TirExprs operands = {0};
    FOR_EACH (argument, call->arguments)
        has_dtype |= argument.name != NULL && strcmp(argument.name, "dtype") == 0;
    FOR_EACH (argument, call->arguments) {
        if (has_dtype ? argument.name != NULL && strcmp(argument.name, "dtype") == 0
                      : name[0] == 'c' || name[1] == 'y') {
            dtype = tir_as_dtype(reader, argument.item);
            has_dtype = true;
        } else if (argument.item.kind == ITEM_STRING) {
            TirExpr *string = tir_node(reader->context, TIR_STRING, TIR_HANDLE, (TirExprs){0});
            string->name = argument.item.text;
            LIST_PUSH(reader->context, &operands, string);
        } else {
            LIST_PUSH(reader->context, &operands, tir_as_expression(reader, argument.item));
        }
    }
    return call_node(reader, call, name, dtype, operands);
}

/* What takes a dtype or makes a constant. */
static TirExpr *call_conversion(Reader *reader, const Call *call, const char *name)
{
    tilec_dtype dtype;
    Item *given;
    if (tir_dtype_named(name, &dtype)) {
        given = tir_bind(reader, call, "value=, is_size_var=");
        return tir_is_given(given[0]) ? convert(reader, dtype, given[0])
                                      : tir_variable(reader->context, NULL, dtype);
    }
    if (strcmp(name, "var") == 0)
        return tir_variable(reader->context, NULL,
                            tir_as_dtype(reader, tir_bind(reader, call, "dtype, name=")[0]));
    if (is_among(name, " Cast IntImm FloatImm reinterpret ")) {
        given = tir_bind(reader, call, "dtype, value");
        dtype = tir_as_dtype(reader, given[0]);
        if (name[0] != 'r')
            return convert(reader, dtype, given[1]);
        TirExpr *value = tir_as_expression(reader, given[1]);
        if (tir_dtype_bits(value->dtype) != tir_dtype_bits(dtype))
            REFUSE(reader, call->span, "T.reinterpret needs two types of one width");
        return call_node(reader, call, name, dtype, TIR_LIST(value));
    }
    if (is_among(name, " cast const ")) {
        given = tir_bind(reader, call, "value, dtype=");
        return tir_is_given(given[1]) ? convert(reader, tir_as_dtype(reader, given[1]), given[0])
                                      : tir_as_expression(reader, given[0]);
    }
    if (!is_among(name, " min_value max_value infinity "))
        return NULL;
    dtype = tir_as_dtype(reader, tir_bind(reader, call, "dtype")[0]);
    return name[0] == 'i' ? tir_real(reader->context, dtype, __builtin_inf())
                          : tir_limit(reader->context, dtype, name[1] == 'a');
}

static TirExpr *call_logic(Reader *reader, const Call *call, const char *name)
{
    if (is_among(name, " Select if_then_else ")) {
        Item *given = tir_bind(reader, call, "condition, true_value, false_value, dtype=");
        TirExpr *condition = tir_as_expression(reader, given[0]), *then = tir_as_expression(reader, given[1]);
        return tir_select(name[0] == 'S' ? TIR_SELECT : TIR_IF_THEN_ELSE, condition, then,
                          tir_as_expression(reader, given[2]));
    }
    if (is_among(name, " all any ")) {
        TirExpr *result = tir_boolean(reader->context, name[1] == 'l');
        FOR_EACH (item, tir_bind(reader, call, "*conditions")[0].items)
            result = tir_binary(name[1] == 'l' ? TIR_AND : TIR_OR, result, tir_as_expression(reader, item));
        return result;
    }
    if (!is_among(name, " likely assume Not bitwise_not "))
        return NULL;
    TirExpr *value = tir_as_expression(reader, tir_bind(reader, call, "value, dtype=")[0]);
    return name[0] == 'l' || name[0] == 'a' ? value
           : name[0] == 'N'                 ? tir_not(value)
                            : tir_node(reader->context, TIR_BIT_NOT, value->dtype, TIR_LIST(value));
}

static Item call_python(Reader *reader, const Call *call)
{
    Items given = tir_bind(reader, call, "*values")[0].items;
    Item result = {ITEM_NUMBER, call->span};
    if (strcmp(call->name, "len") == 0 && given.count == 1) {
        result.expr = tir_integer(reader->context, TILEC_INT32, tir_as_list(reader, given.items[0]).count);
    } else if (strcmp(call->name, "range") == 0 && given.count >= 1 && given.count <= 2) {
        result.kind = ITEM_LIST;
        int64_t stop = tir_as_integer(reader, given.items[given.count - 1]);
        for (int64_t i = given.count == 2 ? tir_as_integer(reader, given.items[0]) : 0; i < stop; i++) {
            if (result.items.count == MAX_RANGE_ITEMS)
                REFUSE(reader, call->span, "this list is too long");
            LIST_PUSH(reader->context, &result.items,
                      (Item){ITEM_NUMBER, call->span, tir_integer(reader->context, TILEC_INT32, i)});
        }
    } else if (is_among(call->name, " int float min max abs ")) {
        Call same = *call;
        same.name = call->name[0] == 'i'   ? "T.int32"
                    : call->name[0] == 'f' ? "T.float32"
                                           : string_printf(reader->context, "T.%s", call->name);
        result = tir_call_builtin(reader, &same);
        result.kind =
            result.expr->op == TIR_INTEGER || result.expr->op == TIR_REAL ? ITEM_NUMBER : result.kind;
    } else {
        REFUSE(reader, call->span, "'%s' cannot be called here", call->name);
    }
    return result;
}

Item tir_call_builtin(Reader *reader, const Call *call)
{
    if (strncmp(call->name, "T.", 2) != 0)
        return call_python(reader, call);
    const char *name = call->name + 2;
    if (is_among(name, " Buffer decl_buffer "))
        return (Item){ITEM_BUFFER, call->span, .buffer = tir_declare_buffer(reader, call, "", NULL)};
    if (is_among(name, " meta_var let "))
        return tir_bind(reader, call, "value")[0];
    if (strcmp(name, "target") == 0)
        return tir_bind(reader, call, "target, host=")[0];
    static TirExpr *(*const families[])(Reader *, const Call *, const char *) = {
        call_conversion, call_operator, call_logic, call_mathematics, call_external};
    for (int i = 0; i < COUNT_OF(families); i++) {
        TirExpr *result = families[i](reader, call, name);
        if (result != NULL)
            return tir_item(result, call->span);
    }
    fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, call->span,
            "%s is not a function of TVMScript that gives a value, or not one that tilec supports",
            call->name);
}
