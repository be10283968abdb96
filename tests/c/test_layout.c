/* The layout algebra against brute force, on random maps and layouts. */
#include "base/bits.h"
#include "check.h"
#include "layout/shared.h"

enum { ROUNDS = 300, MAX_BITS = 11, WARP_BITS = 2 };

static Bases random_map(uint64_t *state, int count, int bits)
{
    Bases map = {0};
    for (int i = 0; i < count; i++)
        bases_push(&map, (uint32_t)random_below(state, 1 << bits));
    return map;
}

static Bases shuffled(uint64_t *state, Bases bases)
{
    Bases result = {0};
    while (bases.count > 0)
        bases_push(&result, bases_remove(&bases, random_below(state, bases.count)));
    return result;
}

/* A plain layout, in which some threads may hold copies. */
static Layout random_layout(uint64_t *state, int bits)
{
    Bases free = shuffled(state, bases_of_bits((uint32_t)low_bits(bits)));
    Layout layout = {0};
    for (int i = 0; i < LANE_BITS + WARP_BITS; i++) {
        bool copies = free.count == 0 || random_below(state, 6) == 0;
        bases_push(i < LANE_BITS ? &layout.lanes : &layout.warps, copies ? 0 : bases_remove(&free, 0));
    }
    layout.registers = free;
    return layout_canonical(&layout);
}

static uint32_t position_of(const Layout *layout, int thread, int index)
{
    Bases threads = layout_threads(layout);
    return bases_apply(&threads, (uint32_t)thread) ^ bases_apply(&layout->registers, (uint32_t)index);
}

static void solving_finds_exactly_the_image(Context *context)
{
    (void)context;
    uint64_t state = 1;
    for (int round = 0; round < ROUNDS; round++) {
        Bases map = random_map(&state, random_below(&state, 8), 6), inverse = bases_invert(&map, 6);
        uint64_t reached = 0;
        for (uint32_t input = 0; input < 1U << map.count; input++)
            reached |= (uint64_t)1 << bases_apply(&map, input);
        CHECK(__builtin_popcountll(reached) == 1 << bases_rank(&map));
        for (uint32_t output = 0; output < 64; output++) {
            uint32_t input = 0;
            bool found = bases_solve(&map, output, &input);
            CHECK(found == (reached >> output & 1));
            CHECK(!found || (bases_apply(&map, input) == output && (input & bases_redundant(&map)) == 0));
            CHECK(bases_rank(&map) < 6 || bases_apply(&map, bases_apply(&inverse, output)) == output);
        }
    }
}

static void composition_applies_one_map_after_the_other(Context *context)
{
    (void)context;
    uint64_t state = 2;
    for (int round = 0; round < ROUNDS; round++) {
        Bases inner = random_map(&state, 9, 7), outer = random_map(&state, 7, 20),
              both = bases_compose(&outer, &inner);
        uint32_t input = (uint32_t)random_below(&state, 1 << 9), mask = (uint32_t)random_next(&state);
        CHECK(bases_apply(&both, input) == bases_apply(&outer, bases_apply(&inner, input)));
        CHECK(bits_deposit(bits_extract(input, mask), mask) == (input & mask));
    }
}

static void a_permutation_moves_coordinates(Context *context)
{
    (void)context;
    LayoutShape shape = layout_shape(3, (int[]){2, 8, 4}), moved = layout_shape(3, (int[]){4, 2, 8});
    int order[] = {2, 0, 1};
    Bases permutation = shape_permutation(&shape, order);
    for (uint32_t position = 0; position < 64; position++)
        for (int axis = 0; axis < 3; axis++)
            CHECK(shape_coordinate(&moved, bases_apply(&permutation, position), axis) ==
                  shape_coordinate(&shape, position, order[axis]));
}

