/* Finds accesses outside their tensor, and 32-bit overflow that reaches an address.
 *
 * Testing every lane would cost more than most kernels do. So each access first bounds its addresses by
 * interval arithmetic on scalars, in 64 bits:
 *
 *     x + rows[:, None] * stride + columns     lies in     x + [rows] * [stride] + [columns]
 *
 * Only where that range leaves the tensor, or a 32-bit step may have wrapped, are the lanes looked at, with
 * the mask. That is a tensor's last tile, or a fault. The access keeps its shape for later passes, since its
 * mask only gains one scalar factor. */
#include "check/sites.h"
#include "opt/alias.h"

enum { MAX_FORMULA_OPS = 96 };

typedef struct AddressChecker {
    Checks *checks;
    const AliasTable *aliases;
    Value **begins, **ends; /* i64, for each parameter that is a pointer */
} AddressChecker;

/* Scalars of i64, both inclusive. */
typedef struct Interval {
    Value *low, *high;
} Interval;

/* The arithmetic that leads to one access's addresses. Whatever else feeds it is taken as it comes. */
typedef struct Formula {
    Builder *builder;
    Map intervals, widened; /* by value */
    Map is_step;            /* the values whose ops were followed */
    Value *may_wrap;
} Formula;

static bool is_signed_index(const Value *value)
{
    return value->type->dtype == DTYPE_I32 || value->type->dtype == DTYPE_I64;
}

static bool is_followed(const Value *value)
{
    int64_t amount;
    switch (value->op != NULL ? value->op->opcode : OP_COUNT) {
    case OP_OFFSET:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PERMUTE:
        return true;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
        return is_signed_index(value);
    case OP_SHL:
        return is_signed_index(value) && constant_integer(value->op->operands[1], &amount) && amount >= 0 &&
               amount < 31;
    case OP_CAST:
        return value->type->dtype == DTYPE_I64 && value->op->operands[0]->type->dtype == DTYPE_I32;
    case OP_BITCAST:
        return value->type->dtype == DTYPE_POINTER && value->op->operands[0]->type->dtype == DTYPE_POINTER;
    default:
        return false;
    }
}

static Value *to_i64(Builder *builder, Value *value)
{
    return value->type->dtype == DTYPE_POINTER
               ? build_bitcast(builder, value, scalar_type(builder->context, DTYPE_I64))
               : build_cast(builder, value, DTYPE_I64);
}

static int pointee_bytes(const Value *pointers)
{
    return dtype_bytes(pointers->type->pointee->dtype);
}

/* A followed element-wise op, on i64 operands. */
static Value *apply_wide(Builder *builder, const Op *op, Value *first, Value *second)
{
    if (op->opcode == OP_OFFSET)
        return build_binary(builder, OP_ADD, first,
                            build_with_integer(builder, OP_MUL, second, pointee_bytes(op->results[0])));
    if (op->opcode == OP_NEG)
        return build_unary(builder, OP_NEG, first);
    return op->operand_count == 2 ? build_binary(builder, op->opcode, first, second) : first;
}

/* ---- The quick test ---- */

static Interval interval_of(Formula *formula, Value *value);

static Interval interval_of_op(Formula *formula, const Op *op)
{
    Builder *builder = formula->builder;
    Interval a = interval_of(formula, op->operands[0]);
    Interval b = op->operand_count == 2 ? interval_of(formula, op->operands[1]) : a;
    if (op->opcode == OP_NEG)
        a = (Interval){a.high, a.low};
    if (op->opcode == OP_SUB)
        b = (Interval){b.high, b.low};
    Interval result = {apply_wide(builder, op, a.low, b.low), apply_wide(builder, op, a.high, b.high)};
    if (op->opcode != OP_MUL)
        return result;
    Value *corners[] = {result.high, apply_wide(builder, op, a.low, b.high),
                        apply_wide(builder, op, a.high, b.low)};
    result.high = result.low;
    for (int i = 0; i < COUNT_OF(corners); i++)
        result = (Interval){build_binary(builder, OP_MIN, result.low, corners[i]),
                            build_binary(builder, OP_MAX, result.high, corners[i])};
    return result;
}

