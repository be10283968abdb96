/* Expands reductions and scans, for any combiner and any number of tiles.
 *
 * The layout is plain, so each bit of the axis belongs to registers, lanes or warps. Registers combine in the
 * thread and lanes by shuffles. The warps' bits are first moved, through shared memory, to lanes or
 * registers, which leaves one of the two easier cases. */
#include "gpu/expand/expand.h"

#include "base/bits.h"

typedef struct Combiner {
    Expansion *expansion;
    const Op *op;
    int width; /* how many tiles go together */
} Combiner;

/* An element of each tile. */
typedef Value **Tuple;

typedef struct Tuples {
    const Layout *layout;
    Tuple *at; /* by register */
} Tuples;

static const Layout *plain_without(const Combiner *combiner, const Layout *layout, uint32_t bits)
{
    return layout_intern(combiner->expansion->context, layout_drop_bits(layout, bits));
}

static Tuple new_tuple(const Combiner *combiner)
{
    return NEW_ARRAY(combiner->expansion->context, Value *, combiner->width);
}

static Tuples new_tuples(const Combiner *combiner, const Layout *layout)
{
    return (Tuples){layout, NEW_ARRAY(combiner->expansion->context, Tuple, layout_register_count(layout))};
}

static Tuples zip(const Combiner *combiner, const Fragment *fragments)
{
    Tuples tuples = new_tuples(combiner, fragments[0].layout);
    for (int r = 0; r < layout_register_count(tuples.layout); r++) {
        tuples.at[r] = new_tuple(combiner);
        for (int i = 0; i < combiner->width; i++)
            tuples.at[r][i] = fragments[i].values[r];
    }
    return tuples;
}

static Fragment *unzip(const Combiner *combiner, Tuples tuples)
{
    Fragment *fragments = NEW_ARRAY(combiner->expansion->context, Fragment, combiner->width);
    for (int i = 0; i < combiner->width; i++) {
        fragments[i] = new_fragment(combiner->expansion, tuples.layout);
        for (int r = 0; r < layout_register_count(tuples.layout); r++)
            fragments[i].values[r] = tuples.at[r][i];
    }
    return fragments;
}

static Tuples operands_of(const Combiner *combiner)
{
    Fragment *fragments = NEW_ARRAY(combiner->expansion->context, Fragment, combiner->width);
    for (int i = 0; i < combiner->width; i++)
        fragments[i] = fragment_of(combiner->expansion, combiner->op->operands[i]);
    ENSURE(combiner->expansion->context, layout_is_plain(fragments[0].layout));
    return zip(combiner, fragments);
}

static void define_results(const Combiner *combiner, Tuples results)
{
    Fragment *fragments = unzip(combiner, results);
    for (int i = 0; i < combiner->width; i++)
        define_fragment(combiner->expansion, combiner->op->results[i], fragments[i]);
}

static Tuple combine(const Combiner *combiner, Tuple earlier, Tuple later)
{
    Rewriter *rewriter = &combiner->expansion->rewriter;
    const Block *block = combiner->op->blocks[0];
    for (int i = 0; i < combiner->width; i++) {
        rewrite_as(rewriter, block->arguments.items[i], earlier[i]);
        rewrite_as(rewriter, block->arguments.items[combiner->width + i], later[i]);
    }
    return rewrite_inline(rewriter, block, NULL);
}

static Tuple pick(const Combiner *combiner, Value *condition, Tuple if_true, Tuple if_false)
{
    Tuple picked = new_tuple(combiner);
    for (int i = 0; i < combiner->width; i++)
        picked[i] = build_select(combiner->expansion->builder, condition, if_true[i], if_false[i]);
    return picked;
}

static Tuple shuffle(const Combiner *combiner, ShuffleKind kind, Tuple tuple, Value *lane)
{
    Tuple shuffled = new_tuple(combiner);
    for (int i = 0; i < combiner->width; i++)
        shuffled[i] = build_shuffle(combiner->expansion->builder, kind, tuple[i], lane);
    return shuffled;
}

static Tuples through_shared_memory(const Combiner *combiner, Tuples tuples, const Layout *to)
{
    Fragment *fragments = unzip(combiner, tuples);
    exchange_in_block(combiner->expansion, combiner->op, combiner->width, fragments, to);
    return zip(combiner, fragments);
}

