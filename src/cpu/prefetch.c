/* Fetches what a load will read the next time that it runs, while the core is busy with what it read this
 * time.
 *
 * A kernel alternates between waiting for a tile and working on it, and the hardware's prefetchers only help
 * during the first. A load usually moves by the same distance each time, whether a loop or the next program
 * moves it, so that distance is measured as the code runs. A wrong guess costs only time. */
#include "base/bits.h"
#include "cpu/lowering.h"

static Value *first_address(Lowering *lowering, const Op *load, const Run *run)
{
    Value *pointer = elements_at(open_scope(lowering, NULL), load->operands[0], run);
    return build_bitcast(lowering->builder, pointer, scalar_type(lowering->context, DTYPE_I64));
}

/* Puts a value in a word of scratch and gives what was there. */
static Value *exchange(Builder *builder, Value *words, int index, Value *value)
{
    Value *word = build_offset(builder, words, build_i64(builder, index));
    Value *old = build_load(builder, word, NULL, NULL, (MemoryAttributes){0});
    build_store(builder, word, NULL, value, (MemoryAttributes){0});
    return old;
}

/* The last distance that was seen twice running. One jump, as from a loop's end to its start, leaves it as it
 * is. */
void measure_motion(Lowering *lowering, const Op *load)
{
    Builder *builder = lowering->builder;
    const Type *type = load->results[0]->type;
    if (!lowering->plan.tiles[load->operands[0]->id].is_free ||
        adjacent_axis(lowering->facts, load->operands[0]) == NO_AXIS)
        return;
    Run origin = {.axis = NO_AXIS};
    for (int axis = 0; axis < type->rank; axis++)
        origin.index[axis] = build_i64(builder, 0);
    Value *words = allocate_lasting(lowering, scalar_type(lowering->context, DTYPE_I64), 3);
    Value *address = first_address(lowering, load, &origin);
    Value *distance = build_binary(builder, OP_SUB, address, exchange(builder, words, 0, address));
    Value *repeats = build_binary(builder, OP_EQ, distance, exchange(builder, words, 1, distance));
    Value *trusted = build_offset(builder, words, build_i64(builder, 2));
    build_store(builder, trusted, repeats, distance, (MemoryAttributes){0});
    lowering->motions[load->results[0]->id] = build_load(builder, trusted, NULL, NULL, (MemoryAttributes){0});
}

static void prefetch(Builder *builder, Value *address)
{
    Attributes attributes = NO_ATTRIBUTES;
    attributes.memory.cache = CACHE_GLOBAL;
    build_effect(builder, OP_PREFETCH, 1, &address, attributes);
}

void prefetch_successor(Lowering *lowering, const Op *load, Value *pointer)
{
    Builder *builder = lowering->builder;
    remark(lowering->context, load->span, "prefetches what it will load next time");
    Value *address = build_bitcast(builder, pointer, scalar_type(lowering->context, DTYPE_I64));
    address = build_binary(builder, OP_ADD, address, lowering->motions[load->results[0]->id]);
    for (int offset = 0; offset < lowering->lanes * dtype_bytes(pointer->type->pointee->dtype);
         offset += LINE_BYTES)
        prefetch(builder, build_with_integer(builder, OP_ADD, address, offset));
}

/* ---- For products, whose loops do not have the shape of their loads ---- */

typedef LIST(const Op *) LoadList;

static void find_moving_loads(Lowering *lowering, const Value *tile, const Block *block, int depth,
                              LoadList *loads)
{
    const Op *op = tile->op;
    if (op == NULL || op->parent != block || depth == 0 || !can_be_lazy(op))
        return;
    for (int i = 0; i < loads->count; i++)
        if (loads->items[i] == op)
            return;
    if (lowering->motions[tile->id] != NULL)
        LIST_PUSH(lowering->context, loads, op);
    for (int i = 0; i < op->operand_count && op->opcode != OP_LOAD; i++)
        find_moving_loads(lowering, op->operands[i], block, depth - 1, loads);
}