static void owners_hold_each_element_once(Context *context)
{
    uint64_t state = 3;
    for (int round = 0; round < ROUNDS; round++) {
        int bits = random_below(&state, MAX_BITS);
        Layout layout = random_layout(&state, bits);
        int *held = NEW_ARRAY(context, int, 1 << bits);
        for (int thread = 0; thread < WARP_SIZE << WARP_BITS; thread++)
            for (int r = 0;
                 !((uint32_t)thread & layout_copy_bits(&layout)) && r < layout_register_count(&layout); r++)
                held[position_of(&layout, thread, r)]++;
        for (int position = 0; position < 1 << bits; position++)
            CHECK(held[position] == 1);
        CHECK(layout_covers(&layout, bits) && layout_is_plain(&layout) && layout_bit_count(&layout) == bits);
    }
}

static void dropping_bits_undoes_inserting_them(Context *context)
{
    (void)context;
    uint64_t state = 4;
    for (int round = 0; round < ROUNDS; round++) {
        Layout layout = random_layout(&state, 8);
        uint32_t mask = (uint32_t)random_below(&state, 1 << 8);
        Layout wider = layout_insert_bits(&layout, mask), back = layout_drop_bits(&wider, mask);
        back = layout_canonical(&back);
        Layout refilled = layout_drop_and_refill(&layout, mask);
        CHECK(layout_covers(&refilled, 8 - __builtin_popcount(mask)));
        CHECK(refilled.registers.count == 0 || layout_copy_bits(&refilled) == layout_copy_bits(&layout));
        CHECK(layout_covers(&wider, 8 + __builtin_popcount(mask)) && layout_equal(&back, &layout));
    }
}

/* Whether each group of that many threads holds in `from` all that it needs in `to`. */
static bool groups_suffice(const Layout *from, const Layout *to, int group_size)
{
    for (int first = 0; first < WARP_SIZE << WARP_BITS; first += group_size) {
        bool held[1 << MAX_BITS] = {0};
        for (int i = 0; i < group_size * layout_register_count(from); i++)
            held[position_of(from, first + i % group_size, i / group_size)] = true;
        for (int i = 0; i < group_size * layout_register_count(to); i++)
            if (!held[position_of(to, first + i % group_size, i / group_size)])
                return false;
    }
    return true;
}

static void reach_is_the_smallest_group_that_suffices(Context *context)
{
    (void)context;
    uint64_t state = 5;
    int seen[REACH_CLUSTER + 1] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        Layout from = random_layout(&state, 9), to = from;
        for (int changes = random_below(&state, 3); changes > 0; changes--) {
            Bases *index = random_below(&state, 3) == 0 ? &to.warps : &to.lanes;
            uint32_t *basis = &index->of[random_below(&state, index->count)];
            bases_push(&to.registers, *basis);
            *basis = random_below(&state, 2) ? bases_remove(&to.registers, 0) : 0;
        }
        Reach reach = groups_suffice(&from, &to, 1)           ? REACH_THREAD
                      : groups_suffice(&from, &to, WARP_SIZE) ? REACH_WARP
                                                              : REACH_BLOCK;
        CHECK(layout_reach(&from, &to) == reach);
        seen[reach]++;
    }
    CHECK(seen[REACH_THREAD] > 0 && seen[REACH_WARP] > 0 && seen[REACH_BLOCK] > 0);
}

/* The most words that one bank must give to the lanes that are served together. */
static int turns_by_counting(const Layout *layout, const Layout *shared, int element_bytes)
{
    Layout offsets = layout_offsets(layout, shared);
    int bytes =
        element_bytes << layout_vector_bits(&offsets, log2_of((uint64_t)(VECTOR_BYTES / element_bytes)));
    uint32_t words[WARP_SIZE];
    int turns[BANK_ROW_BYTES / BANK_BYTES] = {0}, most = 0;
    for (int lane = 0; lane < MIN(WARP_SIZE, BANK_ROW_BYTES / bytes); lane++) {
        bool is_new = true;
        words[lane] = position_of(&offsets, lane, 0) * (uint32_t)element_bytes / BANK_BYTES;
        for (int other = 0; other < lane; other++)
            is_new &= words[other] != words[lane];
        turns[words[lane] % COUNT_OF(turns)] += is_new;
        most = MAX(most, turns[words[lane] % COUNT_OF(turns)]);
    }
    return most;
}

