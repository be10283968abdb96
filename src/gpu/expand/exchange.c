/* Moves a tile from one layout to another: by renaming registers, by shuffles, or through shared memory.
 *
 * Composing the new layout with the inverse of the old says, for each register of each thread, which register
 * of which lane has its element. Both are linear, so each is a constant XORed with a function of the
 * thread. */
#include "gpu/expand/expand.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "layout/shared.h"

/* A larger tile goes through shared memory in several rounds, to leave room for other blocks. */
enum { ROUND_BYTES = 32 << 10, LARGEST_ROUND_BYTES = 64 << 10 };

/* ---- Within a warp ---- */

/* Where the elements come from, as a register's index in the low bits and a lane above them. */
typedef struct Sources {
    Bases of_registers; /* by the index of the register that receives */
    Bases lane_steps;   /* by the thread's index: what to XOR into its own lane */
    Bases choices;      /* the ways in which the source register can depend on the thread */
    Bases choice;       /* by the thread's index: which of those it takes */
} Sources;

static Sources find_sources(const Layout *from, const Layout *to)
{
    Bases near = bases_concat(&from->registers, &from->lanes), inverse = {0};
    Bases old_threads = layout_threads(from), new_threads = layout_threads(to);
    Sources sources = {0};
    for (int i = 0; i < to->registers.count + new_threads.count; i++) {
        int thread_bit = i - to->registers.count;
        uint32_t step =
            thread_bit < 0 ? to->registers.of[i] : new_threads.of[thread_bit] ^ old_threads.of[thread_bit];
        uint32_t source = 0;
        bases_solve(&near, step, &source);
        bases_push(thread_bit < 0 ? &sources.of_registers : &inverse, source);
    }
    for (int i = 0; i < inverse.count; i++) {
        uint32_t source_register = inverse.of[i] & (uint32_t)low_bits(from->registers.count), choice = 0;
        if (!bases_span(&sources.choices, source_register))
            bases_push(&sources.choices, source_register);
        bases_solve(&sources.choices, source_register, &choice);
        bases_push(&sources.choice, choice);
        bases_push(&sources.lane_steps, inverse.of[i] >> from->registers.count);
    }
    return sources;
}

/* Shuffles are not shared by the builder, so this remembers them: by the source register and the lane's
 * constant. */
typedef struct Fetcher {
    Expansion *expansion;
    Fragment from;
    Value *lane_step;
    Map fetched;
} Fetcher;

/* Narrow neighbours travel in one word. */
static Value *fetch(Fetcher *fetcher, uint32_t source)
{
    Builder *builder = fetcher->expansion->builder;
    int register_bits = fetcher->from.layout->registers.count;
    Value **values = fetcher->from.values + (source & low_bits(register_bits));
    Value *step = build_with_integer(builder, OP_XOR, fetcher->lane_step, source >> register_bits);
    if (is_constant(step, 0))
        return *values;

    int bits = dtype_bits((*values)->type->dtype);
    uint32_t together = bits < 8 || bits > 16 ? 1 : (uint32_t)MIN(32 / bits, 1 << register_bits);
    uint32_t part = source & (together - 1), first = source - part;
    Value ***parts = (Value ***)map_slot(builder->context, &fetcher->fetched, &first, sizeof first);
    if (*parts == NULL) {
        *parts = NEW_ARRAY(builder->context, Value *, together);
        Value *word = together == 1 ? *values : build_pack(builder, (int)together, values - part);
        build_unpack(builder, build_shuffle(builder, SHUFFLE_XOR, word, step), (*values)->type, *parts);
    }
    return (*parts)[part];
}

/* The element at `source`, XORed with those of the first `count` choices that the thread takes. */
static Value *choose(Fetcher *fetcher, uint32_t source, const Bases *choices, int count, Value *const *takes)
{
    if (count == 0)
        return fetch(fetcher, source);
    Value *left = choose(fetcher, source, choices, count - 1, takes);
    Value *taken = choose(fetcher, source ^ choices->of[count - 1], choices, count - 1, takes);
    return build_select(fetcher->expansion->builder, takes[count - 1], taken, left);
}

