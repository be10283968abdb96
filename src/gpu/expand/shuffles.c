/* Moves a tile from one layout to another within each warp, by renaming registers or by shuffles.
 *
 * Composing the new layout with the inverse of the old says, for each register of each thread, which register
 * of which lane has its element. Both are linear, so each is a constant XORed with a function of the
 * thread. */
#include "base/bits.h"
#include "gpu/expand/expand.h"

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

static Value *build_is_odd(Builder *builder, Value *number, int bit)
{
    return build_with_integer(builder, OP_NE, build_with_integer(builder, OP_AND, number, 1 << bit), 0);
}

/* Each thread fetches every register that it might want, and picks among them. */
static Fragment exchange_by_receivers(Expansion *expansion, Fragment from, const Layout *to,
                                      const Sources *sources)
{
    Builder *builder = expansion->builder;
    Fetcher fetcher = {expansion, from, build_linear(builder, &sources->lane_steps, expansion->team.thread)};
    Value *choice = build_linear(builder, &sources->choice, expansion->team.thread), *takes[BASES_MAX];
    for (int i = 0; i < sources->choices.count; i++)
        takes[i] = build_is_odd(builder, choice, i);

    Fragment result = new_fragment(expansion, to);
    for (int r = 0; r < layout_register_count(to); r++)
        result.values[r] = choose(&fetcher, bases_apply(&sources->of_registers, (uint32_t)r),
                                  &sources->choices, sources->choices.count, takes);
    return result;
}

/* With one choice, the sender can make it, for half the shuffles, provided that it has one receiver at a time.
 * To that end the threads that take the choice may fill their registers in another order: XORed with `twist`. */
typedef struct Sending {
    uint32_t twist;
    uint32_t choice;  /* what to XOR into the source register */
    Bases lane_steps; /* as in Sources */
    Bases is_asked;   /* by the sender's index: whether its receiver takes the choice */
} Sending;

static bool find_sending(const Sources *sources, int register_bits, Sending *sending)
{
    for (int i = -1; sources->choices.count == 1 && i < sources->of_registers.count; i++) {
        uint32_t twist = i < 0 ? 0 : 1U << i, twisted = bases_apply(&sources->of_registers, twist);
        *sending = (Sending){twist, sources->choices.of[0] ^ (twisted & (uint32_t)low_bits(register_bits))};
        Bases senders = {0};
        for (int bit = 0; bit < sources->lane_steps.count; bit++) {
            uint32_t step =
                sources->lane_steps.of[bit] ^ (sources->choice.of[bit] ? twisted >> register_bits : 0);
            bases_push(&sending->lane_steps, step);
            bases_push(&senders, (1U << bit) ^ step);
        }
        Bases receivers = bases_invert(&senders, senders.count);
        sending->is_asked = bases_compose(&sources->choice, &receivers);
        if (bases_rank(&senders) == senders.count)
            return true;
    }
    return false;
}

static Fragment exchange_by_senders(Expansion *expansion, Fragment from, const Layout *to,
                                    const Sources *sources, const Sending *sending)
{
    Builder *builder = expansion->builder;
    int register_bits = from.layout->registers.count;
    Value *thread = expansion->team.thread, *lane_step = build_linear(builder, &sending->lane_steps, thread);
    Value *is_asked = build_is_odd(builder, build_linear(builder, &sending->is_asked, thread), 0);
    Value *takes = build_is_odd(builder, build_linear(builder, &sources->choice, thread), 0);
    Fragment received = new_fragment(expansion, to), result = new_fragment(expansion, to);
    for (int r = 0; r < layout_register_count(to); r++) {
        uint32_t source = bases_apply(&sources->of_registers, (uint32_t)r), lane = source >> register_bits;
        uint32_t usual = (source & (uint32_t)low_bits(register_bits)) ^
                         (bases_apply(&sending->is_asked, lane) ? sending->choice : 0);
        Value *sent =
            build_select(builder, is_asked, from.values[usual ^ sending->choice], from.values[usual]);
        Value *step = build_with_integer(builder, OP_XOR, lane_step, lane);
        received.values[r] = is_constant(step, 0) ? sent : build_shuffle(builder, SHUFFLE_XOR, sent, step);
    }
    for (int r = 0; r < layout_register_count(to); r++)
        result.values[r] =
            build_select(builder, takes, received.values[(uint32_t)r ^ sending->twist], received.values[r]);
    return result;
}

/* Narrow elements that share a thread before and after can go as one. Returns the bit of the new register's
 * index that tells two such apart, or -1. */
static int find_pairing(Fragment from, const Sources *sources)
{
    int bits = dtype_bits(from.values[0]->type->dtype);
    for (int i = 0;
         (bits == 8 || bits == 16) && sources->choices.count > 0 && i < sources->of_registers.count; i++) {
        uint32_t source = sources->of_registers.of[i];
        if (is_power_of_two(source) && source >> from.layout->registers.count == 0 &&
            bases_touching(&sources->of_registers, source) == 1U << i &&
            bases_touching(&sources->choices, source) == 0)
            return i;
    }
    return -1;
}

static const Layout *without_register(Context *context, const Layout *layout, int bit)
{
    Layout fewer = *layout;
    bases_remove(&fewer.registers, bit);
    return layout_intern(context, fewer);
}

static Fragment exchange_pairs(Expansion *expansion, Fragment from, int old_bit, const Layout *to,
                               int new_bit)
{
    Fragment pairs = new_fragment(expansion, without_register(expansion->context, from.layout, old_bit));
    for (int r = 0; r < layout_register_count(pairs.layout); r++) {
        Value **low = from.values + bits_deposit((uint32_t)r, ~(1U << old_bit));
        pairs.values[r] = build_pack(expansion->builder, VALUES(low[0], low[1 << old_bit]));
    }
    pairs = exchange_in_warp(expansion, pairs, without_register(expansion->context, to, new_bit));
    Fragment result = new_fragment(expansion, to);
    for (int r = 0; r < layout_register_count(pairs.layout); r++) {
        Value **low = result.values + bits_deposit((uint32_t)r, ~(1U << new_bit)), *parts[2];
        build_unpack(expansion->builder, pairs.values[r], from.values[0]->type, parts);
        low[0] = parts[0];
        low[1 << new_bit] = parts[1];
    }
    return result;
}

Fragment exchange_in_warp(Expansion *expansion, Fragment from, const Layout *to)
{
    if (from.layout == to)
        return from;
    ENSURE(expansion->context, layout_reach(from.layout, to) <= REACH_WARP);
    Sources sources = find_sources(from.layout, to);
    int pairing = find_pairing(from, &sources);
    if (pairing >= 0)
        return exchange_pairs(expansion, from, log2_of(sources.of_registers.of[pairing]), to, pairing);
    Sending sending;
    return dtype_bits(from.values[0]->type->dtype) >= 32 &&
                   find_sending(&sources, from.layout->registers.count, &sending)
               ? exchange_by_senders(expansion, from, to, &sources, &sending)
               : exchange_by_receivers(expansion, from, to, &sources);
}

/* Each choice doubles the work. One is no worse than a trip through shared memory, nor are a few words. */
bool stays_in_warp(const Layout *from, const Layout *to)
{
    Reach reach = layout_reach(from, to);
    if (reach > REACH_WARP)
        return false;
    int choices = find_sources(from, to).choices.count;
    return choices <= (reach == REACH_THREAD ? 3 : 1) || to->registers.count + choices <= 3;
}
