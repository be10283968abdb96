/* The type rules of the ops in ops.h. */
#include "ir/rules.h"

static const Type *operand(const Op *op, int index)
{
    return op->operands[index]->type;
}

static const Type *only_result(Context *context, const Op *op)
{
    REQUIRE(op->result_count == 1);
    return op->results[0]->type;
}

static bool lined_up(const Type *a, const Type *b)
{
    return same_shape(a, b) && a->layout == b->layout;
}

static bool same_elements(const Type *a, const Type *b)
{
    return a->dtype == b->dtype && a->pointee == b->pointee;
}

static bool is_scalar_of(const Type *type, DType dtype)
{
    return type_is_scalar(type) && type->dtype == dtype;
}

/* ---- Element-wise ops ---- */

static const Type *check_elementwise(Context *context, const Op *op)
{
    const Type *result = only_result(context, op);
    for (int i = 0; i < op->operand_count; i++)
        REQUIRE(operand(op, i)->kind == TYPE_TILE && lined_up(operand(op, i), result));
    return result;
}

void check_numbers(Context *context, const Op *op)
{
    const Type *result = check_elementwise(context, op);
    REQUIRE(result->dtype != DTYPE_POINTER);
    for (int i = 0; i < op->operand_count; i++)
        REQUIRE(operand(op, i) == result);
}

void check_floats(Context *context, const Op *op)
{
    check_numbers(context, op);
    REQUIRE(dtype_is_float(operand(op, 0)->dtype));
}

void check_integers(Context *context, const Op *op)
{
    check_numbers(context, op);
    REQUIRE(dtype_is_integer(operand(op, 0)->dtype));
}

void check_comparison(Context *context, const Op *op)
{
    REQUIRE(check_elementwise(context, op)->dtype == DTYPE_BOOL);
    REQUIRE(operand(op, 0)->dtype == operand(op, 1)->dtype);
}

void check_select(Context *context, const Op *op)
{
    const Type *result = check_elementwise(context, op);
    REQUIRE(operand(op, 0)->dtype == DTYPE_BOOL && operand(op, 1) == result && operand(op, 2) == result);
}

void check_cast(Context *context, const Op *op)
{
    REQUIRE(check_elementwise(context, op)->dtype != DTYPE_POINTER && operand(op, 0)->dtype != DTYPE_POINTER);
}

void check_bitcast(Context *context, const Op *op)
{
    REQUIRE(dtype_bits(check_elementwise(context, op)->dtype) == dtype_bits(operand(op, 0)->dtype));
}

void check_offset(Context *context, const Op *op)
{
    REQUIRE(check_elementwise(context, op) == operand(op, 0));
    REQUIRE(operand(op, 0)->dtype == DTYPE_POINTER && dtype_is_integer(operand(op, 1)->dtype));
}

void check_hint(Context *context, const Op *op)
{
    Hint hint = op->attributes.hint;
    REQUIRE(check_elementwise(context, op) == operand(op, 0));
    REQUIRE(hint.axis == 0 || (hint.axis > 0 && hint.axis < operand(op, 0)->rank));
}

/* ---- Tiles ---- */

void check_scalar_source(Context *context, const Op *op)
{
    REQUIRE(type_is_scalar(only_result(context, op)));
}

void check_arange(Context *context, const Op *op)
{
    const Type *result = only_result(context, op);
    REQUIRE(result->rank == 1 && result->dtype == DTYPE_I32);
}

void check_broadcast(Context *context, const Op *op)
{
    const Type *result = only_result(context, op), *source = operand(op, 0);
    REQUIRE(same_elements(source, result) && (source->rank == 0 || source->rank == result->rank));
    for (int axis = 0; axis < source->rank; axis++)
        REQUIRE(source->shape[axis] == 1 || source->shape[axis] == result->shape[axis]);
}

void check_reshape(Context *context, const Op *op)
{
    const Type *result = only_result(context, op);
    REQUIRE(same_elements(operand(op, 0), result) && element_count(operand(op, 0)) == element_count(result));
}