Fragment exchange_in_warp(Expansion *expansion, Fragment from, const Layout *to)
{
    if (from.layout == to)
        return from;
    ENSURE(expansion->context, layout_reach(from.layout, to) <= REACH_WARP);
    Builder *builder = expansion->builder;
    Sources sources = find_sources(from.layout, to);
    Fetcher fetcher = {expansion, from, build_linear(builder, &sources.lane_steps, expansion->team.thread)};
    Value *choice = build_linear(builder, &sources.choice, expansion->team.thread), *takes[BASES_MAX];
    for (int i = 0; i < sources.choices.count; i++)
        takes[i] = build_with_integer(builder, OP_NE, build_with_integer(builder, OP_AND, choice, 1 << i), 0);

    Fragment result = new_fragment(expansion, to);
    for (int r = 0; r < layout_register_count(to); r++)
        result.values[r] = choose(&fetcher, bases_apply(&sources.of_registers, (uint32_t)r), &sources.choices,
                                  sources.choices.count, takes);
    return result;
}

/* Each choice doubles the work. One is no worse than a trip through shared memory, nor are a few words. */
static bool stays_in_warp(const Layout *from, const Layout *to)
{
    Reach reach = layout_reach(from, to);
    if (reach > REACH_WARP)
        return false;
    int choices = find_sources(from, to).choices.count;
    return choices <= (reach == REACH_THREAD ? 3 : 1) || to->registers.count + choices <= 3;
}

/* ---- Through shared memory ---- */

int exchange_bytes(int count, Value *const *values, int64_t elements)
{
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += round_up(elements * dtype_bytes(values[i]->type->dtype), VECTOR_BYTES);
    return (int)bytes;
}

/* stmatrix gathers the words of four lanes into 16 bytes. Where those are the very bytes that a reader wants,
 * the writers are as good as a layout with them in one thread. */
static Layout as_written(const Expansion *expansion, const Layout *from, const Layout *to, int element_bytes)
{
    int word_bits = log2_of((uint64_t)MAX(BANK_BYTES / element_bytes, 1));
    Bases row = bases_prefix(&from->registers, MIN(word_bits, from->registers.count));
    Bases sharing = bases_prefix(&from->lanes, 2);
    row = bases_concat(&row, &sharing);
    Bases wanted = bases_prefix(&to->registers, MIN(row.count, to->registers.count));
    if (expansion->target.architecture < HOPPER || element_bytes > BANK_BYTES ||
        from->registers.count <= word_bits || layout_copy_bits(from) != 0 || !bases_equal(&row, &wanted))
        return *from;
    Layout rows = {.registers = row, .lanes = bases_select(&from->lanes, ~(uint32_t)3)};
    bases_push_zeros(&rows.lanes, 4);
    return rows;
}

void exchange_in_block(Expansion *expansion, const Op *op, int count, Fragment *fragments, const Layout *to)
{
    const Layout *from = fragments[0].layout;
    int bit_count = layout_bit_count(from), offset = 0;
    SharedView *views = NEW_ARRAY(expansion->context, SharedView, count);
    for (int i = 0; i < count; i++) {
        const Type *element = fragments[i].values[0]->type;
        Layout written = as_written(expansion, from, to, dtype_bytes(element->dtype));
        Layout buffer = layout_for_exchange(&written, to, bit_count, dtype_bytes(element->dtype));
        views[i] = (SharedView){layout_intern(expansion->context, buffer), element,
                                scratch_address(expansion, op, offset)};
        write_shared(expansion, views[i], fragments[i]);
        offset += exchange_bytes(1, fragments[i].values, (int64_t)1 << bit_count);
    }
    build_team_barrier(expansion);
    for (int i = 0; i < count; i++)
        fragments[i] = read_shared(expansion, views[i], to);
}

