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

enum { ADDRESS_WORD, DISTANCE_WORD, TRUSTED_WORD, HISTORY_WORDS };

/* Takes note of an address, if the condition holds. A distance is trusted once it has been seen twice running,
 * so one jump, as from a loop's end to its start, leaves it as it is. */
static Value *keep_history(Lowering *lowering, Value *address, Value *condition)
{
    Builder *builder = lowering->builder;
    Value *words = allocate_lasting(lowering, address->type, HISTORY_WORDS);
    Guard guard = begin_guard(lowering, condition);
    Value *distance = build_binary(builder, OP_SUB, address,
                                   exchange_word(builder, words, build_i64(builder, ADDRESS_WORD), address));
    Value *repeats = build_binary(builder, OP_EQ, distance,
                                  exchange_word(builder, words, build_i64(builder, DISTANCE_WORD), distance));
    build_store(builder, build_offset(builder, words, build_i64(builder, TRUSTED_WORD)), repeats, distance,
                (MemoryAttributes){0});
    end_guard(lowering, guard);
    return words;
}

/* After a loop's last step comes its first again, which moves from program to program in its own way. */
static Value *distance_past_loop(Lowering *lowering, const Op *loop, Value *address, Value *stride)
{
    Builder *builder = lowering->builder;
    Value *index = rewritten(&lowering->rewriter, loop->blocks[0]->arguments.items[0]);
    Value *starts = keep_history(lowering, address, build_with_integer(builder, OP_EQ, index, 0));
    Value *next_start =
        build_binary(builder, OP_ADD, load_word(builder, starts, build_i64(builder, ADDRESS_WORD)),
                     load_word(builder, starts, build_i64(builder, TRUSTED_WORD)));
    return build_select(builder, is_last_step(lowering, loop),
                        build_binary(builder, OP_SUB, next_start, address), stride);
}

void measure_motion(Lowering *lowering, const Op *load)
{
    Builder *builder = lowering->builder;
    const Type *type = load->results[0]->type;
    const Op *loop = load->parent->parent;
    if (!lowering->plan.tiles[load->operands[0]->id].is_free ||
        adjacent_axis(lowering->facts, load->operands[0]) == NO_AXIS)
        return;
    Run origin = {.axis = NO_AXIS};
    for (int axis = 0; axis < type->rank; axis++)
        origin.index[axis] = build_i64(builder, 0);
    Value *address = first_address(lowering, load, &origin);
    Value *stride =
        load_word(builder, keep_history(lowering, address, NULL), build_i64(builder, TRUSTED_WORD));
    bool sees_past_loop = lowering->plan.has_dot && loop != NULL && loop->opcode == OP_FOR;
    lowering->motions[load->results[0]->id] =
        (Motion){sees_past_loop ? distance_past_loop(lowering, loop, address, stride) : stride, stride};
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
    address = build_binary(builder, OP_ADD, address, lowering->motions[load->results[0]->id].next);
    for (int offset = 0; offset < lowering->lanes * dtype_bytes(pointer->type->pointee->dtype);
         offset += LINE_BYTES)
        prefetch(builder, build_with_integer(builder, OP_ADD, address, offset));
}

/* ---- For products, whose loops do not have the shape of their loads ---- */

enum { MAX_SHARE = 256 };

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
    if (lowering->motions[tile->id].next != NULL)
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

