/* Turns a kernel's tree into IR. A lane variable is a tile, so whatever uses one is a tile too, and a branch
 * on such a value becomes a mask. Registers are SSA values, carried round the loops that store to them. */
#include "ir/thread.h"
#include "tensorir/lower/lower.h"

#include <string.h>

typedef struct Loaded {
    Value *pointers, *mask, *other, *value;
} Loaded;

typedef struct Emitter {
    Builder builder;
    Context *context;
    TirLibrary library;
    TirStmt *root;
    int rank;   /* of every tile */
    Map values; /* of variables and registers, and the bases of other buffers */
    Value *mask;
    TirBuffers written;
    LIST(Loaded) loaded; /* from buffers that the kernel never writes */
} Emitter;

static const DType ir_dtypes[] = {
    [TILEC_BOOL] = DTYPE_BOOL,          [TILEC_INT8] = DTYPE_I8,
    [TILEC_INT16] = DTYPE_I16,          [TILEC_INT32] = DTYPE_I32,
    [TILEC_INT64] = DTYPE_I64,          [TILEC_UINT8] = DTYPE_U8,
    [TILEC_UINT16] = DTYPE_U16,         [TILEC_UINT32] = DTYPE_U32,
    [TILEC_UINT64] = DTYPE_U64,         [TILEC_FLOAT16] = DTYPE_F16,
    [TILEC_BFLOAT16] = DTYPE_BF16,      [TILEC_FLOAT32] = DTYPE_F32,
    [TILEC_FLOAT64] = DTYPE_F64,        [TILEC_FLOAT8_E4M3] = DTYPE_F8E4M3,
    [TILEC_FLOAT8_E5M2] = DTYPE_F8E5M2,
};

static const Type *type_of(const Emitter *emitter, tilec_dtype dtype)
{
    return scalar_type(emitter->context, ir_dtypes[dtype]);
}

static Value *value_of(const Emitter *emitter, const void *thing)
{
    Value *value = map_get_pointer(&emitter->values, thing);
    ENSURE(emitter->context, value != NULL);
    return value;
}

static void set_value(Emitter *emitter, const void *thing, Value *value)
{
    map_put_pointer(emitter->context, &emitter->values, thing, value);
}

/* ---- Shapes ---- */

static int lane_axis(const Emitter *emitter, const TirExpr *lane)
{
    return emitter->rank == 2 && lane->role == TIR_COLUMN_LANE;
}

static const Type *type_with_lanes(const Emitter *emitter, const Type *element, TirExprs lanes)
{
    int shape[2] = {1, 1};
    FOR_EACH (lane, lanes)
        shape[lane_axis(emitter, lane)] = (int)lane->range.extent->integer;
    return lanes.count == 0 ? element : tile_type(emitter->context, element, emitter->rank, shape);
}

/* Stretches the values, some of which may be NULL, to the shape that they have together. */
static void stretch(Emitter *emitter, int count, Value **values)
{
    int shape[2] = {1, 1}, rank = 0;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; values[i] != NULL && axis < values[i]->type->rank; axis++) {
            shape[axis] = MAX(shape[axis], values[i]->type->shape[axis]);
            rank = emitter->rank;
        }
    }
    for (int i = 0; i < count && rank > 0; i++)
        if (values[i] != NULL)
            values[i] = build_broadcast(&emitter->builder, values[i],
                                        tile_type(emitter->context, values[i]->type, rank, shape));
}

static Value *apply(Emitter *emitter, Opcode opcode, Value *left, Value *right)
{
    Value *both[] = {left, right};
    stretch(emitter, 2, both);
    return opcode == OP_OFFSET ? build_offset(&emitter->builder, both[0], both[1])
                               : build_binary(&emitter->builder, opcode, both[0], both[1]);
}

static Value *choose(Emitter *emitter, Value *condition, Value *then, Value *otherwise)
{
    Value *all[] = {condition, then, otherwise};
    stretch(emitter, 3, all);
    return build_select(&emitter->builder, all[0], all[1], all[2]);
}

/* ---- Memory ---- */

static Value *emit_expression(Emitter *emitter, TirExpr *expr);