void check_permute(Context *context, const Op *op)
{
    const Type *result = only_result(context, op), *source = operand(op, 0);
    unsigned seen = 0;
    REQUIRE(same_elements(source, result) && source->rank == result->rank);
    for (int axis = 0; axis < result->rank; axis++) {
        int from = op->attributes.order[axis];
        REQUIRE(from < source->rank && !(seen >> from & 1) && result->shape[axis] == source->shape[from]);
        seen |= 1U << from;
    }
}

static void check_pair(Context *context, const Op *op, Value *const *halves, const Type *whole)
{
    REQUIRE(halves[0]->type == halves[1]->type && same_elements(halves[0]->type, whole));
    REQUIRE(whole->rank > 0 && whole->shape[whole->rank - 1] == 2);
    REQUIRE(same_shape(type_without_axis(context, whole, whole->rank - 1), halves[0]->type));
}

void check_join(Context *context, const Op *op)
{
    check_pair(context, op, op->operands, only_result(context, op));
}

void check_split(Context *context, const Op *op)
{
    REQUIRE(op->result_count == 2);
    check_pair(context, op, op->results, operand(op, 0));
}

void check_gather(Context *context, const Op *op)
{
    const Type *result = only_result(context, op), *source = operand(op, 0), *indices = operand(op, 1);
    REQUIRE(same_elements(source, result) && same_shape(indices, result) && dtype_is_integer(indices->dtype));
    REQUIRE(source->rank == result->rank && op->attributes.axis >= 0 && op->attributes.axis < result->rank);
    for (int axis = 0; axis < result->rank; axis++)
        REQUIRE(axis == op->attributes.axis || source->shape[axis] == result->shape[axis]);
}

void check_histogram(Context *context, const Op *op)
{
    const Type *result = only_result(context, op);
    REQUIRE(result->rank == 1 && result->dtype == DTYPE_I32);
    REQUIRE(operand(op, 0)->rank == 1 && dtype_is_integer(operand(op, 0)->dtype));
    REQUIRE(operand(op, 1)->dtype == DTYPE_BOOL && lined_up(operand(op, 0), operand(op, 1)));
}

/* A block of scalars that takes each operand's element `copies` times over, and yields the results'. */
static void check_scalar_block(Context *context, const Op *op, int copies)
{
    REQUIRE(op->operand_count > 0 && op->block_count == 1);
    const ValueList *arguments = &op->blocks[0]->arguments;
    const Op *yield = block_yield(op->blocks[0]);
    REQUIRE(arguments->count == copies * op->operand_count && yield->operand_count == op->result_count);
    for (int i = 0; i < arguments->count; i++) {
        REQUIRE(lined_up(operand(op, i % op->operand_count), operand(op, 0)));
        REQUIRE(arguments->items[i]->type == element_type(context, operand(op, i % op->operand_count)));
    }
    for (int i = 0; i < op->result_count; i++)
        REQUIRE(operand(yield, i) == element_type(context, op->results[i]->type));
}

static void check_combiner(Context *context, const Op *op)
{
    check_scalar_block(context, op, 2);
    REQUIRE(op->result_count == op->operand_count);
    REQUIRE(op->attributes.axis >= 0 && op->attributes.axis < operand(op, 0)->rank);
}

void check_reduce(Context *context, const Op *op)
{
    check_combiner(context, op);
    for (int i = 0; i < op->result_count; i++) {
        const Type *expected = type_without_axis(context, operand(op, i), op->attributes.axis);
        REQUIRE(same_elements(op->results[i]->type, expected) && same_shape(op->results[i]->type, expected));
    }
}

void check_scan(Context *context, const Op *op)
{
    check_combiner(context, op);
    for (int i = 0; i < op->result_count; i++)
        REQUIRE(op->results[i]->type == operand(op, i));
}

void check_map(Context *context, const Op *op)
{
    check_scalar_block(context, op, 1);
    for (int i = 0; i < op->result_count; i++)
        REQUIRE(lined_up(op->results[i]->type, operand(op, 0)));
}