/* Row by row, since a row's lines in consecutive steps are often neighbours. */
static void list_lines(Lowering *lowering, const Op *load, int steps_ahead, Value *list)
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
    Motion motion = lowering->motions[load->results[0]->id];
    for (int i = 0; i < type->rank; i++)
        number = build_binary(builder, OP_ADD,
                              build_with_integer(builder, OP_MUL, number, i == axis ? 1 : type->shape[i]),
                              row.index[i]);
    Value *first = build_binary(builder, OP_ADD, first_address(lowering, load, &row), motion.next);
    Loop step = begin_loop(lowering, build_i64(builder, steps_ahead), 0, NULL);
    first = build_binary(builder, OP_ADD, first, build_binary(builder, OP_MUL, step.index, motion.stride));
    number =
        build_binary(builder, OP_ADD, build_with_integer(builder, OP_MUL, number, steps_ahead), step.index);
    Value *entries = build_offset(builder, list, build_with_integer(builder, OP_MUL, number, lines));
    Loop line = begin_loop(lowering, build_i64(builder, lines), 0, NULL);
    store_word(
        builder, entries, line.index,
        build_binary(builder, OP_ADD, first, build_with_integer(builder, OP_MUL, line.index, LINE_BYTES)));
    end_loop(lowering, &line);
    end_loop(lowering, &step);
    end_loops(lowering, &loops);
}

LineList list_upcoming_lines(Lowering *lowering, const Value *const tiles[2], Value *const is_at_hand[2],
                             int steps)
{
    enum { MAX_DEPTH = 8 };
    Builder *builder = lowering->builder;
    LoadList loads = {0};
    LineList list = {.listed = build_i64(builder, 0)};
    find_moving_loads(lowering, tiles[0], lowering->op->parent, MAX_DEPTH, &loads);
    int first_count = loads.count;
    find_moving_loads(lowering, tiles[1], lowering->op->parent, MAX_DEPTH, &loads);
    for (int i = 0; i < loads.count; i++)
        list.capacity += steps * lines_in_tile(lowering, loads.items[i]);
    list.addresses =
        allocate_scratch(lowering, list.listed->type, list.capacity + MAX_SHARE, lowering->position);
    for (int i = 0; i < loads.count; i++) {
        Value *is_wanted = is_at_hand[i >= first_count] != NULL
                               ? build_not(builder, is_at_hand[i >= first_count])
                               : build_bool(builder, true);
        Guard guard = begin_guard(lowering, is_wanted);
        list_lines(lowering, loads.items[i], steps, build_offset(builder, list.addresses, list.listed));
        end_guard(lowering, guard);
        Value *more =
            build_with_integer(builder, OP_ADD, list.listed, steps * lines_in_tile(lowering, loads.items[i]));
        list.listed = build_select(builder, is_wanted, more, list.listed);
    }
    return list;
}

/* The shares that are left over fetch the list itself, which costs nothing. */
void share_lines(Lowering *lowering, LineList *list, int64_t loops, int turns, int most_per_turn)
{
    Builder *builder = lowering->builder;
    int wanted = (int)MIN(divide_up(list->capacity, loops), MAX_SHARE);
    if (wanted == 0)
        return;
    list->turns_per_line = 1 << log2_of((uint64_t)MAX(turns / wanted, 1));
    int rounds = turns / list->turns_per_line;
    list->lines_per_turn = (int)MIN(MIN(divide_up(wanted, rounds), most_per_turn), MAX_SHARE / rounds);
    list->share = rounds * list->lines_per_turn;
    Loop loop = begin_loop(lowering, build_i64(builder, list->share), 0, NULL);
    store_word(builder, build_offset(builder, list->addresses, list->listed), loop.index,
               build_bitcast(builder, list->addresses, list->listed->type));
    end_loop(lowering, &loop);
}

Value *share_of_lines(Lowering *lowering, LineList list, Value *loop)
{
    Builder *builder = lowering->builder;
    return build_offset(
        builder, list.addresses,
        build_binary(builder, OP_MIN, build_with_integer(builder, OP_MUL, loop, list.share), list.listed));
}

void prefetch_listed(Lowering *lowering, LineList list, Value *share, Value *turn)
{
    Builder *builder = lowering->builder;
    if (list.share == 0)
        return;
    Value *first = build_with_integer(builder, OP_SHR, turn, log2_of((uint64_t)list.turns_per_line));
    first = build_with_integer(builder, OP_MUL, first, list.lines_per_turn);
    for (int i = 0; i < list.lines_per_turn; i++)
        prefetch(builder, load_word(builder, share, build_with_integer(builder, OP_ADD, first, i)));
}