/* A term of an address, in 32 bits if it certainly fits. */
static Value *emit_term(Emitter *emitter, TirExpr *term)
{
    TirBounds bounds = tir_bounds(term);
    if (bounds.low < INT32_MIN || bounds.high > INT32_MAX)
        return emit_expression(emitter, tir_simplify(tir_cast(TILEC_INT64, term)));
    const TirSum *sum = tir_sum(term);
    TirExpr *narrow = tir_integer(emitter->context, TILEC_INT32, sum->constant);
    FOR_EACH (part, sum->terms) {
        TirExpr *product = tir_integer(emitter->context, TILEC_INT32, part.scale);
        FOR_EACH (factor, tir_factors(part.atom))
            product = tir_multiply(tir_cast(TILEC_INT32, factor), product);
        narrow = tir_add(product, narrow);
    }
    return emit_expression(emitter, narrow);
}

/* The scalar part of the address goes first, then each part that varies over the lanes, widest first.
 * A single address adds its constant last, so that neighbours share the rest. */
static Value *emit_pointers(Emitter *emitter, TirExpr *element)
{
    TirExpr *address = tir_address(element);
    TirExprs lanes = {0};
    FOR_EACH (variable, tir_find(address, TIR_VARIABLE))
        if (variable->role >= TIR_ROW_LANE)
            LIST_PUSH(emitter->context, &lanes, variable);
    TirLinear linear = tir_linear(address, lanes);
    int64_t constant = lanes.count == 0 ? tir_sum(address)->constant : 0;
    Value *pointers = apply(emitter, OP_OFFSET, value_of(emitter, element->buffer),
                            emit_term(emitter, tir_offset(linear.base, -constant)));
    for (int i = linear.parts.count - 1; i >= 0; i--)
        pointers = apply(
            emitter, OP_OFFSET, pointers,
            emit_term(emitter, tir_multiply(linear.parts.items[i].digit, linear.parts.items[i].stride)));
    return apply(emitter, OP_OFFSET, pointers, build_i64(&emitter->builder, constant));
}

static bool is_in_block_memory(const Emitter *emitter, const TirBuffer *buffer)
{
    return emitter->builder.function->level == LEVEL_THREADS && strcmp(buffer->scope, "global") != 0;
}

static ThreadAccess thread_access(Emitter *emitter, TirExpr *element)
{
    Builder *builder = &emitter->builder;
    TirExpr *address = tir_address(element);
    int64_t constant = tir_sum(address)->constant, size = tir_dtype_bytes(element->dtype);
    Value *index = build_cast(builder, emit_term(emitter, tir_offset(address, -constant)), DTYPE_I32);
    Value *bytes = build_binary(builder, OP_ADD, build_with_integer(builder, OP_MUL, index, size),
                                value_of(emitter, element->buffer));
    return (ThreadAccess){strcmp(element->buffer->scope, "shared") == 0 ? SPACE_SHARED : SPACE_LOCAL,
                          build_with_integer(builder, OP_ADD, bytes, constant * size), emitter->mask, 1};
}

/* `other` is what the lanes outside the mask hold; NULL if it does not matter. */
static Value *emit_load(Emitter *emitter, TirExpr *element, Value *other)
{
    if (strcmp(element->buffer->scope, REGISTER_SCOPE) == 0)
        return value_of(emitter, element->buffer);
    Value *result;
    if (is_in_block_memory(emitter, element->buffer)) {
        build_read(&emitter->builder, thread_access(emitter, element), type_of(emitter, element->dtype),
                   other != NULL ? &other : NULL, &result);
        return result;
    }
    Value *operands[] = {emit_pointers(emitter, element), emitter->mask, other};
    stretch(emitter, 3, operands);
    FOR_EACH (old, emitter->loaded)
        if (old.pointers == operands[0] && old.mask == operands[1] && old.other == operands[2] &&
            builder_sees(&emitter->builder, old.value))
            return old.value;
    result = build_load(&emitter->builder, operands[0], operands[1], operands[2], (MemoryAttributes){0});
    if (!tir_has_buffer(emitter->written, element->buffer))
        LIST_PUSH(emitter->context, &emitter->loaded,
                  (Loaded){operands[0], operands[1], operands[2], result});
    return result;
}

