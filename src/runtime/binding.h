/* A call, checked and taken apart: the bits that the kernel gets, and the key of the variant that it needs.
 *
 * A *leaf* is a tensor or number that the kernel gets at run time, and so one parameter of the IR. The key
 * has a word for each leaf, with its type and what specialisation notes about it, and holds each constant
 * whole. Binding allocates nothing and takes no lock. */
#ifndef TILEC_RUNTIME_BINDING_H
#define TILEC_RUNTIME_BINDING_H

#include "runtime/kernel.h"

enum { MAX_ARGUMENTS = 512, MAX_KEY_WORDS = 2048, MAX_TUPLE_DEPTH = 16 };

/* The words that every key starts with. */
enum {
    KEY_DEVICE,   /* the CUDA context, or 0 */
    KEY_SETTINGS, /* the environment */
    KEY_SWITCHES, /* the call's, and the attempt */
    KEY_OPTIONS,  /* warps, stages, blocks in a cluster, registers */
    KEY_HEAD_WORDS
};

/* A call that fails a variant's guard tries the next. The count of attempts ends by carrying into
 * KEY_NO_GUARD. */
#define KEY_ATTEMPT ((uint64_t)1 << 32)
#define KEY_NO_GUARD (8 * KEY_ATTEMPT)

/* No extent of the grid passes SMALL_GRID_LIMIT, so a CPU's code knows that `pid * BLOCK` does not wrap. */
#define KEY_SMALL_GRID (16 * KEY_ATTEMPT)
enum { SMALL_GRID_LIMIT = (1 << 18) - 1 };

/* The items of a descriptor. */
enum {
    DESCRIPTOR_BASE,
    DESCRIPTOR_SHAPE,
    DESCRIPTOR_STRIDES,
    DESCRIPTOR_BLOCK,
    DESCRIPTOR_PADDING,
    DESCRIPTOR_LAYOUT
};

typedef struct Leaf {
    const tilec_value *tensor, *number; /* the one that it is; neither, for a descriptor's padding */
    uint16_t parameter;                 /* the kernel's, that it is or lies in */
    uint16_t word;                      /* of the key */
} Leaf;

typedef struct Binding {
    tilec_kernel *kernel;
    tilec_call call; /* with the defaults of its options filled in */
    tilec_device device;
    void *cuda_context;          /* once the launch is prepared */
    const struct Target *target; /* if not NULL, it is settled already */
    bool is_recorded;
    int64_t grid[3];
    int value_count, leaf_count, word_count;
    uint64_t hash;
    const tilec_value
        *values[MAX_ARGUMENTS]; /* for each parameter, or NULL; then those that `**meta` takes */
    uint64_t bits[MAX_ARGUMENTS];
    Leaf leaves[MAX_ARGUMENTS];
    uint64_t words[MAX_KEY_WORDS];
} Binding;

/* `binding` need not be zeroed. It points into the call's values. Its key is not whole until it is sealed. */
tilec_status bind_call(Binding *binding, tilec_kernel *kernel, const tilec_call *call, tilec_report **report);

/* These two take an index into `values`. */
const char *binding_value_name(const Binding *binding, int index);
bool binding_is_constant(const Binding *binding, int index);

/* Completes the key, with a number for the CUDA context or 0. May be called again. */
Key binding_seal(Binding *binding, uint64_t device);

static inline Key binding_key(const Binding *binding)
{
    return (Key){.words = binding->words, .count = (size_t)binding->word_count, .hash = binding->hash};
}

/* Makes the key that of a variant which serves any value of the leaf's type. */
void leaf_forget_facts(Binding *binding, int leaf);

/* What the key says of a leaf. */
typedef struct LeafFacts {
    tilec_dtype dtype;
    Parameter parameter; /* without a name */
    bool is_read_only;
    bool is_beyond_int32; /* a tensor with elements that no 32-bit offset reaches */
    bool is_fixed;        /* the variant serves only this value */
} LeafFacts;

LeafFacts leaf_facts(const Binding *binding, int leaf);

/* The addresses [begin, end) that a tensor spans. Returns false if its size is unknown. */
bool tensor_span(const tilec_value *tensor, uint64_t *begin, uint64_t *end);

#endif
