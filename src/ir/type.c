#include "ir/type.h"

#include "base/map.h"
#include "layout/layout.h"

#include <string.h>

#define AS_INFO(id, ...) [DTYPE_##id] = {__VA_ARGS__},
const DTypeInfo dtype_info[DTYPE_COUNT] = {DTYPES(AS_INFO)};

DType integer_dtype(int bits, bool is_signed)
{
    switch (bits) {
    case 1:
        return DTYPE_BOOL;
    case 8:
        return is_signed ? DTYPE_I8 : DTYPE_U8;
    case 16:
        return is_signed ? DTYPE_I16 : DTYPE_U16;
    case 32:
        return is_signed ? DTYPE_I32 : DTYPE_U32;
    default:
        return is_signed ? DTYPE_I64 : DTYPE_U64;
    }
}

FloatFormat dtype_float_format(DType dtype)
{
    switch (dtype) {
    case DTYPE_F8E4M3:
        return (FloatFormat){4, 3, .saturates = true};
    case DTYPE_F8E5M2:
        return (FloatFormat){5, 2, .has_infinity = true, .saturates = true};
    case DTYPE_F16:
        return (FloatFormat){5, 10, .has_infinity = true};
    case DTYPE_BF16:
        return (FloatFormat){8, 7, .has_infinity = true};
    default:
        return (FloatFormat){8, 23, .has_infinity = true};
    }
}

const Type *type_intern(Context *context, Type type)
{
    Type key; /* field by field, so that padding and unused extents are zero */
    memset(&key, 0, sizeof key);
    key.kind = type.kind;
    key.dtype = type.dtype;
    key.rank = type.rank;
    memcpy(key.shape, type.shape, (size_t)type.rank * sizeof *key.shape);
    key.pointee = type.dtype == DTYPE_POINTER ? type.pointee : NULL;
    key.layout = type.layout;
    key.scheme = type.scheme;
    return intern(context, &key, sizeof key);
}

const Type *scalar_type(Context *context, DType dtype)
{
    return type_intern(context, (Type){.dtype = dtype});
}

const Type *pointer_type(Context *context, const Type *pointee)
{
    return type_intern(context, (Type){.dtype = DTYPE_POINTER, .pointee = pointee});
}

const Type *element_type(Context *context, const Type *type)
{
    if (type_is_scalar(type) && type->layout == NULL)
        return type;
    return type_intern(context, (Type){.dtype = type->dtype, .pointee = type->pointee});
}

const Type *tile_type(Context *context, const Type *like, int rank, const int *shape)
{
    ENSURE(context, rank <= MAX_RANK);
    Type type = {.dtype = like->dtype, .pointee = like->pointee, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        type.shape[axis] = shape[axis];
    return type_intern(context, type);
}

const Type *type_with_element(Context *context, const Type *type, const Type *element)
{
    Type changed = *type;
    changed.dtype = element->dtype;
    changed.pointee = element->pointee;
    return type_intern(context, changed);
}

const Type *type_with_dtype(Context *context, const Type *type, DType dtype)
{
    return type->dtype == dtype ? type : type_with_element(context, type, &(Type){.dtype = dtype});
}

const Type *type_without_axis(Context *context, const Type *type, int axis)
{
    int shape[MAX_RANK] = {0};
    for (int i = 0; i < type->rank - 1; i++)
        shape[i] = type->shape[i < axis ? i : i + 1];
    return tile_type(context, type, type->rank - 1, shape);
}

int64_t element_count(const Type *type)
{
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++)
        count *= type->shape[axis];
    return count;
}

bool same_shape(const Type *a, const Type *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

void print_type(Text *text, const Type *type)
{
    static const char *const kinds[] = {"", "buffer ", "descriptor ", "token "};
    text_append(text, kinds[type->kind]);
    for (int axis = 0; axis < type->rank; axis++)
        text_printf(text, "%dx", type->shape[axis]);
    const Type *element = type;
    for (; element->pointee != NULL; element = element->pointee)
        text_append(text, "*");
    text_append(text, dtype_info[element->dtype].text);
    if (type->layout != NULL) {
        text_append(text, " <");
        layout_print(text, type->layout);
        text_append(text, ">");
    }
}

const char *type_text(Context *context, const Type *type)
{
    Text text = {.context = context};
    print_type(&text, type);
    return text_string(&text);
}

void print_coordinates(Text *text, const Type *type, size_t element, bool aligned)
{
    size_t stride = (size_t)element_count(type);
    for (int axis = 0; axis < type->rank; axis++) {
        int width = 1;
        for (int largest = type->shape[axis] - 1; aligned && largest >= 10; largest /= 10)
            width++;
        stride /= (size_t)type->shape[axis];
        text_printf(text, "%s%*zu", axis > 0 ? ", " : "", width,
                    element / stride % (size_t)type->shape[axis]);
    }
}
