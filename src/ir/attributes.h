/* What an op knows at compile time, beyond its operands and types. The op table says which member is its. */
#ifndef TILEC_IR_ATTRIBUTES_H
#define TILEC_IR_ATTRIBUTES_H

#include "ir/type.h"

typedef enum AtomicKind {
    ATOMIC_ADD,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,
} AtomicKind;

typedef enum Ordering { ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_ACQUIRE_RELEASE } Ordering;
typedef enum MemoryScope { SCOPE_DEVICE, SCOPE_PROGRAM, SCOPE_SYSTEM } MemoryScope;
typedef enum Eviction { EVICT_NORMALLY, EVICT_FIRST, EVICT_LAST } Eviction;

/* PTX's cache operators .ca, .cg, .cs, .cv, .wb and .wt. */
typedef enum CachePolicy {
    CACHE_DEFAULT,
    CACHE_ALL,
    CACHE_GLOBAL,
    CACHE_STREAMING,
    CACHE_VOLATILE,

    CACHE_WRITE_BACK,
    CACHE_WRITE_THROUGH,
} CachePolicy;

typedef struct MemoryAttributes {
    uint8_t atomic;   /* AtomicKind */
    uint8_t ordering; /* Ordering */
    uint8_t scope;    /* MemoryScope */
    uint8_t cache;    /* CachePolicy */
    uint8_t eviction; /* Eviction */
    bool is_volatile;
    uint16_t
        checked_axes;     /* of a block access: a bit for each axis on which it stops at the tensor's edges */
    bool from_descriptor; /* of a block access: the base and the outer strides are multiples of 16 bytes */
    bool lacks_other;     /* of a load: the programmer gave a mask, but did not ask for zeros */
} MemoryAttributes;

typedef enum HintKind { HINT_MULTIPLE_OF, HINT_CONTIGUOUS, HINT_CONSTANT, HINT_NONNEGATIVE } HintKind;

/* As `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`, along one axis (0 for a scalar); or what a
 * launch guard has made sure of. */
typedef struct Hint {
    HintKind kind;
    int axis;
    int64_t amount;
} Hint;

/* The least that a product of f32 operands must keep. */
typedef enum DotPrecision { DOT_IEEE, DOT_TF32, DOT_TF32X3, DOT_BF16X3, DOT_BF16X6 } DotPrecision;

typedef struct LoopAttributes {
    int stage_count;   /* 0 leaves it to the function's */
    int unroll_factor; /* 0 leaves it to the compiler */
    bool flatten, warp_specialize;
    bool keeps_last_stage; /* an iteration's buffers last until the next has started all its products */
} LoopAttributes;

typedef struct Assembly {
    const char *text, *constraints;
    int pack; /* elements that one run of the text handles */
} Assembly;

typedef struct Allocation {
    int alignment;             /* in bytes, beyond what the layout needs; or 0 */
    bool synchronised_by_hand; /* no barrier is placed between two accesses to this buffer */
} Allocation;

/* How the scheme of a `declare` follows from that of its sources: see front/gluon/resolve.h. */
typedef struct Declaration {
    int origin; /* tells apart tiles that are equal, but whose layouts are inferred apart */
    uint8_t relation, axis;
    bool pins; /* the back end must hold the tile in this layout here */
    uint8_t order[MAX_RANK];
} Declaration;

enum { MAX_PARTITIONS = 8 };

/* An entry for each block. The first has the warps that reach the op, whatever its entry says. */
typedef struct Partitions {
    uint8_t warps[MAX_PARTITIONS];
    uint16_t registers[MAX_PARTITIONS]; /* for each thread, or 0 to leave that to the compiler */
} Partitions;

typedef enum Space { SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL } Space;

/* Of one thread's access. `.memory` reads the same bytes, so a tile op's attributes mean global memory. */
typedef struct AccessAttributes {
    MemoryAttributes memory;
    uint8_t space;   /* Space */
    bool transposed; /* of a matrix access */
    int32_t offset;  /* bytes added to the first operand */
    int32_t bytes;   /* of a copy */
} AccessAttributes;

typedef enum ShuffleKind { SHUFFLE_XOR, SHUFFLE_INDEX, SHUFFLE_UP, SHUFFLE_DOWN } ShuffleKind;

typedef struct PairedAttributes {
    int opcode;
    DType result, operand; /* of one half */
} PairedAttributes;

/* Asynchronous work finishes in order within its queue. */
typedef enum Queue { QUEUE_COPIES, QUEUE_PRODUCTS, QUEUE_BULK_STORES, QUEUE_COUNT } Queue;

typedef struct SyncAttributes {
    Queue queue;
    int count, bytes;
    bool only_arrives;
    bool for_each_warp; /* of an arrival at the middle level: no warp waits for the others, and each counts */
    bool gives_back, reduces;
    bool until_written; /* of a wait for bulk stores */
    bool is_global;     /* of a fence: it covers global memory as well as shared */
    uint8_t atomic;     /* AtomicKind */
} SyncAttributes;

typedef struct ProductAttributes {
    DType a, b;                      /* f32 stands for tf32 */
    bool transposed_a, transposed_b; /* M or N is contiguous in shared memory, rather than K */
} ProductAttributes;

enum { TENSOR_MAP_MAX_RANK = 5, TENSOR_MAP_BYTES = 128 };

typedef struct TensorMapFormat {
    uint16_t box[TENSOR_MAP_MAX_RANK]; /* what one copy moves, outermost first */
    uint8_t rank;
    uint8_t dtype;         /* DType */
    uint8_t swizzle_bytes; /* 0, 32, 64 or 128 */
    bool pads_with_nan;
} TensorMapFormat;

enum { MAX_LANES = 16 };

/* Ops are told apart by these bytes, so write `(Attributes){.axis = 1}`, and intern what is pointed at. Stray
 * bytes can only keep two equal ops from being shared. */
typedef union Attributes {
    uint64_t words[3];
    uint64_t bits;
    int64_t bytes;
    struct {
        /* A float product and the sum that takes it may round once, if both say so. The multiply-add that they
         * become says so too, and then one of 16-bit floats may be done in float32. */
        bool may_fuse;
        bool is_natural; /* of a sum or difference of integers: it neither wraps nor goes below zero */
    };
    Rounding rounding;
    Hint hint;
    uint8_t order[MAX_RANK];
    uint8_t lanes[MAX_LANES];
    struct {
        int axis;
        bool reverse;
    };
    struct {
        DotPrecision precision;
        int imprecise_steps; /* 8-bit float products that may be summed in the tensor cores' precision */
    };
    MemoryAttributes memory;
    LoopAttributes loop;
    struct {
        const char *message;
        bool hexadecimal;
    };
    Assembly assembly;
    Allocation allocation;
    Declaration declaration;
    uint32_t position;
    Partitions partitions;
    AccessAttributes access;
    ShuffleKind shuffle;
    PairedAttributes paired;
    SyncAttributes sync;
    ProductAttributes product;
    TensorMapFormat tensor_map;
} Attributes;

#define NO_ATTRIBUTES ((Attributes){.words = {0}})

#endif
