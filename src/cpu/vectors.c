/* Shorthands for building vectors, and the loops around them. */
#include "base/bits.h"
#include "cpu/lowering.h"

#include <stdlib.h>

const Type *vector_type(const Lowering *lowering, const Type *element)
{
    return tile_type(lowering->context, element, 1, &lowering->lanes);
}

Value *as_vector(Lowering *lowering, Value *scalar_or_vector)
{
    return build_broadcast(lowering->builder, scalar_or_vector,
                           vector_type(lowering, scalar_or_vector->type));
}

Value *lane_numbers(Lowering *lowering, DType dtype)
{
    return build_cast(lowering->builder, build_arange(lowering->builder, lowering->lanes), dtype);
}

Value *lanes_below(Lowering *lowering, Value *count)
{
    return build_binary(lowering->builder, OP_LT, lane_numbers(lowering, DTYPE_I32),
                        build_cast(lowering->builder, count, DTYPE_I32));
}

Value *pick_lanes(Lowering *lowering, Value *a, Value *b, const uint8_t *lanes)
{
    Attributes attributes = NO_ATTRIBUTES;
    for (int lane = 0; lane < lowering->lanes; lane++)
        attributes.lanes[lane] = lanes[lane];
    return build_value(lowering->builder, OP_PICK_LANES, a->type, VALUES(a, b), attributes);
}

void exchange_lanes(Lowering *lowering, Value **a, Value **b, int bit)
{
    uint8_t low[MAX_LANES], high[MAX_LANES];
    for (int lane = 0; lane < lowering->lanes; lane++) {
        low[lane] = (uint8_t)(lane & bit ? lowering->lanes + lane - bit : lane);
        high[lane] = (uint8_t)(low[lane] + bit);
    }
    Value *first = pick_lanes(lowering, *a, *b, low);
    *b = pick_lanes(lowering, *a, *b, high);
    *a = first;
}

static Value *mask_vector(Lowering *lowering, Value *mask)
{
    return as_vector(lowering, mask != NULL ? mask : build_bool(lowering->builder, true));
}

Value *load_vector(Lowering *lowering, Value *pointer, Value *mask, Value *other)
{
    const Type *type = vector_type(lowering, pointer->type->pointee);
    mask = mask_vector(lowering, mask);
    other = other == NULL || is_constant(mask, 1) ? build_bits(lowering->builder, type, 0)
                                                  : as_vector(lowering, other);
    return build_value(lowering->builder, OP_VECTOR_LOAD, type, VALUES(pointer, mask, other), NO_ATTRIBUTES);
}

void store_vector(Lowering *lowering, Value *pointer, Value *mask, Value *values, bool streams)
{
    Attributes attributes = NO_ATTRIBUTES;
    attributes.memory.cache = streams ? CACHE_STREAMING : CACHE_DEFAULT;
    build_effect(lowering->builder, OP_VECTOR_STORE,
                 VALUES(pointer, mask_vector(lowering, mask), as_vector(lowering, values)), attributes);
}

bool is_short_stride(int64_t stride)
{
    enum { MAX_STRIDE = 4 };
    return stride != 0 && stride >= -1 && stride <= MAX_STRIDE;
}

/* One of the adjacent vectors that cover a strided one. */
typedef struct Piece {
    int stride, start; /* in elements, from the strided vector's first */
} Piece;

/* The last ends with the last element, so that no piece reaches outside. */
static Piece piece_of(const Lowering *lowering, int stride, int number)
{
    int last = lowering->lanes - 1;
    return (Piece){stride, MIN(number * lowering->lanes, MAX(stride * last, 0) - last)};
}

static Value *piece_address(Lowering *lowering, Value *pointer, Piece piece)
{
    return build_offset(lowering->builder, pointer, build_i64(lowering->builder, piece.start));
}

/* Moves a strided vector's lanes to where they lie in a piece. */
static Value *spread(Lowering *lowering, Value *vector, Piece piece)
{
    uint8_t lanes[MAX_LANES];
    for (int lane = 0; lane < lowering->lanes; lane++)
        lanes[lane] = (uint8_t)((piece.start + lane) / piece.stride);
    return splat_source(vector) != NULL ? vector : pick_lanes(lowering, vector, vector, lanes);
}

static Value *piece_mask(Lowering *lowering, Value *mask, Piece piece)
{
    Builder *builder = lowering->builder;
    Value *places = build_with_integer(builder, OP_ADD, lane_numbers(lowering, DTYPE_U32), abs(piece.start));
    Value *is_element =
        build_with_integer(builder, OP_EQ, build_with_integer(builder, OP_REM, places, abs(piece.stride)), 0);
    return build_binary(builder, OP_AND, is_element, spread(lowering, mask_vector(lowering, mask), piece));
}

