/* Prints tensors for people, much as NumPy does. */
#include "cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* An axis longer than this shows only its two ends. */
enum { MAX_SHOWN_EXTENT = 8, SHOWN_AT_END = 3 };

/* For a format with IEEE's layout; but with 3 bits of mantissa there is no infinity, and one NaN. */
static double decode_float(uint64_t bits, int width, int mantissa_bits)
{
    int top = (1 << (width - 1 - mantissa_bits)) - 1, exponent = (int)(bits >> mantissa_bits) & top;
    uint64_t one = (uint64_t)1 << mantissa_bits, mantissa = bits & (one - 1);
    double sign = bits >> (width - 1) != 0 ? -1 : 1;
    if (exponent == top && (mantissa_bits != 3 || mantissa == one - 1))
        return mantissa != 0 ? NAN : sign * INFINITY;
    return sign * ldexp((double)(exponent > 0 ? one + mantissa : mantissa),
                        (exponent > 0 ? exponent : 1) - top / 2 - mantissa_bits);
}

static void show_element(const ElementType *type, const char *element)
{
    static const int mantissa_bits[] = {
        [TILEC_FLOAT16] = 10, [TILEC_BFLOAT16] = 7,    [TILEC_FLOAT32] = 23,
        [TILEC_FLOAT64] = 52, [TILEC_FLOAT8_E4M3] = 3, [TILEC_FLOAT8_E5M2] = 2};
    uint64_t bits = 0;
    int width = 8 * (int)type->size;
    memcpy(&bits, element, type->size);
    if (type->code == 'b')
        fputs(bits != 0 ? "True" : "False", stdout);
    else if (type->code == 'u')
        printf("%" PRIu64, bits);
    else if (type->code == 'i')
        printf("%" PRId64, (int64_t)(bits << (64 - width)) >> (64 - width));
    else
        printf("%.*g", width == 64 ? 15 : 7, decode_float(bits, width, mantissa_bits[type->dtype]));
}

static void show_axis(const Array *array, int axis, const char *first, size_t size)
{
    if (axis == array->rank) {
        show_element(array->type, first);
        return;
    }
    int64_t extent = array->shape[axis];
    putchar('[');
    for (int64_t i = 0; i < extent; i++) {
        if (i > 0)
            printf(axis + 1 < array->rank ? ",\n%*s" : ",%*s", axis + 1 < array->rank ? axis + 1 : 1, "");
        if (extent > MAX_SHOWN_EXTENT && i == SHOWN_AT_END) {
            fputs("...", stdout);
            i = extent - SHOWN_AT_END - 1;
        } else {
            show_axis(array, axis + 1, first + size / (size_t)extent * (size_t)i, size / (size_t)extent);
        }
    }
    putchar(']');
}

void show_array(const char *name, const Array *array)
{
    printf("%s = %s[", name, array->type->name);
    for (int axis = 0; axis < array->rank; axis++)
        printf("%s%" PRId64, axis > 0 ? "," : "", array->shape[axis]);
    puts("]");
    show_axis(array, 0, array->data, array_bytes(array));
    putchar('\n');
}