/* Past 2^31 a 32-bit value has wrapped. A 64-bit index is held to 2^48, so that sums of bounds do not. */
static void note_wrapping(Formula *formula, const Value *value, Interval interval)
{
    Builder *builder = formula->builder;
    if (value->type->dtype != DTYPE_I32 && dtype_bits(value->type->dtype) != 64)
        return;
    int64_t limit = (int64_t)1 << (value->type->dtype == DTYPE_I32       ? 31
                                   : value->type->dtype == DTYPE_POINTER ? 60
                                                                         : 48);
    Value *is_low = build_with_integer(builder, OP_LT, interval.low, -limit);
    Value *is_high = build_binary(builder, OP_LE, build_i64(builder, limit), interval.high);
    formula->may_wrap =
        build_binary(builder, OP_OR, formula->may_wrap, build_binary(builder, OP_OR, is_low, is_high));
}

static Interval interval_of(Formula *formula, Value *value)
{
    Builder *builder = formula->builder;
    const Interval *known = map_get_pointer(&formula->intervals, value);
    if (known != NULL)
        return *known;
    Interval interval;
    if (defined_by(value, OP_ARANGE) != NULL) {
        interval = (Interval){build_i64(builder, 0), build_i64(builder, value->type->shape[0] - 1)};
    } else if (is_followed(value) && formula->is_step.count < MAX_FORMULA_OPS) {
        map_put_pointer(builder->context, &formula->is_step, value, value);
        interval = interval_of_op(formula, value->op);
        if (value->op->operand_count == 2 || value->op->opcode == OP_NEG)
            note_wrapping(formula, value, interval);
    } else {
        Value *tile = is_signed_index(value) ? value : to_i64(builder, value);
        interval = (Interval){to_i64(builder, build_whole_reduction(builder, OP_MIN, tile)),
                              to_i64(builder, build_whole_reduction(builder, OP_MAX, tile))};
        if (dtype_bits(value->type->dtype) == 64)
            note_wrapping(formula, value, interval);
    }
    map_put_pointer(builder->context, &formula->intervals, value,
                    COPY_ARRAY(builder->context, Interval, &interval, 1));
    return interval;
}

/* Whether every element of `bytes` from `low` to `high` lies in one of the tensors. */
static Value *build_inside(Builder *builder, const AddressChecker *checker, Origins origins, Interval range,
                           int bytes)
{
    Value *inside = build_bool(builder, false);
    for (int i = 0; i < checker->checks->function->parameters.count; i++) {
        if (checker->begins[i] == NULL || (origins & parameter_origin(i)) == 0)
            continue;
        Value *last = build_with_integer(builder, OP_SUB, checker->ends[i], bytes);
        inside = build_binary(builder, OP_OR, inside,
                              build_binary(builder, OP_AND,
                                           build_binary(builder, OP_LE, checker->begins[i], range.low),
                                           build_binary(builder, OP_LE, range.high, last)));
    }
    return inside;
}

/* ---- The exact test ---- */

/* The value as it would be if the formula had been computed in 64 bits. */
static Value *widened(Formula *formula, Value *value)
{
    Builder *builder = formula->builder;
    Value *wide = map_get_pointer(&formula->widened, value);
    if (wide != NULL)
        return wide;
    if (map_get_pointer(&formula->is_step, value) == NULL)
        return to_i64(builder, value);
    const Op *op = value->op;
    Value *first = widened(formula, op->operands[0]);
    if (op_has_trait(op, TRAIT_MOVES_DATA))
        wide = build_value(builder, op->opcode, type_with_dtype(builder->context, value->type, DTYPE_I64), 1,
                           &first, op->attributes);
    else
        wide =
            apply_wide(builder, op, first, op->operand_count == 2 ? widened(formula, op->operands[1]) : NULL);
    map_put_pointer(builder->context, &formula->widened, value, wide);
    return wide;
}

/* The first parameter among the origins, or -1 if they are not all tensors of the launch. */
static int first_tensor(const AddressChecker *checker, Origins origins)
{
    int first = -1;
    Origins others = origins;
    for (int i = checker->checks->function->parameters.count - 1; i >= 0; i--) {
        if (checker->begins[i] != NULL && (origins & parameter_origin(i)) != 0) {
            first = i;
            others &= ~parameter_origin(i);
        }
    }
    return others == 0 && origins != ANY_ORIGIN ? first : -1;
}