static void bank_conflicts_match_a_count(Context *context)
{
    (void)context;
    uint64_t state = 6;
    LayoutShape shape = layout_shape(2, (int[]){32, 64});
    for (int round = 0; round < ROUNDS; round++) {
        Bases arrangement =
            arrange_swizzled(&shape, 1 << random_below(&state, 4), 1 << random_below(&state, 2),
                             1 << random_below(&state, 4), (int[]){round & 1, !(round & 1)});
        Layout shared = layout_shared(&arrangement, MAX_BITS), layout = random_layout(&state, MAX_BITS);
        int bytes = 4 << random_below(&state, 2);
        CHECK(layout_bank_conflicts(&layout, &shared, 8 * bytes) + 1 ==
              turns_by_counting(&layout, &shared, bytes));
    }
}

static void an_exchange_is_free_of_conflicts_on_both_sides(Context *context)
{
    (void)context;
    uint64_t state = 7;
    for (int round = 0; round < 4 * ROUNDS; round++) {
        int bits = random_below(&state, MAX_BITS + 1), bytes = 1 << random_below(&state, 4);
        Layout from = random_layout(&state, bits), to = random_layout(&state, bits);
        Layout shared = layout_for_exchange(&from, &to, bits, bytes);
        CHECK(bases_rank(&shared.offsets) == bits && layout_span(&shared) == 1U << bits);
        CHECK(turns_by_counting(&from, &shared, bytes) == 1 && turns_by_counting(&to, &shared, bytes) == 1);
    }
}

/* PTX ISA, "Matrix fragments for mma.m16n8k16 with floating point type". */
static void matrix_fragments_are_those_of_the_instruction(Context *context)
{
    (void)context;
    MmaTiling tiling = {2, 8, {1, 1}};
    LayoutShape narrow = layout_shape(2, (int[]){16, 8}), square = layout_shape(2, (int[]){16, 16});
    Layout sums = layout_mma_accumulator(&narrow, &tiling);
    Layout a = layout_mma_operand(&square, &tiling, 0, 2), b = layout_mma_operand(&narrow, &tiling, 1, 2);
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        for (int i = 0; i < 8; i++) {
            int group = lane / 4, pair = lane % 4 * 2 + i % 2;
            CHECK(position_of(&a, lane, i) ==
                  shape_position(&square, (int[]){group + (i & 2) * 4, pair + (i & 4) * 2}));
            CHECK(i > 3 ||
                  position_of(&b, lane, i) == shape_position(&narrow, (int[]){pair + (i & 2) * 4, group}));
            CHECK(i > 3 ||
                  position_of(&sums, lane, i) == shape_position(&narrow, (int[]){group + (i & 2) * 4, pair}));
        }
    }
}

static void the_tensor_cores_swizzle_is_a_function_of_the_address(Context *context)
{
    (void)context;
    for (int width = 32; width <= 128; width *= 2) {
        LayoutShape shape = layout_shape(2, (int[]){32, width / 2});
        Bases arrangement = arrange_for_tensor_cores(&shape, (TensorCoreSwizzle){width, 16});
        Layout shared = layout_shared(&arrangement, shape_bit_count(&shape));
        for (uint32_t address = 0; address < 32U * (uint32_t)width; address += 2)
            CHECK(2 * bases_apply(&shared.offsets, address / 2) ==
                  (address ^ (address >> 3 & (uint32_t)(width - 16))));
        CHECK(layout_toggled_bits(&shared.offsets) == 0);
        Layout window = layout_drop_bits(&shared, 8);
        CHECK(layout_toggled_bits(&window.offsets) == 8);
    }
}

int main(void)
{
    RUN(solving_finds_exactly_the_image);
    RUN(composition_applies_one_map_after_the_other);
    RUN(a_permutation_moves_coordinates);
    RUN(owners_hold_each_element_once);
    RUN(dropping_bits_undoes_inserting_them);
    RUN(reach_is_the_smallest_group_that_suffices);
    RUN(bank_conflicts_match_a_count);
    RUN(an_exchange_is_free_of_conflicts_on_both_sides);
    RUN(matrix_fragments_are_those_of_the_instruction);
    RUN(the_tensor_cores_swizzle_is_a_function_of_the_address);
    return check_summary();
}