static void emit_store(Emitter *emitter, const TirStmt *store)
{
    TirExpr *element = store->target;
    Value *value = emit_expression(emitter, store->value);
    if (strcmp(element->buffer->scope, REGISTER_SCOPE) == 0) {
        Value *old = value_of(emitter, element->buffer);
        value = emitter->mask != NULL ? choose(emitter, emitter->mask, value, old) : value;
        set_value(emitter, element->buffer, build_broadcast(&emitter->builder, value, old->type));
    } else if (is_in_block_memory(emitter, element->buffer)) {
        build_write(&emitter->builder, thread_access(emitter, element), &value);
    } else {
        Value *operands[] = {emit_pointers(emitter, element), emitter->mask, value};
        stretch(emitter, 3, operands);
        build_store(&emitter->builder, operands[0], operands[1], operands[2], (MemoryAttributes){0});
    }
}

static void emit_allocation(Emitter *emitter, const TirBuffer *buffer)
{
    Builder *builder = &emitter->builder;
    const Type *element = type_of(emitter, buffer->dtype);
    if (strcmp(buffer->scope, REGISTER_SCOPE) == 0) {
        set_value(emitter, buffer, build_bits(builder, type_with_lanes(emitter, element, buffer->lanes), 0));
        return;
    }
    int64_t bytes = round_up(buffer_size(buffer)->integer * tir_dtype_bytes(buffer->dtype), 16);
    if (is_in_block_memory(emitter, buffer)) {
        ThreadBlock *block = &builder->function->block;
        int *used = strcmp(buffer->scope, "shared") == 0 ? &block->shared_bytes : &block->local_bytes;
        set_value(emitter, buffer, build_i32(builder, *used));
        *used += (int)bytes;
    } else {
        set_value(emitter, buffer,
                  build_value(builder, OP_SCRATCH, pointer_type(emitter->context, element), 0, NULL,
                              (Attributes){.bytes = bytes}));
    }
}

/* ---- Expressions ---- */

static Value *emit_variable(Emitter *emitter, TirExpr *variable)
{
    Builder *builder = &emitter->builder;
    if (variable->role == TIR_ORDINARY)
        return value_of(emitter, variable);
    if (variable->role == TIR_PROGRAM_INDEX)
        return build_program_id(builder, 0);
    if (variable->role < TIR_ROW_LANE)
        return build_thread_index(builder, (int)(variable->role - TIR_THREAD_X));
    const Type *type = type_with_lanes(emitter, type_of(emitter, TILEC_INT32), TIR_LIST(variable));
    return build_reshape(builder, build_arange(builder, (int)variable->range.extent->integer), type->rank,
                         type->shape);
}

static Value *call_library(Emitter *emitter, const char *name, int count, Value **arguments)
{
    Builder *builder = &emitter->builder;
    DType dtype = arguments[0]->type->dtype;
    stretch(emitter, count, arguments);
    for (int i = 0; i < count && dtype_is_float(dtype) && dtype_bits(dtype) < 32; i++)
        arguments[i] = build_cast(builder, arguments[i], DTYPE_F32);
    Value *result = emitter->library.call(emitter->library.state, builder, name, count, arguments);
    return build_cast(builder, result, dtype);
}

static Value *emit_floor_division(Emitter *emitter, TirExpr *expr, Value *left, Value *right)
{
    Builder *builder = &emitter->builder;
    bool is_quotient = expr->op == TIR_FLOOR_DIVIDE;
    TirExpr *divisor = expr->operands.items[1];
    if (tir_is_float(expr->dtype)) {
        Value *quotient = build_unary(builder, OP_FLOOR, apply(emitter, OP_DIV, left, right));
        return is_quotient ? quotient : apply(emitter, OP_SUB, left, apply(emitter, OP_MUL, quotient, right));
    }
    if (divisor->op == TIR_INTEGER && divisor->integer > 0 && is_power_of_two((uint64_t)divisor->integer))
        return is_quotient ? build_with_integer(builder, OP_SHR, left, log2_of((uint64_t)divisor->integer))
                           : build_with_integer(builder, OP_AND, left, divisor->integer - 1);
    if (!tir_is_signed(expr->dtype) ||
        (tir_bounds(expr->operands.items[0]).low >= 0 && tir_bounds(divisor).low >= 0))
        return apply(emitter, is_quotient ? OP_DIV : OP_REM, left, right);
    Value *remainder = apply(emitter, OP_REM, left, right);
    Value *is_off = apply(emitter, OP_AND, build_with_integer(builder, OP_NE, remainder, 0),
                          build_with_integer(builder, OP_LT, apply(emitter, OP_XOR, remainder, right), 0));
    if (is_quotient)
        return apply(emitter, OP_SUB, apply(emitter, OP_DIV, left, right),
                     build_cast(builder, is_off, remainder->type->dtype));
    return choose(emitter, is_off, apply(emitter, OP_ADD, remainder, right), remainder);
}