/* A layout that holds position `bit` in a lane that had only copies, if there is one; else in a register. */
static void add_to_warp(Layout *layout, uint32_t bit, bool may_use_lane)
{
    int idle = may_use_lane ? bases_find(&layout->lanes, 0) : -1;
    if (idle >= 0)
        layout->lanes.of[idle] = bit;
    else
        bases_push(&layout->registers, bit);
}

/* ---- Reductions ---- */

/* Up to this many partial results, reading them all is quicker than shuffling them. */
enum { FEW_PARTIAL_RESULTS = 8 };

/* The logarithm of the most multiply-adds that wait for each other. */
enum { CHAIN_BITS = 3 };

/* What is left to reduce. Bits leave the positions as they are done. */
typedef struct Reduction {
    Tuples tuples;
    uint32_t axis;
} Reduction;

static Reduction without_bits(const Combiner *combiner, const Layout *layout, uint32_t axis, uint32_t done)
{
    return (Reduction){new_tuples(combiner, plain_without(combiner, layout, done)),
                       bits_extract(axis & ~done, ~done)};
}

/* Whether the terms of a sum are products that nothing else uses, and may round along with it. */
static bool sums_products(const Combiner *combiner)
{
    const Op *op = combiner->op, *product = defined_by(op->operands[0], OP_MUL);
    return combiner_opcode(op) == OP_ADD && product != NULL && product->attributes.may_fuse &&
           combiner->expansion->uses[op->operands[0]->id] == 1;
}

static Tuple add_products(const Combiner *combiner, const Tuple *at, uint32_t first, uint32_t indices)
{
    Tuple sum = at[first];
    for (uint32_t i = 1; i < 1U << __builtin_popcount(indices); i++) {
        Tuple term = at[first | bits_deposit(i, indices)], next = new_tuple(combiner);
        const Op *product = defined_by(term[0], OP_MUL);
        if (product == NULL || !product->attributes.may_fuse)
            next = combine(combiner, sum, term);
        else
            next[0] =
                build_fma(combiner->expansion->builder, product->operands[0], product->operands[1], sum[0]);
        sum = next;
    }
    return sum;
}

/* As a tree, whose branches are independent. Products are summed in short chains, one instruction each. */
static Tuple reduce_registers_from(const Combiner *combiner, const Tuple *at, uint32_t first,
                                   uint32_t indices)
{
    if (indices == 0)
        return at[first];
    if (__builtin_popcount(indices) <= CHAIN_BITS && sums_products(combiner))
        return add_products(combiner, at, first, indices);
    uint32_t top = 1U << log2_of(indices);
    Tuple earlier = reduce_registers_from(combiner, at, first, indices - top);
    return combine(combiner, earlier, reduce_registers_from(combiner, at, first | top, indices - top));
}

static Reduction reduce_registers(const Combiner *combiner, Reduction reduction)
{
    const Layout *layout = reduction.tuples.layout;
    uint32_t indices = bases_touching(&layout->registers, reduction.axis);
    Reduction next =
        without_bits(combiner, layout, reduction.axis, reduction.axis & bases_support(&layout->registers));
    for (int r = 0; r < layout_register_count(next.tuples.layout); r++)
        next.tuples.at[r] = reduce_registers_from(combiner, reduction.tuples.at,
                                                  bits_deposit((uint32_t)r, ~indices), indices);
    return next;
}

/* Both lanes of each pair end with all the results. */
static Reduction reduce_lane_bit(const Combiner *combiner, Reduction reduction, int bit)
{
    const Layout *layout = reduction.tuples.layout;
    Reduction next = without_bits(combiner, layout, reduction.axis, layout->lanes.of[bit]);
    Value *other = build_i32(combiner->expansion->builder, 1 << bit);
    for (int r = 0; r < layout_register_count(layout); r++)
        next.tuples.at[r] = combine(combiner, reduction.tuples.at[r],
                                    shuffle(combiner, SHUFFLE_XOR, reduction.tuples.at[r], other));
    return next;
}