/* The position bits that count a conversion's rounds. Registers hold them on both sides. */
static uint32_t round_bits(const Type *type, const Layout *to)
{
    const Layout *from = type->layout;
    if (!layout_is_plain(from) || !layout_is_plain(to))
        return 0;
    uint32_t common = bases_support(&from->registers) & bases_support(&to->registers), chosen = 0;
    int64_t bytes = element_count(type) * dtype_bytes(type->dtype);
    for (; bytes > ROUND_BYTES && common != chosen; bytes /= 2)
        chosen |= 1U << log2_of(common & ~chosen);
    return chosen;
}

static int64_t round_bytes(const Type *type, const Layout *to)
{
    return (element_count(type) * dtype_bytes(type->dtype)) >> __builtin_popcount(round_bits(type, to));
}

/* Where the two layouts have too few registers in common to count the rounds, one in between has some of
 * each. */
Value *build_conversion(Builder *builder, Value *tile, const Layout *to)
{
    const Layout *from = tile->type->layout;
    if (from == to || to == NULL || round_bytes(tile->type, to) <= LARGEST_ROUND_BYTES ||
        !layout_is_plain(from) || !layout_is_plain(to))
        return build_convert(builder, tile, to);
    Bases leaving = bases_of_bits(bases_support(&from->registers) & ~bases_support(&to->registers));
    Bases arriving = bases_of_bits(bases_support(&to->registers) & ~bases_support(&from->registers));
    Bases swap = bases_of_bits(UINT32_MAX);
    for (int i = 0; i < MIN(leaving.count, arriving.count) / 2; i++) {
        swap.of[log2_of(leaving.of[i])] = arriving.of[i];
        swap.of[log2_of(arriving.of[i])] = leaving.of[i];
    }
    const Layout *halfway = layout_intern(builder->context, layout_transform(to, &swap));
    return build_convert(builder, build_convert(builder, tile, halfway), to);
}

int convert_scratch(const Function *function, const Op *op)
{
    (void)function;
    const Type *type = op->results[0]->type;
    if (stays_in_warp(op->operands[0]->type->layout, type->layout))
        return 0;
    return (int)round_up(round_bytes(op->operands[0]->type, type->layout), VECTOR_BYTES);
}

/* The register of `layout` that is register `index` of a round. */
static uint32_t register_in_round(const Layout *layout, uint32_t rounds, int round, int index)
{
    uint32_t counting = bases_touching(&layout->registers, rounds);
    return bits_deposit((uint32_t)round, counting) | bits_deposit((uint32_t)index, ~counting);
}

void expand_convert(Expansion *expansion, const Op *op)
{
    Fragment from = fragment_of(expansion, op->operands[0]);
    if (scratch_region(expansion->shared, op) == NULL) {
        define_fragment(expansion, op->results[0], from);
        return;
    }
    const Layout *to = op->results[0]->type->layout;
    uint32_t rounds = round_bits(op->operands[0]->type, to);
    const Layout *written = layout_intern(expansion->context, layout_drop_bits(from.layout, rounds));
    const Layout *read = layout_intern(expansion->context, layout_drop_bits(to, rounds));
    Value **results = define_registers(expansion, op->results[0]);
    for (int round = 0; round < 1 << __builtin_popcount(rounds); round++) {
        if (round > 0)
            build_team_barrier(expansion);
        Fragment part = new_fragment(expansion, written);
        for (int r = 0; r < layout_register_count(written); r++)
            part.values[r] = from.values[register_in_round(from.layout, rounds, round, r)];
        exchange_in_block(expansion, op, 1, &part, read);
        for (int r = 0; r < layout_register_count(read); r++)
            results[register_in_round(to, rounds, round, r)] = part.values[r];
    }
}