static Opcode opcode_of(TirOperator op)
{
    static const Opcode opcodes[TIR_OPERATOR_COUNT] = {
        [TIR_OR] = OP_OR,
        [TIR_AND] = OP_AND,
        [TIR_EQUAL] = OP_EQ,
        [TIR_NOT_EQUAL] = OP_NE,
        [TIR_LESS] = OP_LT,
        [TIR_LESS_EQUAL] = OP_LE,
        [TIR_GREATER] = OP_LT,
        [TIR_GREATER_EQUAL] = OP_LE,
        [TIR_BIT_OR] = OP_OR,
        [TIR_BIT_XOR] = OP_XOR,
        [TIR_BIT_AND] = OP_AND,
        [TIR_SHIFT_LEFT] = OP_SHL,
        [TIR_SHIFT_RIGHT] = OP_SHR,
        [TIR_ADD] = OP_ADD,
        [TIR_SUBTRACT] = OP_SUB,
        [TIR_MULTIPLY] = OP_MUL,
        [TIR_DIVIDE] = OP_DIV,
        [TIR_TRUNCATED_DIVIDE] = OP_DIV,
        [TIR_TRUNCATED_MODULO] = OP_REM,
        [TIR_MIN] = OP_MIN,
        [TIR_MAX] = OP_MAX,
    };
    return opcodes[op];
}

/* Evaluates `expr` with its loads confined to where a condition holds. */
static Value *emit_under(Emitter *emitter, Value *condition, TirExpr *expr)
{
    Value *outer = emitter->mask;
    emitter->mask = outer != NULL ? apply(emitter, OP_AND, outer, condition) : condition;
    Value *value = emit_expression(emitter, expr);
    emitter->mask = outer;
    return value;
}

static Value *emit_choice(Emitter *emitter, TirExpr *expr)
{
    TirExpr *then = expr->operands.items[1], *otherwise = expr->operands.items[2];
    Value *condition = emit_expression(emitter, expr->operands.items[0]);
    if (then->op == TIR_ELEMENT && otherwise->operands.count == 0 && otherwise->op <= TIR_REAL &&
        emitter->mask == NULL && strcmp(then->buffer->scope, REGISTER_SCOPE) != 0) {
        emitter->mask = condition;
        bool is_zero = otherwise->integer == 0 && memcmp(&otherwise->real, &(double){0}, sizeof(double)) == 0;
        Value *value = emit_load(emitter, then, is_zero ? NULL : emit_expression(emitter, otherwise));
        emitter->mask = NULL;
        return value;
    }
    Value *first = emit_under(emitter, condition, then);
    return choose(emitter, condition, first,
                  emit_under(emitter, build_not(&emitter->builder, condition), otherwise));
}

/* The operations on whole tiles that raising writes: tile_dot(a, b, sum, depth lane) and, for a sum, product,
 * minimum or maximum, tile_reduce(tile, lane, the operator's number). */
static Value *emit_tile_call(Emitter *emitter, TirExpr *call)
{
    Builder *builder = &emitter->builder;
    TirExpr **operands = call->operands.items;
    Value *first = emit_expression(emitter, operands[0]);
    if (strcmp(call->name, "tile_reduce") == 0) {
        int axis = lane_axis(emitter, operands[1]);
        Value *result =
            build_combined(builder, OP_REDUCE, opcode_of((TirOperator)operands[2]->integer), first, axis);
        return emitter->rank == 2 ? build_expand_dims(builder, result, axis) : result;
    }
    Value *second = emit_expression(emitter, operands[1]), *sum = emit_expression(emitter, operands[2]);
    int depth = (int)operands[3]->range.extent->integer;
    first = build_broadcast(builder, first,
                            tile_type(emitter->context, first->type, 2, (int[]){sum->type->shape[0], depth}));
    second = build_broadcast(
        builder, second, tile_type(emitter->context, second->type, 2, (int[]){depth, sum->type->shape[1]}));
    return build_value(builder, OP_DOT, sum->type, VALUES(first, second, sum),
                       (Attributes){.precision = DOT_IEEE});
}