/* Each lane of a pair ends with the results on its own side of register bit `shared`, for half the
 * shuffles. */
static Reduction reduce_and_share(const Combiner *combiner, Reduction reduction, int bit, int shared)
{
    Layout layout = *reduction.tuples.layout;
    uint32_t done = layout.lanes.of[bit];
    layout.lanes.of[bit] = bases_remove(&layout.registers, shared);
    Reduction next = without_bits(combiner, &layout, reduction.axis, done);
    Value *other = build_i32(combiner->expansion->builder, 1 << bit);
    Value *is_low = build_thread_test(combiner->expansion, 1U << bit, 0);
    for (int r = 0; r < layout_register_count(&layout); r++) {
        uint32_t index = bits_deposit((uint32_t)r, ~(1U << shared));
        Tuple low = reduction.tuples.at[index], high = reduction.tuples.at[index | 1U << shared];
        Tuple received = shuffle(combiner, SHUFFLE_XOR, pick(combiner, is_low, high, low), other);
        next.tuples.at[r] = combine(combiner, pick(combiner, is_low, low, high), received);
    }
    return next;
}

static bool has_warp_instruction(const Combiner *combiner, Reduction reduction)
{
    Opcode opcode = combiner_opcode(combiner->op);
    DType dtype = combiner->op->operands[0]->type->dtype;
    return opcode != OP_COUNT && opcode != OP_MUL && op_info[opcode].traits & TRAIT_ASSOCIATES &&
           (dtype == DTYPE_I32 || dtype == DTYPE_U32) &&
           bases_touching(&reduction.tuples.layout->lanes, reduction.axis) == WARP_SIZE - 1;
}

static Reduction reduce_whole_warp(const Combiner *combiner, Reduction reduction)
{
    const Layout *layout = reduction.tuples.layout;
    Reduction next = without_bits(combiner, layout, reduction.axis, bases_support(&layout->lanes));
    for (int r = 0; r < layout_register_count(layout); r++) {
        next.tuples.at[r] = new_tuple(combiner);
        next.tuples.at[r][0] = build_warp_reduce(combiner->expansion->builder, combiner_opcode(combiner->op),
                                                 reduction.tuples.at[r][0]);
    }
    return next;
}

/* Where `goal`, a layout of the results, gives a lane bit to what is now a register, the lanes share the
 * work. */
static Reduction reduce_in_warp(const Combiner *combiner, Reduction reduction, const Layout *goal)
{
    reduction = reduce_registers(combiner, reduction);
    if (has_warp_instruction(combiner, reduction))
        return reduce_whole_warp(combiner, reduction);
    for (int sharing = 1; sharing >= 0; sharing--) {
        for (int bit = LANE_BITS - 1; bit >= 0; bit--) {
            const Layout *layout = reduction.tuples.layout;
            int shared = bases_find(&layout->registers, bits_deposit(goal->lanes.of[bit], ~reduction.axis));
            if (!(layout->lanes.of[bit] & reduction.axis) || (sharing && shared < 0))
                continue;
            reduction = sharing ? reduce_and_share(combiner, reduction, bit, shared)
                                : reduce_lane_bit(combiner, reduction, bit);
        }
    }
    return reduction;
}

static uint32_t axis_bits_of_warps(const Op *op)
{
    const Type *type = op->operands[0]->type;
    return type_axis_mask(type, op->attributes.axis) & bases_support(&type->layout->warps);
}

int reduce_scratch(const Function *function, const Op *op)
{
    (void)function;
    int warp_bits = __builtin_popcount(axis_bits_of_warps(op));
    return warp_bits == 0 ? 0
                          : exchange_bytes(op->result_count, op->results,
                                           element_count(op->results[0]->type) << warp_bits);
}