Value *load_strided(Lowering *lowering, Value *pointer, int stride, Value *mask, Value *other)
{
    if (stride == 1)
        return load_vector(lowering, pointer, mask, other);
    bool is_masked = mask != NULL && !is_constant(mask, 1);
    Value *loaded = NULL;
    for (int number = 0; number < abs(stride); number++) {
        Piece piece = piece_of(lowering, stride, number);
        Value *part = load_vector(lowering, piece_address(lowering, pointer, piece),
                                  is_masked ? piece_mask(lowering, mask, piece) : NULL, NULL);
        uint8_t lanes[MAX_LANES];
        for (int lane = 0; lane < lowering->lanes; lane++) {
            int place = lane * stride - piece.start;
            lanes[lane] = (uint8_t)(place >= 0 && place < lowering->lanes ? lowering->lanes + place : lane);
        }
        loaded = pick_lanes(lowering, loaded != NULL ? loaded : part, part, lanes);
    }
    return is_masked ? build_select(lowering->builder, mask, loaded, other) : loaded;
}

void store_strided(Lowering *lowering, Value *pointer, int stride, Value *mask, Value *values)
{
    for (int number = 0; number < abs(stride); number++) {
        Piece piece = piece_of(lowering, stride, number);
        store_vector(lowering, piece_address(lowering, pointer, piece),
                     stride == 1 ? mask : piece_mask(lowering, mask, piece),
                     stride == 1 ? values : spread(lowering, as_vector(lowering, values), piece), false);
    }
}

Value *load_word(Builder *builder, Value *words, Value *index)
{
    return build_load(builder, offset_by(builder, words, index), NULL, NULL, (MemoryAttributes){0});
}

void store_word(Builder *builder, Value *words, Value *index, Value *word)
{
    build_store(builder, offset_by(builder, words, index), NULL, word, (MemoryAttributes){0});
}

Value *exchange_word(Builder *builder, Value *words, Value *index, Value *word)
{
    Value *old = load_word(builder, words, index);
    store_word(builder, words, index, word);
    return old;
}

Loop begin_loop(Lowering *lowering, Value *count, int state_count, Value **state)
{
    Loop loop = {build_i64(lowering->builder, 0), count, .state_count = state_count, .state = state};
    if (is_constant(count, 1))
        return loop;
    loop.initial = COPY_ARRAY(lowering->context, Value *, state, state_count);
    loop.body = build_loop_body(lowering->builder, count, state_count, state);
    loop.index = loop.body->arguments.items[0];
    for (int i = 0; i < state_count; i++)
        state[i] = loop.body->arguments.items[i + 1];
    return loop;
}

void end_loop(Lowering *lowering, Loop *loop)
{
    if (loop->body == NULL)
        return;
    build_yield(lowering->builder, loop->state_count, loop->state);
    Op *op = build_for(lowering->builder, loop->count, loop->initial, loop->body, NO_ATTRIBUTES);
    for (int i = 0; i < loop->state_count; i++)
        loop->state[i] = op->results[i];
}

Guard begin_guard(Lowering *lowering, Value *condition)
{
    bool always = condition == NULL || is_constant(condition, 1);
    return (Guard){condition, always ? NULL : build_block(lowering->builder, BLOCK_BRANCH)};
}

void end_guard(Lowering *lowering, Guard guard)
{
    if (guard.block != NULL)
        build_only_if(lowering->builder, guard.condition, guard.block);
}

Value *count_steps(Lowering *lowering, Value *extent, int step)
{
    Builder *builder = lowering->builder;
    Value *rounded = build_cast(builder, build_with_integer(builder, OP_ADD, extent, step - 1), DTYPE_U64);
    return build_cast(builder, build_with_integer(builder, OP_DIV, rounded, step), DTYPE_I64);
}

Loops begin_loops(Lowering *lowering, const Type *shape, const int *steps, const Value *needed, Run *run)
{
    Loops loops = {.count = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        int step = MAX(steps[axis], 1);
        Value *count = step == shape->shape[axis]
                           ? build_i64(lowering->builder, 1)
                           : count_steps(lowering, needed_extent(lowering, needed, shape, axis), step);
        loops.loops[axis] = begin_loop(lowering, count, 0, NULL);
        run->index[axis] = build_with_integer(lowering->builder, OP_MUL, loops.loops[axis].index, step);
    }
    return loops;
}

void end_loops(Lowering *lowering, Loops *loops)
{
    while (loops->count > 0)
        end_loop(lowering, &loops->loops[--loops->count]);
}