static Value *emit_call(Emitter *emitter, TirExpr *call)
{
    static const struct {
        const char *name;
        Opcode opcode;
    } direct[] = {{"abs", OP_ABS},
                  {"sqrt", OP_SQRT},
                  {"floor", OP_FLOOR},
                  {"ceil", OP_CEIL},
                  {"trunc", OP_TRUNCATE},
                  {"round", OP_ROUND_EVEN},
                  {"nearbyint", OP_ROUND_EVEN},
                  {"popcount", OP_COUNT_ONES},
                  {"clz", OP_LEADING_ZEROS}};
    Builder *builder = &emitter->builder;
    const char *name = call->name;
    if (strncmp(name, "tile_", 5) == 0)
        return emit_tile_call(emitter, call);
    Value *arguments[3];
    for (int i = 0; i < call->operands.count; i++)
        arguments[i] = emit_expression(emitter, call->operands.items[i]);
    Value *x = arguments[0];
    for (int i = 0; i < COUNT_OF(direct); i++)
        if (strcmp(name, direct[i].name) == 0)
            return i >= 2 && i <= 6 && !tir_is_float(call->dtype) ? x
                                                                  : build_unary(builder, direct[i].opcode, x);
    if (strcmp(name, "reinterpret") == 0)
        return build_bitcast(builder, x, type_of(emitter, call->dtype));
    if (strcmp(name, "isnan") == 0)
        return build_binary(builder, OP_NE, x, x);
    if (strcmp(name, "isinf") == 0 || strcmp(name, "isfinite") == 0)
        return apply(emitter, name[2] == 'i' ? OP_EQ : OP_LT,
                     build_unary(builder, OP_ABS, build_cast(builder, x, MAX(x->type->dtype, DTYPE_F32))),
                     build_float(builder, scalar_type(emitter->context, MAX(x->type->dtype, DTYPE_F32)),
                                 __builtin_inf()));
    if (strcmp(name, "sigmoid") == 0) {
        Value *one = build_float(builder, x->type, 1), *negated = build_unary(builder, OP_NEG, x);
        return build_binary(builder, OP_DIV, one,
                            build_binary(builder, OP_ADD, one, call_library(emitter, "exp", 1, &negated)));
    }
    if (strcmp(name, "ldexp") == 0)
        return apply(emitter, OP_SCALE, x, arguments[1]);
    return call_library(emitter, name, call->operands.count, arguments);
}

static Value *emit_expression(Emitter *emitter, TirExpr *expr)
{
    Builder *builder = &emitter->builder;
    TirExpr **operands = expr->operands.items;
    switch (expr->op) {
    case TIR_INTEGER:
        return build_bits(builder, type_of(emitter, expr->dtype),
                          (uint64_t)expr->integer & low_bits(tir_dtype_bits(expr->dtype)));
    case TIR_REAL:
        return build_float(builder, type_of(emitter, expr->dtype), expr->real);
    case TIR_VARIABLE:
        return emit_variable(emitter, expr);
    case TIR_ELEMENT:
        return emit_load(emitter, expr, NULL);
    case TIR_CAST:
        return build_cast(builder, emit_expression(emitter, operands[0]), ir_dtypes[expr->dtype]);
    case TIR_CALL:
        return emit_call(emitter, expr);
    case TIR_NOT:
    case TIR_BIT_NOT:
        return build_not(builder, emit_expression(emitter, operands[0]));
    case TIR_IF_THEN_ELSE:
        return emit_choice(emitter, expr);
    case TIR_SELECT: {
        Value *condition = emit_expression(emitter, operands[0]),
              *then = emit_expression(emitter, operands[1]);
        return choose(emitter, condition, then, emit_expression(emitter, operands[2]));
    }
    default:
        break;
    }
    Value *left = emit_expression(emitter, operands[0]);
    bool is_lazy = (expr->op == TIR_AND || expr->op == TIR_OR) && tir_reads_memory(operands[1]);
    Value *right =
        is_lazy ? emit_under(emitter, expr->op == TIR_AND ? left : build_not(builder, left), operands[1])
                : emit_expression(emitter, operands[1]);
    if (expr->op == TIR_FLOOR_DIVIDE || expr->op == TIR_FLOOR_MODULO)
        return emit_floor_division(emitter, expr, left, right);
    if (expr->op == TIR_TRUNCATED_MODULO && tir_is_float(expr->dtype))
        return call_library(emitter, "fmod", 2, (Value *[]){left, right});
    bool swaps = expr->op == TIR_GREATER || expr->op == TIR_GREATER_EQUAL;
    return apply(emitter, opcode_of(expr->op), swaps ? right : left, swaps ? left : right);
}

