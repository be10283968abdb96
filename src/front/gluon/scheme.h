/* Gluon's layout classes. A *scheme* is a layout as the programmer writes it, such as
 *
 *     SliceLayout(1, BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))
 *
 * It has no shape yet. Fitted to one, it gives a linear `Layout`, which is all that the back ends see. The
 * front end keeps schemes because programs compare them, read their fields, and are refused on account of
 * them.
 *
 * Schemes are interned, so `==` compares class and fields, as it does in Gluon. */
#ifndef TILEC_FRONT_GLUON_SCHEME_H
#define TILEC_FRONT_GLUON_SCHEME_H

#include "ir/type.h"
#include "layout/shared.h"

typedef enum SchemeKind {
    SCHEME_AUTO,
    SCHEME_COALESCED,
    SCHEME_BLOCKED,
    SCHEME_SLICE,
    SCHEME_MMA,
    SCHEME_DOT_OPERAND,
    SCHEME_LINEAR,
    SCHEME_SWIZZLED,
    SCHEME_TENSOR_CORE,
    SCHEME_PADDED,
    SCHEME_SHARED_LINEAR,
    SCHEME_TENSOR_MEMORY,
    SCHEME_TENSOR_MEMORY_SCALES,
    SCHEME_KIND_COUNT,
} SchemeKind;

/* A shape, an order or a coordinate vector. Entries past `count` are zero. */
typedef struct Numbers {
    int count;
    int of[MAX_RANK];
} Numbers;

typedef struct Vectors {
    int count;
    Numbers of[BASES_MAX];
} Vectors;

/* Each class uses the fields that `scheme_classes` lists for it, and leaves the others zero. */
typedef struct Scheme {
    const struct Scheme *parent;
    const Vectors *registers, *lanes, *warps, *blocks, *offsets, *paddings; /* never NULL once made */
    SchemeKind kind;
    int rank; /* 0 for Auto and Coalesced, which suit any */
    int axis, operand, k_width;
    int vector, per_phase, phases;
    int swizzle_bytes, element_bits, transposed, fp4_padded, alignment;
    int column_stride, two_blocks;
    Numbers per_thread, lane_counts, warp_counts, order, version, instruction, shape, block_split;
} Scheme;

typedef enum FieldKind { FIELD_INT, FIELD_BOOL, FIELD_NUMBERS, FIELD_VECTORS, FIELD_SCHEME } FieldKind;

typedef struct SchemeField {
    const char *name;
    FieldKind kind;
    size_t offset;

} SchemeField;

enum { SCHEME_MAX_FIELDS = 6 };

typedef struct SchemeClass {
    const char *name;

    SchemeField fields[SCHEME_MAX_FIELDS + 1]; /* in the constructor's order, ending with a NULL name */
} SchemeClass;

extern const SchemeClass scheme_classes[SCHEME_KIND_COUNT];

/* Where a refusal is reported. */
typedef struct Site {
    Context *context;
    Span span;
} Site;

#define REFUSE(site, ...) fail_at((site).context, TILEC_ERROR_COMPILE, (site).span, __VA_ARGS__)

/* Checks the fields, works out the rank, and interns. */
const Scheme *scheme_make(Site site, Scheme fields);

const Vectors *vectors_intern(Context *context, const Vectors *vectors);

static inline bool scheme_is_distributed(const Scheme *scheme)
{
    return scheme->kind <= SCHEME_LINEAR;
}

static inline bool scheme_is_shared(const Scheme *scheme)
{
    return scheme->kind >= SCHEME_SWIZZLED && scheme->kind <= SCHEME_SHARED_LINEAR;
}

/* Auto and Coalesced stand for a layout that is still to be found. */
static inline bool scheme_is_open(const Scheme *scheme)
{
    return scheme->kind <= SCHEME_COALESCED;
}

/* As Python would construct it. */
const char *scheme_text(Context *context, const Scheme *scheme);
const char *numbers_text(Context *context, const Numbers *numbers);

Numbers numbers_of(int count, const int *items);
Numbers numbers_with(Numbers numbers, int index, int item); /* inserts */
Numbers numbers_without(Numbers numbers, int index);
Numbers numbers_permuted(const Numbers *numbers, const Numbers *order);
Numbers order_inverse(const Numbers *order);
bool numbers_equal(const Numbers *a, const Numbers *b);
bool numbers_are_permutation(const Numbers *numbers);

/* ---- Fitting to a shape (fit.c) ---- */

/* Refuses extents that are not powers of two. */
LayoutShape shape_bits(Site site, const Numbers *shape);

/* A distributed scheme's bases, in Gluon's order and with its copies. */
Layout scheme_fit(Site site, const Scheme *scheme, const Numbers *shape);

/* A shared scheme's maps to positions, before padding. */
typedef struct Arrangement {
    Bases offsets, blocks;
} Arrangement;

Arrangement scheme_arrange(Site site, const Scheme *scheme, const Numbers *shape);

/* The IR's layouts. One block of threads does the work of a whole cluster, so what a scheme deals to blocks
 * goes to further registers, or further offsets. */
Layout scheme_layout(Site site, const Scheme *scheme, const Numbers *shape);

/* The DistributedLinearLayout, or the SharedLinearLayout, with these bases. */
const Scheme *scheme_of_layout(Site site, const Layout *layout, const Numbers *shape);
const Scheme *scheme_of_arrangement(Site site, const Arrangement *arrangement, const Numbers *shape);
const Vectors *vectors_of_bases(Context *context, const Bases *bases, const LayoutShape *shape);

/* What one block of a cluster holds of `shape`, given the scheme's `cga_layout`. */
Numbers block_share(const Vectors *blocks, const Numbers *shape);

/* The `cga_layout` that a scheme has, or takes from its parent. */
const Vectors *scheme_cluster(Context *context, const Scheme *scheme);

/* ---- The layouts of results (derive.c). `shape` is the operand's; an open scheme stays as it is. ---- */

const Scheme *scheme_sliced(Site site, const Scheme *scheme, int axis);
const Scheme *scheme_permuted(Site site, const Scheme *scheme, const Numbers *shape, const Numbers *order);
const Scheme *scheme_reshaped(Site site, const Scheme *scheme, const Numbers *shape,
                              const Numbers *new_shape);
const Scheme *scheme_joined(Site site, const Scheme *scheme, const Numbers *shape);
const Scheme *scheme_split(Site site, const Scheme *scheme, const Numbers *shape);
const Scheme *scheme_unpacked(Site site, const Scheme *scheme, const Numbers *shape, int axis);

/* Whether no element changes thread between the two. */
bool schemes_are_alike(Site site, const Scheme *a, const Scheme *b, const Numbers *shape);

/* The widest swizzle that a block's rows allow. */
int default_swizzle_bytes(const Numbers *share, int element_bits, bool transposed, bool fp4_padded);

/* ---- Blackwell's tensor memory (tensor_memory.c) ---- */

typedef struct TensorMemoryAccess {
    const Scheme *memory;
    Numbers shape;
    int element_bits, warp_count;
    const char *variant; /* of the load or store instruction */
    const Vectors *blocks;
} TensorMemoryAccess;

/* The registers that such an access fills. */
const Scheme *tensor_memory_registers(Site site, const TensorMemoryAccess *access);

#endif