/* A row that starts in the middle of a line touches one more, which the hardware fetches with its
 * neighbour. */
static int lines_in_row(const Lowering *lowering, const Op *load)
{
    const Type *type = load->results[0]->type;
    return (int)divide_up((int64_t)type->shape[adjacent_axis(lowering->facts, load->operands[0])] *
                              dtype_bytes(type->dtype),
                          LINE_BYTES);
}

static int64_t lines_in_tile(const Lowering *lowering, const Op *load)
{
    const Type *type = load->results[0]->type;
    return element_count(type) / type->shape[adjacent_axis(lowering->facts, load->operands[0])] *
           lines_in_row(lowering, load);
}

static void list_lines(Lowering *lowering, const Op *load, Value *list)
{
    Builder *builder = lowering->builder;
    const Type *type = load->results[0]->type;
    int axis = adjacent_axis(lowering->facts, load->operands[0]), lines = lines_in_row(lowering, load);
    remark(lowering->context, load->span, "the product prefetches what this will load next time");
    Run row = {.axis = NO_AXIS};
    int steps[MAX_RANK] = {0};
    steps[axis] = type->shape[axis];
    Loops loops = begin_loops(lowering, type, steps, NULL, &row);
    Value *number = build_i64(builder, 0);
    for (int i = 0; i < type->rank; i++)
        number = build_binary(builder, OP_ADD,
                              build_with_integer(builder, OP_MUL, number, i == axis ? 1 : type->shape[i]),
                              row.index[i]);
    Value *first = build_binary(builder, OP_ADD, first_address(lowering, load, &row),
                                lowering->motions[load->results[0]->id]);
    Value *entries = build_offset(builder, list, build_with_integer(builder, OP_MUL, number, lines));
    Loop loop = begin_loop(lowering, build_i64(builder, lines), 0, NULL);
    build_store(
        builder, build_offset(builder, entries, loop.index), NULL,
        build_binary(builder, OP_ADD, first, build_with_integer(builder, OP_MUL, loop.index, LINE_BYTES)),
        (MemoryAttributes){0});
    end_loop(lowering, &loop);
    end_loops(lowering, &loops);
}

LineList list_upcoming_lines(Lowering *lowering, int count, Value *const *tiles, int64_t turns,
                             int most_per_turn)
{
    enum { MAX_DEPTH = 8 };
    LoadList loads = {0};
    LineList list = {0};
    for (int i = 0; i < count; i++)
        find_moving_loads(lowering, tiles[i], lowering->op->parent, MAX_DEPTH, &loads);
    for (int i = 0; i < loads.count; i++)
        list.count += lines_in_tile(lowering, loads.items[i]);
    list.lines_per_turn = (int)MIN(divide_up(list.count, turns), most_per_turn);
    list.addresses =
        allocate_scratch(lowering, scalar_type(lowering->context, DTYPE_I64), list.count, lowering->position);
    for (int64_t i = 0, listed = 0; i < loads.count; listed += lines_in_tile(lowering, loads.items[i++]))
        list_lines(lowering, loads.items[i],
                   build_offset(lowering->builder, list.addresses, build_i64(lowering->builder, listed)));
    list.turns = turns;
    return list;
}

void prefetch_listed(Lowering *lowering, LineList list, Value *turn)
{
    Builder *builder = lowering->builder;
    int lines_per_turn = list.lines_per_turn;
    if (lines_per_turn == 0)
        return;
    Value *first = build_with_integer(builder, OP_MUL, turn, lines_per_turn);
    if (list.turns >= 2 * list.count)
        first = build_with_integer(builder, OP_SHR, turn, log2_of((uint64_t)(list.turns / list.count)));
    Value *entries = build_offset(builder, list.addresses,
                                  build_with_integer(builder, OP_MIN, first, list.count - lines_per_turn));
    for (int i = 0; i < lines_per_turn; i++)
        prefetch(builder, build_load(builder, build_offset(builder, entries, build_i64(builder, i)), NULL,
                                     NULL, (MemoryAttributes){0}));
}