/* ---- Statements ---- */

static void emit_statements(Emitter *emitter, TirStmts statements);

/* The registers from outside a statement that it stores to. */
static TirBuffers registers_changed(TirStmt *statement)
{
    TirBuffers changed = {0}, own = buffers_allocated_in(statement);
    FOR_EACH (store, tir_walk_kind(statement, TIR_STORE)) {
        TirBuffer *buffer = store->target->buffer;
        if (strcmp(buffer->scope, REGISTER_SCOPE) == 0 && !tir_has_buffer(own, buffer) &&
            !tir_has_buffer(changed, buffer))
            LIST_PUSH(statement->context, &changed, buffer);
    }
    return changed;
}

/* The registers' values, with room for one more before them. */
static Value **current_values(const Emitter *emitter, TirBuffers registers)
{
    Value **values = NEW_ARRAY(emitter->context, Value *, registers.count + 1) + 1;
    for (int i = 0; i < registers.count; i++)
        values[i] = value_of(emitter, registers.items[i]);
    return values;
}

static void set_values(Emitter *emitter, TirBuffers registers, Value *const *values)
{
    for (int i = 0; i < registers.count; i++)
        set_value(emitter, registers.items[i], values[i]);
}

static void emit_repeat(Emitter *emitter, TirStmt *loop, TirBuffers changed)
{
    Value **initial = current_values(emitter, changed);
    Block *body = build_loop_body(&emitter->builder, NULL, changed.count, initial);
    set_values(emitter, changed, body->arguments.items);
    emit_statements(emitter, loop->body);
    Value **next = current_values(emitter, changed);
    next[-1] = emit_expression(emitter, loop->value);
    build_yield(&emitter->builder, changed.count + 1, next - 1);
    set_values(emitter, changed, build_repeat(&emitter->builder, initial, body)->results);
}

static void emit_branch(Emitter *emitter, TirStmt *branch)
{
    Builder *builder = &emitter->builder;
    Value *condition = emit_expression(emitter, branch->value), *outer = emitter->mask;
    if (!type_is_scalar(condition->type)) {
        for (int arm = 0; arm < 2; arm++) {
            Value *taken = arm == 0 ? condition : build_not(builder, condition);
            emitter->mask = outer != NULL ? apply(emitter, OP_AND, outer, taken) : taken;
            emit_statements(emitter, arm == 0 ? branch->body : branch->other);
        }
        emitter->mask = outer;
        return;
    }
    TirBuffers changed = registers_changed(branch);
    Value **before = current_values(emitter, changed);
    Block *arms[2];
    for (int arm = 0; arm < 2; arm++) {
        set_values(emitter, changed, before);
        arms[arm] = build_block(builder, BLOCK_BRANCH);
        if (arm == 0 && branch->kind == TIR_WHILE)
            emit_repeat(emitter, branch, changed);
        else
            emit_statements(emitter, arm == 0 ? branch->body : branch->other);
        build_yield(builder, changed.count, current_values(emitter, changed));
    }
    set_values(emitter, changed, build_if(builder, condition, arms[0], arms[1])->results);
}

