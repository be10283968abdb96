#include "layout/bases.h"

#include "base/bits.h"

#include <string.h>

void bases_push(Bases *bases, uint32_t basis)
{
    if (bases->count < BASES_MAX)
        bases->of[bases->count++] = basis;
}

void bases_insert(Bases *bases, int index, uint32_t basis)
{
    bases_push(bases, 0);
    for (int i = bases->count - 1; i > index; i--)
        bases->of[i] = bases->of[i - 1];
    bases->of[index] = basis;
}

uint32_t bases_remove(Bases *bases, int index)
{
    uint32_t removed = bases->of[index];
    *bases = bases_select(bases, ~(1U << index));
    return removed;
}

Bases bases_of_bits(uint32_t mask)
{
    Bases bases = {0};
    for (; mask != 0; mask &= mask - 1)
        bases_push(&bases, mask & -mask);
    return bases;
}

Bases bases_concat(const Bases *first, const Bases *second)
{
    Bases both = *first;
    for (int i = 0; i < second->count; i++)
        bases_push(&both, second->of[i]);
    return both;
}

Bases bases_prefix(const Bases *bases, int count)
{
    return bases_select(bases, (uint32_t)low_bits(count));
}

Bases bases_select(const Bases *bases, uint32_t chosen)
{
    Bases kept = {0};
    for (int i = 0; i < bases->count; i++)
        if (chosen >> i & 1)
            bases_push(&kept, bases->of[i]);
    return kept;
}

bool bases_equal(const Bases *a, const Bases *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

int bases_find(const Bases *bases, uint32_t basis)
{
    for (int i = 0; i < bases->count; i++)
        if (bases->of[i] == basis)
            return i;
    return -1;
}

uint32_t bases_support(const Bases *bases)
{
    uint32_t support = 0;
    for (int i = 0; i < bases->count; i++)
        support |= bases->of[i];
    return support;
}

uint32_t bases_touching(const Bases *bases, uint32_t mask)
{
    uint32_t indices = 0;
    for (int i = 0; i < bases->count; i++)
        if (bases->of[i] & mask)
            indices |= 1U << i;
    return indices;
}

uint32_t bases_apply(const Bases *map, uint32_t input)
{
    uint32_t output = 0;
    for (; input != 0; input &= input - 1)
        output ^= map->of[__builtin_ctz(input)];
    return output;
}

Bases bases_compose(const Bases *outer, const Bases *inner)
{
    Bases composed = {.count = inner->count};
    for (int i = 0; i < inner->count; i++)
        composed.of[i] = bases_apply(outer, inner->of[i]);
    return composed;
}

/* A map after Gaussian elimination: `output[b]`, whose highest bit is b, is the image of `input[b]`. */
typedef struct Echelon {
    uint32_t output[32], input[32];
    uint32_t redundant;
} Echelon;

/* Subtracts rows from `output` while one fits, adding their inputs to `*input`. Returns what is left. */
static uint32_t eliminate(const Echelon *echelon, uint32_t output, uint32_t *input)
{
    while (output != 0 && echelon->output[log2_of(output)] != 0) {
        int pivot = log2_of(output);
        output ^= echelon->output[pivot];
        *input ^= echelon->input[pivot];
    }
    return output;
}

static Echelon echelon_of(const Bases *map)
{
    Echelon echelon = {0};
    for (int i = 0; i < map->count; i++) {
        uint32_t input = 1U << i;
        uint32_t rest = eliminate(&echelon, map->of[i], &input);
        if (rest == 0) {
            echelon.redundant |= 1U << i;
            continue;
        }
        echelon.output[log2_of(rest)] = rest;
        echelon.input[log2_of(rest)] = input;
    }
    return echelon;
}

uint32_t bases_redundant(const Bases *bases)
{
    return echelon_of(bases).redundant;
}

int bases_rank(const Bases *bases)
{
    return bases->count - __builtin_popcount(bases_redundant(bases));
}

bool bases_span(const Bases *bases, uint32_t vector)
{
    uint32_t input = 0;
    return bases_solve(bases, vector, &input);
}

bool bases_span_all(const Bases *bases, const Bases *vectors)
{
    Echelon echelon = echelon_of(bases);
    uint32_t input = 0;
    for (int i = 0; i < vectors->count; i++)
        if (eliminate(&echelon, vectors->of[i], &input) != 0)
            return false;
    return true;
}

bool bases_solve(const Bases *map, uint32_t output, uint32_t *input)
{
    Echelon echelon = echelon_of(map);
    *input = 0;
    return eliminate(&echelon, output, input) == 0;
}

Bases bases_invert(const Bases *map, int bit_count)
{
    Echelon echelon = echelon_of(map);
    Bases inverse = {0};
    for (int bit = 0; bit < bit_count; bit++) {
        uint32_t input = 0;
        bases_push(&inverse, eliminate(&echelon, 1U << bit, &input) == 0 ? input : 0);
    }
    return inverse;
}

uint32_t bits_extract(uint32_t value, uint32_t mask)
{
    uint32_t packed = 0;
    for (uint32_t bit = 1; (value & mask) != 0; mask &= mask - 1, bit <<= 1)
        if (value & mask & -mask)
            packed |= bit;
    return packed;
}

uint32_t bits_deposit(uint32_t value, uint32_t mask)
{
    uint32_t spread = 0;
    for (; mask != 0 && value != 0; mask &= mask - 1, value >>= 1)
        if (value & 1)
            spread |= mask & -mask;
    return spread;
}
