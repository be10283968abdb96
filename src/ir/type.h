/* The types of IR values. They are interned in their context, so `==` compares them. */
#ifndef TILEC_IR_TYPE_H
#define TILEC_IR_TYPE_H

#include "base/small_float.h"
#include "base/text.h"

typedef enum NumberKind { NUMBER_SIGNED, NUMBER_UNSIGNED, NUMBER_FLOAT, NUMBER_ADDRESS } NumberKind;

/* A bool is an unsigned integer of one bit, kept in memory as a byte. */
#define DTYPES(X) /* id, text, kind, bits */ \
    X(BOOL, "i1", NUMBER_UNSIGNED, 1)        \
    X(I8, "i8", NUMBER_SIGNED, 8)            \
    X(I16, "i16", NUMBER_SIGNED, 16)         \
    X(I32, "i32", NUMBER_SIGNED, 32)         \
    X(I64, "i64", NUMBER_SIGNED, 64)         \
    X(U8, "u8", NUMBER_UNSIGNED, 8)          \
    X(U16, "u16", NUMBER_UNSIGNED, 16)       \
    X(U32, "u32", NUMBER_UNSIGNED, 32)       \
    X(U64, "u64", NUMBER_UNSIGNED, 64)       \
    X(F8E4M3, "f8e4m3", NUMBER_FLOAT, 8)     \
    X(F8E5M2, "f8e5m2", NUMBER_FLOAT, 8)     \
    X(F16, "f16", NUMBER_FLOAT, 16)          \
    X(BF16, "bf16", NUMBER_FLOAT, 16)        \
    X(F32, "f32", NUMBER_FLOAT, 32)          \
    X(F64, "f64", NUMBER_FLOAT, 64)          \
    X(POINTER, "pointer", NUMBER_ADDRESS, 64)

#define AS_DTYPE(id, ...) DTYPE_##id,
typedef enum DType { DTYPES(AS_DTYPE) DTYPE_COUNT } DType;
#undef AS_DTYPE

typedef struct DTypeInfo {
    const char *text;
    NumberKind kind;
    int bits;
} DTypeInfo;

extern const DTypeInfo dtype_info[DTYPE_COUNT];

static inline int dtype_bits(DType dtype)
{
    return dtype_info[dtype].bits;
}

static inline int dtype_bytes(DType dtype)
{
    return (dtype_info[dtype].bits + 7) / 8;
}

static inline bool dtype_is_float(DType dtype)
{
    return dtype_info[dtype].kind == NUMBER_FLOAT;
}

static inline bool dtype_is_float8(DType dtype)
{
    return dtype == DTYPE_F8E4M3 || dtype == DTYPE_F8E5M2;
}

static inline bool dtype_is_signed(DType dtype)
{
    return dtype_info[dtype].kind == NUMBER_SIGNED;
}

static inline bool dtype_is_integer(DType dtype)
{
    return dtype_info[dtype].kind == NUMBER_SIGNED || dtype_info[dtype].kind == NUMBER_UNSIGNED;
}

/* `bits` is 1, 8, 16, 32 or 64. */
DType integer_dtype(int bits, bool is_signed);

/* For floats of up to 32 bits. */
FloatFormat dtype_float_format(DType dtype);

enum { MAX_RANK = 12, MAX_TILE_ELEMENTS = 1 << 20 };

typedef enum TypeKind {
    TYPE_TILE,       /* elements held as a value; a scalar is a tile of rank 0 */
    TYPE_BUFFER,     /* a view of shared or local memory */
    TYPE_DESCRIPTOR, /* a tensor map, with the shape of the block that it copies */
    TYPE_TOKEN,      /* asynchronous work, and the tile that it will give, if any */
} TypeKind;

typedef struct Type {
    TypeKind kind;
    DType dtype;
    int rank;
    int shape[MAX_RANK];         /* a tile's extents are powers of two */
    const struct Type *pointee;  /* the scalar that a pointer points at */
    const struct Layout *layout; /* interned too; NULL until the GPU's middle level */
    const struct Scheme *scheme; /* the layout as a Gluon program names it; NULL outside the front end */
} Type;

/* The context's own copy of any type. The functions below are shorthands for this. */
const Type *type_intern(Context *context, Type type);

const Type *scalar_type(Context *context, DType dtype);
const Type *pointer_type(Context *context, const Type *pointee);
const Type *element_type(Context *context, const Type *type);

/* A tile of `like`'s elements, with no layout. */
const Type *tile_type(Context *context, const Type *like, int rank, const int *shape);

/* `type`'s shape and layout, with other elements. */
const Type *type_with_element(Context *context, const Type *type, const Type *element);
const Type *type_with_dtype(Context *context, const Type *type, DType dtype);

/* What a reduction along `axis` gives. It has no layout. */
const Type *type_without_axis(Context *context, const Type *type, int axis);

static inline bool type_is_scalar(const Type *type)
{
    return type->kind == TYPE_TILE && type->rank == 0;
}

int64_t element_count(const Type *type);
bool same_shape(const Type *a, const Type *b);

/* Prints such as `i32`, `*f16` and `64x32xf32`. */
void print_type(Text *text, const Type *type);
const char *type_text(Context *context, const Type *type);

/* Prints where a tile's element is, such as `3, 14`; if `aligned`, each number as wide as its axis needs. */
void print_coordinates(Text *text, const Type *type, size_t element, bool aligned);

#endif