static bool check_access(Rewriter *rewriter, const Op *op)
{
    AddressChecker *checker = rewriter->state;
    Builder *builder = &rewriter->builder;
    Origins origins = is_access(op) ? origins_of(checker->aliases, op->operands[0]) : ANY_ORIGIN;
    int parameter = first_tensor(checker, origins);
    if (parameter < 0)
        return false;
    Value **operands = rewritten_operands(rewriter, op), *pointers = operands[0];
    Formula formula = {.builder = builder, .may_wrap = build_bool(builder, false)};
    Value *inside =
        build_inside(builder, checker, origins, interval_of(&formula, pointers), pointee_bytes(pointers));
    Value *is_plain = build_binary(builder, OP_AND, inside, build_not(builder, formula.may_wrap));

    Block *quick = build_block(builder, BLOCK_BRANCH);
    build_yield(builder, VALUES(build_bool(builder, true)));
    Block *exact = build_block(builder, BLOCK_BRANCH);
    Value *actual = to_i64(builder, pointers), *meant = widened(&formula, pointers);
    Value *is_good = build_binary(
        builder, OP_AND, build_binary(builder, OP_EQ, actual, meant),
        build_inside(builder, checker, origins, (Interval){actual, actual}, pointee_bytes(pointers)));
    int site = add_site(checker->checks, (Site){FAULT_ADDRESS, op, pointers->type, parameter});
    Value *is_sound = build_fault_test(
        builder, site, build_binary(builder, OP_AND, operands[1], build_not(builder, is_good)), actual,
        meant);
    build_yield(builder, 1, &is_sound);

    operands[1] =
        build_binary(builder, OP_AND, operands[1], build_if(builder, is_plain, quick, exact)->results[0]);
    if (op->result_count == 0)
        build_effect(builder, op->opcode, op->operand_count, operands, op->attributes);
    else
        rewrite_as(rewriter, op->results[0],
                   build_value(builder, op->opcode, op->results[0]->type, op->operand_count, operands,
                               op->attributes));
    return true;
}

Function *check_addresses(const Function *function, Checks *checks)
{
    Context *context = function->context;
    int count = checks->function->parameters.count;
    AddressChecker checker = {checks, find_origins(function), NEW_ARRAY(context, Value *, count),
                              NEW_ARRAY(context, Value *, count)};
    Rewriter rewriter = rewriter_start(function, check_access, &checker);
    Builder *builder = &rewriter.builder;
    for (int i = 0; i < count; i++) {
        if (function->body->arguments.items[i]->type->dtype != DTYPE_POINTER)
            continue;
        size_t offset = offsetof(CheckState, bounds) + (size_t)i * sizeof(TensorBounds);
        checker.begins[i] =
            to_i64(builder, build_state_load(builder, offset + offsetof(TensorBounds, begin)));
        checker.ends[i] = to_i64(builder, build_state_load(builder, offset + offsetof(TensorBounds, end)));
    }
    FOR_EACH_OP (op, function->body)
        rewrite_op(&rewriter, op);
    return builder->function;
}

/* ---- Without the checker ---- */

static bool is_narrow_index(const Value *index)
{
    while (index->op != NULL && index->op->operand_count == 1 && is_followed(index))
        index = index->op->operands[0];
    return dtype_bits(index->type->dtype) <= 32;
}

typedef struct NarrowSearch {
    const Value *parameter;
    const Op *found;
} NarrowSearch;

static void note_narrow_access(Op *op, void *state)
{
    NarrowSearch *search = state;
    if (!is_access(op) || search->found != NULL)
        return;
    const Value *pointers = op->operands[0];
    bool is_computed = false;
    for (int steps = 0; steps < MAX_FORMULA_OPS && is_followed(pointers);
         steps++, pointers = pointers->op->operands[0]) {
        if (pointers->op->opcode != OP_OFFSET || constant_integer(pointers->op->operands[1], &(int64_t){0}))
            continue;
        if (!is_narrow_index(pointers->op->operands[1]))
            return;
        is_computed = true;
    }
    search->found = pointers == search->parameter && is_computed ? op : NULL;
}

const Op *find_narrow_access(const Function *function, int parameter)
{
    NarrowSearch search = {function->body->arguments.items[parameter]};
    walk_ops(function->body, note_narrow_access, &search);
    return search.found;
}