void expand_reduce(Expansion *expansion, const Op *op)
{
    Combiner combiner = {expansion, op, op->operand_count};
    const Layout *goal = layout_in_team(expansion, op->results[0]->type);
    Reduction reduction = {operands_of(&combiner),
                           type_axis_mask(op->operands[0]->type, op->attributes.axis)};
    reduction = reduce_in_warp(&combiner, reduction, goal);
    if (reduction.axis != 0) {
        Bases spread = bases_of_bits(~reduction.axis);
        Layout gathered = layout_transform(goal, &spread);
        bool is_few =
            layout_register_count(goal) << __builtin_popcount(reduction.axis) <= FEW_PARTIAL_RESULTS;
        for (uint32_t rest = reduction.axis; rest != 0; rest &= rest - 1)
            add_to_warp(&gathered, rest & -rest, !is_few);
        reduction.tuples =
            through_shared_memory(&combiner, reduction.tuples, layout_intern(expansion->context, gathered));
        reduction = reduce_in_warp(&combiner, reduction, goal);
    }
    /* A scalar may decide a branch, so all threads must agree on it even if the combiner commutes only
     * roughly. */
    if (op->results[0]->type->rank == 0 && combiner_opcode(op) == OP_COUNT)
        reduction.tuples.at[0] =
            shuffle(&combiner, SHUFFLE_INDEX, reduction.tuples.at[0], build_i32(expansion->builder, 0));
    define_results(&combiner, reduction.tuples);
}

/* ---- Scans ----
 *
 * Take the lowest bits of the axis that are all registers' or all lanes': they cut it into runs. Scan each
 * run, scan the runs' totals in the same way, and put in front of each element what comes before its run. No
 * identity is known, so the first run is told apart by its position. */

typedef struct RunScans {
    Tuples inclusive, exclusive; /* an exclusive scan has any value in its first place */
    Tuples totals;               /* one for each run */
} RunScans;

/* Whether a register of this thread comes first along the position bits in `mask`. */
static Value *comes_first(const Combiner *combiner, const Layout *layout, int index, uint32_t mask)
{
    bool reverse = combiner->op->attributes.reverse;
    Bases threads = layout_threads(layout);
    uint32_t register_bits = bases_touching(&layout->registers, mask),
             thread_bits = bases_touching(&threads, mask);
    if (((uint32_t)index & register_bits) != (reverse ? register_bits : 0))
        return build_bool(combiner->expansion->builder, false);
    return build_thread_test(combiner->expansion, thread_bits, reverse ? thread_bits : 0);
}

static void scan_registers(const Combiner *combiner, Tuples tuples, uint32_t run, RunScans *scans)
{
    uint32_t indices = bases_touching(&tuples.layout->registers, run),
             flip = combiner->op->attributes.reverse ? indices : 0;
    for (int r = 0; r < layout_register_count(scans->totals.layout); r++) {
        Tuple total = NULL;
        for (uint32_t step = 0; step < 1U << __builtin_popcount(indices); step++) {
            uint32_t index = bits_deposit((uint32_t)r, ~indices) | (bits_deposit(step, indices) ^ flip);
            scans->exclusive.at[index] = total != NULL ? total : tuples.at[index];
            total = total != NULL ? combine(combiner, total, tuples.at[index]) : tuples.at[index];
            scans->inclusive.at[index] = total;
        }
        scans->totals.at[r] = total;
    }
}

/* Kogge and Stone's scan. A run's lanes are `stride` apart. */
static void scan_lanes(const Combiner *combiner, Tuples tuples, uint32_t run, RunScans *scans)
{
    Builder *builder = combiner->expansion->builder;
    bool reverse = combiner->op->attributes.reverse;
    uint32_t lanes = bases_touching(&tuples.layout->lanes, run), stride = lanes & -lanes;
    ShuffleKind from_earlier = reverse ? SHUFFLE_DOWN : SHUFFLE_UP;
    Value *thread = combiner->expansion->team.thread;
    Value *place = build_with_integer(builder, OP_AND, reverse ? build_not(builder, thread) : thread, lanes);
    Value *last = build_with_integer(builder, OP_AND, thread, (WARP_SIZE - 1) & ~lanes);
    last = build_with_integer(builder, OP_OR, last, reverse ? 0 : lanes);
    for (int r = 0; r < layout_register_count(tuples.layout); r++) {
        Tuple total = tuples.at[r];
        for (uint32_t distance = stride; distance & lanes; distance *= 2) {
            Tuple earlier = shuffle(combiner, from_earlier, total, build_i32(builder, distance));
            total = pick(combiner, build_with_integer(builder, OP_LT, place, distance), total,
                         combine(combiner, earlier, total));
        }
        scans->inclusive.at[r] = total;
        scans->exclusive.at[r] = shuffle(combiner, from_earlier, total, build_i32(builder, stride));
        scans->totals.at[r] = shuffle(combiner, SHUFFLE_INDEX, total, last);
    }
}

