/* Linear maps over GF(2), which every layout is made of.
 *
 * A vector is the bits of an integer, and addition is XOR. A map is the list of the images of its input bits,
 * its bases. With the bases {4, 1, 0}, input 3 maps to 4 ^ 1 = 5, and so does input 7: bit 2 changes nothing.
 * The same list also stands for the space that it spans. Maps are small, and are passed around by value. */
#ifndef TILEC_LAYOUT_BASES_H
#define TILEC_LAYOUT_BASES_H

#include <stdbool.h>
#include <stdint.h>

enum { BASES_MAX = 32 };

/* Entries past `count` are zero, so that equal maps have equal bytes. */
typedef struct Bases {
    int count;
    uint32_t of[BASES_MAX];
} Bases;

/* Whoever builds a map from a user's numbers checks that it has at most BASES_MAX bases; the rest are
 * lost. */
void bases_push(Bases *bases, uint32_t basis);
void bases_insert(Bases *bases, int index, uint32_t basis);
uint32_t bases_remove(Bases *bases, int index);

/* One basis for each bit of `mask`, lowest first. */
Bases bases_of_bits(uint32_t mask);
Bases bases_concat(const Bases *first, const Bases *second);
Bases bases_prefix(const Bases *bases, int count);

/* The bases whose indices are the bits of `chosen`. */
Bases bases_select(const Bases *bases, uint32_t chosen);

bool bases_equal(const Bases *a, const Bases *b);

/* The index of the first basis that equals `basis`, or -1. */
int bases_find(const Bases *bases, uint32_t basis);

/* Every bit that some basis has. */
uint32_t bases_support(const Bases *bases);

/* The indices, as bits, of the bases that have a bit of `mask`. */
uint32_t bases_touching(const Bases *bases, uint32_t mask);

uint32_t bases_apply(const Bases *map, uint32_t input);

/* The map that applies `inner` and then `outer`. */
Bases bases_compose(const Bases *outer, const Bases *inner);

/* The indices, as bits, of the bases that lie in the span of those before them. */
uint32_t bases_redundant(const Bases *bases);
int bases_rank(const Bases *bases);
bool bases_span(const Bases *bases, uint32_t vector);
bool bases_span_all(const Bases *bases, const Bases *vectors);

/* Finds the input that maps to `output` and has no redundant bit set. Returns false if there is none. */
bool bases_solve(const Bases *map, uint32_t output, uint32_t *input);

/* Solves for each of the lowest `bit_count` output bits. One that the map does not reach gets zero. */
Bases bases_invert(const Bases *map, int bit_count);

/* Packs the bits of `value` that `mask` selects into the low end, and the reverse. */
uint32_t bits_extract(uint32_t value, uint32_t mask);
uint32_t bits_deposit(uint32_t value, uint32_t mask);

#endif