void check_dot(Context *context, const Op *op)
{
    const Type *a = operand(op, 0), *b = operand(op, 1), *c = operand(op, 2);
    int rows = c->rank - 2, columns = c->rank - 1;
    REQUIRE(only_result(context, op) == c && (c->rank == 2 || c->rank == 3));
    REQUIRE(a->rank == c->rank && b->rank == c->rank && a->shape[columns] == b->shape[rows]);
    REQUIRE(a->shape[rows] == c->shape[rows] && b->shape[columns] == c->shape[columns]);
    REQUIRE(c->rank == 2 || (a->shape[0] == c->shape[0] && b->shape[0] == c->shape[0]));
    REQUIRE(dtype_is_float(a->dtype) == dtype_is_float(c->dtype) &&
            dtype_bits(a->dtype) == dtype_bits(b->dtype));
}

/* ---- Memory ---- */

void check_store(Context *context, const Op *op)
{
    const Type *pointers = operand(op, 0);
    REQUIRE(pointers->dtype == DTYPE_POINTER && operand(op, 1)->dtype == DTYPE_BOOL);
    for (int i = 1; i < op->operand_count; i++) {
        REQUIRE(lined_up(operand(op, i), pointers));
        REQUIRE(i == 1 || same_elements(operand(op, i), pointers->pointee));
    }
}

void check_load(Context *context, const Op *op)
{
    check_store(context, op);
    REQUIRE(only_result(context, op) == operand(op, 2));
}

void check_atomic(Context *context, const Op *op)
{
    check_load(context, op);
    AtomicKind kind = op->opcode == OP_ATOMIC ? op->attributes.memory.atomic : ATOMIC_EXCHANGE;
    REQUIRE(!dtype_is_float(operand(op, 2)->dtype) ||
            (kind != ATOMIC_AND && kind != ATOMIC_OR && kind != ATOMIC_XOR));
}

void check_block_access(Context *context, const Op *op)
{
    REQUIRE(op->operand_count >= 2 && is_scalar_of(operand(op, 0), DTYPE_POINTER));
    const Type *tile = op->opcode == OP_BLOCK_LOAD ? only_result(context, op) : operand(op, 1);
    REQUIRE(op->operand_count == 2 + 3 * tile->rank);
    REQUIRE(same_elements(tile, operand(op, 0)->pointee) && same_elements(tile, operand(op, 1)));
    for (int i = 2; i < op->operand_count; i++)
        REQUIRE(is_scalar_of(operand(op, i), DTYPE_I64));
}

/* ---- Control ---- */

void check_if(Context *context, const Op *op)
{
    REQUIRE(is_scalar_of(operand(op, 0), DTYPE_BOOL) && op->block_count == 2);
    for (int arm = 0; arm < 2; arm++) {
        const Op *yield = block_yield(op->blocks[arm]);
        REQUIRE(op->blocks[arm]->arguments.count == 0 && yield->operand_count == op->result_count);
        for (int i = 0; i < op->result_count; i++)
            REQUIRE(operand(yield, i) == op->results[i]->type);
    }
}

static void check_loop(Context *context, const Op *op)
{
    REQUIRE(op->block_count == 1 && op->operand_count == op->result_count + (op->opcode == OP_FOR));
    REQUIRE(op->blocks[0]->arguments.count == op->operand_count);
    REQUIRE(block_yield(op->blocks[0])->operand_count == op->result_count + (op->opcode == OP_REPEAT));
    for (int i = 0; i < op->result_count; i++) {
        const Type *type = op->results[i]->type;
        REQUIRE(loop_initial(op, i)->type == type && loop_carried(op, i)->type == type);
        REQUIRE(loop_next(op, i)->type == type);
    }
}

void check_for(Context *context, const Op *op)
{
    check_loop(context, op);
    const Type *count = operand(op, 0);
    REQUIRE(type_is_scalar(count) && dtype_is_integer(count->dtype) && dtype_bits(count->dtype) >= 32);
    REQUIRE(op->blocks[0]->arguments.items[0]->type == count);
}

void check_repeat(Context *context, const Op *op)
{
    check_loop(context, op);
    REQUIRE(is_scalar_of(operand(block_yield(op->blocks[0]), 0), DTYPE_BOOL));
}

void check_claim(Context *context, const Op *op)
{
    REQUIRE(operand(op, 0)->dtype == DTYPE_BOOL);
}