static void emit_loop(Emitter *emitter, TirStmt *loop)
{
    Builder *builder = &emitter->builder;
    TirExpr *extent = loop->target->range.extent;
    Value *count = emit_expression(
        emitter, tir_bounds(extent).low < 0 ? tir_binary(TIR_MAX, extent, tir_like(extent, 0)) : extent);
    count = build_cast(builder, count, ir_dtypes[loop->target->dtype]);
    TirBuffers changed = registers_changed(loop);
    Value **initial = current_values(emitter, changed);
    Block *body = build_loop_body(builder, count, changed.count, initial);
    set_value(emitter, loop->target, body->arguments.items[0]);
    set_values(emitter, changed, body->arguments.items + 1);
    emit_statements(emitter, loop->body);
    build_yield(builder, changed.count, current_values(emitter, changed));
    set_values(emitter, changed, build_for(builder, count, initial, body, NO_ATTRIBUTES)->results);
}

static void emit_assertion(Emitter *emitter, const TirStmt *assertion)
{
    Value *holds = emit_expression(emitter, assertion->value);
    if (emitter->mask != NULL)
        holds = apply(emitter, OP_OR, holds, build_not(&emitter->builder, emitter->mask));
    build_effect(&emitter->builder, OP_ASSERT, VALUES(holds), (Attributes){.message = assertion->name});
}

static void emit_statements(Emitter *emitter, TirStmts statements)
{
    FOR_EACH (statement, statements) {
        if (statement->span.source != NULL)
            emitter->builder.span = statement->span;
        if (statement->kind == TIR_STORE)
            emit_store(emitter, statement);
        else if (statement->kind == TIR_ALLOCATE)
            emit_allocation(emitter, statement->buffers.items[0]);
        else if (statement->kind == TIR_IF || statement->kind == TIR_WHILE)
            emit_branch(emitter, statement);
        else if (statement->kind == TIR_LOOP)
            emit_loop(emitter, statement);
        else if (statement->kind == TIR_ASSERT)
            emit_assertion(emitter, statement);
        else if (statement->kind == TIR_BARRIER)
            build_effect(&emitter->builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
    }
}

static int tile_rank(TirStmt *root)
{
    unsigned roles = 0;
    FOR_EACH (statement, tir_walk(root)) {
        FOR_EACH (slot, tir_slots(statement))
            FOR_EACH (variable, tir_find(*slot, TIR_VARIABLE))
                roles |= 1U << variable->role;
        FOR_EACH (buffer, statement->buffers)
            FOR_EACH (lane, buffer->lanes)
                roles |= 1U << lane->role;
    }
    return (roles >> TIR_ROW_LANE & 1) && (roles >> TIR_COLUMN_LANE & 1) ? 2 : 1;
}

Function *tir_emit(Context *context, const TirKernel *kernel, TirLibrary library, bool may_fuse)
{
    TirFunction *tree = tir_clone(context, kernel->function);
    Function *function = function_create(context, tree->name, tree->span);
    function->options = (KernelOptions){
        .warp_count = kernel->warp_count, .stage_count = kernel->stage_count, .cluster_size = 1};
    if (kernel->threads[0] > 0) {
        function->level = LEVEL_THREADS;
        memcpy(function->block.threads, kernel->threads, sizeof kernel->threads);
        function->options.warp_count =
            (int)divide_up((int64_t)kernel->threads[0] * kernel->threads[1] * kernel->threads[2], 32);
    }
    Emitter emitter = {builder_at_end(function), context, library, tree->root, tile_rank(tree->root)};
    emitter.builder.span = tree->span;
    emitter.builder.may_fuse = may_fuse;
    FOR_EACH (parameter, tree->parameters) {
        const TirBuffer *buffer = parameter.buffer;
        const Type *type = buffer != NULL ? pointer_type(context, type_of(&emitter, buffer->dtype))
                                          : type_of(&emitter, parameter.variable->dtype);
        set_value(&emitter, buffer != NULL ? (const void *)buffer : parameter.variable,
                  function_add_parameter(function, type, (Parameter){parameter.variable->name}));
    }
    FOR_EACH (store, tir_walk_kind(tree->root, TIR_STORE))
        if (!tir_has_buffer(emitter.written, store->target->buffer))
            LIST_PUSH(context, &emitter.written, store->target->buffer);
    emit_statements(&emitter, tree->root->body);
    return function;
}