/* The lowest bits of the axis, as far as they are all registers', or those of lanes that follow one
 * another. */
static uint32_t lowest_run(const Layout *layout, uint32_t axis)
{
    uint32_t run = 0, bit = axis & -axis;
    int lane = bases_find(&layout->lanes, bit);
    for (; bit & axis; bit *= 2) {
        bool goes_on = lane >= 0 ? lane < LANE_BITS && layout->lanes.of[lane++] == bit
                                 : bases_find(&layout->registers, bit) >= 0;
        if (!goes_on)
            break;
        run |= bit;
    }
    return run;
}

static Tuples scan(const Combiner *combiner, Tuples tuples, uint32_t axis, bool is_inclusive);

/* Every warp scans the whole axis, in its idle lanes as far as they go, and keeps its own part. */
static Tuples scan_across_warps(const Combiner *combiner, Tuples tuples, uint32_t axis, bool is_inclusive)
{
    Layout gathered = *tuples.layout;
    gathered.registers = bases_select(&gathered.registers, ~bases_touching(&gathered.registers, axis));
    for (int i = 0; i < gathered.warps.count; i++)
        gathered.warps.of[i] &= ~axis;
    for (uint32_t rest = axis & ~bases_support(&gathered.lanes); rest != 0; rest &= rest - 1)
        add_to_warp(&gathered, rest & -rest, true);
    Tuples all =
        through_shared_memory(combiner, tuples, layout_intern(combiner->expansion->context, gathered));
    Fragment *fragments = unzip(combiner, scan(combiner, all, axis, is_inclusive));
    for (int i = 0; i < combiner->width; i++)
        fragments[i] = exchange_in_warp(combiner->expansion, fragments[i], tuples.layout);
    return zip(combiner, fragments);
}

static Tuples scan(const Combiner *combiner, Tuples tuples, uint32_t axis, bool is_inclusive)
{
    const Layout *layout = tuples.layout;
    uint32_t run = lowest_run(layout, axis), rest = axis & ~run;
    if (run == 0)
        return axis == 0 ? tuples : scan_across_warps(combiner, tuples, axis, is_inclusive);

    RunScans scans = {new_tuples(combiner, layout), new_tuples(combiner, layout),
                      new_tuples(combiner, plain_without(combiner, layout, run))};
    uint32_t indices = bases_touching(&layout->registers, run);
    (indices != 0 ? scan_registers : scan_lanes)(combiner, tuples, run, &scans);
    Tuples results = is_inclusive ? scans.inclusive : scans.exclusive;
    if (rest == 0)
        return results;

    Tuples before_run = scan(combiner, scans.totals, bits_extract(rest, ~run), false);
    for (int r = 0; r < layout_register_count(layout); r++) {
        Tuple before = before_run.at[bits_extract((uint32_t)r, ~indices)], own = results.at[r];
        own = pick(combiner, comes_first(combiner, layout, r, rest), own, combine(combiner, before, own));
        results.at[r] =
            is_inclusive ? own : pick(combiner, comes_first(combiner, layout, r, run), before, own);
    }
    return results;
}

int scan_scratch(const Function *function, const Op *op)
{
    (void)function;
    const Type *type = op->operands[0]->type;
    uint32_t warps = axis_bits_of_warps(op),
             below = type_axis_mask(type, op->attributes.axis) & ((warps & -warps) - 1);
    return warps == 0 ? 0
                      : exchange_bytes(op->result_count, op->results,
                                       element_count(type) >> __builtin_popcount(below));
}

void expand_scan(Expansion *expansion, const Op *op)
{
    Combiner combiner = {expansion, op, op->operand_count};
    uint32_t axis = type_axis_mask(op->operands[0]->type, op->attributes.axis);
    define_results(&combiner, scan(&combiner, operands_of(&combiner), axis, true));
}
