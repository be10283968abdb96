/* A file is a magic string, a version, the length of a header, the header, and the elements. The header is a
 * Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), } */
#include "npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_BYTES = 2, HEADER_ALIGNMENT = 64 };

static const char native_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

static const ElementType element_types[] = {
    {"int1", "i1", TILEC_BOOL, 'b', 1},
    {"bool", "u1", TILEC_BOOL, 'b', 1},
    {"int8", "i8", TILEC_INT8, 'i', 1},
    {"int16", "i16", TILEC_INT16, 'i', 2},
    {"int32", "i32", TILEC_INT32, 'i', 4},
    {"int64", "i64", TILEC_INT64, 'i', 8},
    {"uint8", "u8", TILEC_UINT8, 'u', 1},
    {"uint16", "u16", TILEC_UINT16, 'u', 2},
    {"uint32", "u32", TILEC_UINT32, 'u', 4},
    {"uint64", "u64", TILEC_UINT64, 'u', 8},
    {"float16", "fp16", TILEC_FLOAT16, 'f', 2},
    {"float32", "fp32", TILEC_FLOAT32, 'f', 4},
    {"float64", "fp64", TILEC_FLOAT64, 'f', 8},
    {"bfloat16", "bf16", TILEC_BFLOAT16, 'V', 2},
    {"float8e4nv", "fp8e4nv", TILEC_FLOAT8_E4M3, 'V', 1},
    {"float8e5", "fp8e5", TILEC_FLOAT8_E5M2, 'V', 1},
    {NULL},
};

static bool spells(const char *word, const char *text, size_t length)
{
    return strlen(word) == length && memcmp(word, text, length) == 0;
}

const ElementType *element_type_named(const char *name, size_t length)
{
    for (const ElementType *type = element_types; type->name != NULL; type++)
        if (spells(type->name, name, length) || spells(type->short_name, name, length))
            return type;
    return NULL;
}

const ElementType *element_type_of(tilec_dtype dtype)
{
    for (const ElementType *type = element_types; type->name != NULL; type++)
        if (type->dtype == dtype)
            return type;
    return NULL;
}

static size_t bytes_for_shape(const Array *array, size_t element_size)
{
    size_t size = element_size;
    bool is_empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        is_empty |= array->shape[axis] == 0;
        if (array->shape[axis] > 0 &&
            (__builtin_mul_overflow(size, array->shape[axis], &size) || size > INT64_MAX))
            return SIZE_MAX;
    }
    return is_empty ? 0 : size;
}

size_t array_bytes(const Array *array)
{
    return bytes_for_shape(array, array->type->size);
}

/* ---- Reading ---- */

typedef struct Reader {
    const char *at, *end;
} Reader;

/* Takes `text` if it comes next, after any space. */
static bool take(Reader *reader, const char *text)
{
    while (reader->at < reader->end && (*reader->at == ' ' || *reader->at == '\t' || *reader->at == '\n'))
        reader->at++;
    size_t length = strlen(text);
    if ((size_t)(reader->end - reader->at) < length || memcmp(reader->at, text, length) != 0)
        return false;
    reader->at += length;
    return true;
}

static bool take_quote(Reader *reader)
{
    return take(reader, "'") || take(reader, "\"");
}

static bool take_count(Reader *reader, int64_t *count)
{
    take(reader, "");
    const char *first = reader->at;
    for (*count = 0; reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9'; reader->at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *reader->at - '0', count))
            return false;
    return reader->at > first;
}

static bool take_shape(Reader *reader, Array *array)
{
    if (!take(reader, "("))
        return false;
    for (array->rank = 0; !take(reader, ")"); take(reader, ",")) {
        if (array->rank == MAX_ARRAY_RANK || !take_count(reader, &array->shape[array->rank++]))
            return false;
        take(reader, "L"); /* Python 2 wrote long integers so */
    }
    return true;
}

static bool take_element_type(Reader *reader, NpyFile *file)
{
    if (!take_quote(reader) || reader->end - reader->at < 2)
        return false;
    if (strchr("<>|=", *reader->at) != NULL)
        file->is_swapped = *reader->at++ == (native_order == '<' ? '>' : '<');
    char code = *reader->at++;
    int64_t size;
    if (!take_count(reader, &size) || !take_quote(reader))
        return false;
    file->element_size = (size_t)size;
    for (const ElementType *type = element_types; type->name != NULL && file->array.type == NULL; type++)
        if (type->code == code && code != 'V' && type->size == file->element_size)
            file->array.type = type;
    return file->array.type != NULL || ((code == 'V' || code == 'f') && (size == 1 || size == 2));
}

static bool take_key(Reader *reader, const char *key)
{
    Reader ahead = *reader;
    if (!take_quote(&ahead) || !take(&ahead, key) || !take_quote(&ahead) || !take(&ahead, ":"))
        return false;
    *reader = ahead;
    return true;
}

static const char *parse_header(Reader *reader, NpyFile *file)
{
    static const char malformed[] = "its header is malformed";
    bool has_shape = false, has_order = false;
    if (!take(reader, "{"))
        return malformed;
    for (; !take(reader, "}"); take(reader, ",")) {
        if (file->element_size == 0 && take_key(reader, "descr")) {
            if (!take_element_type(reader, file))
                return "its elements are not booleans, integers or floats of up to 64 bits";
        } else if (!has_order && take_key(reader, "fortran_order")) {
            file->is_column_major = take(reader, "True");
            has_order = file->is_column_major || take(reader, "False");
        } else if (!has_shape && take_key(reader, "shape") && take_shape(reader, &file->array)) {
            has_shape = true;
        } else {
            return malformed;
        }
    }
    return has_shape && has_order && file->element_size > 0 ? NULL : malformed;
}

const char *npy_parse(const char *bytes, size_t size, NpyFile *file)
{
    static const char cut_short[] = "it ends inside its header";
    *file = (NpyFile){0};
    if (size == 0)
        return "it is empty";
    if (memcmp(bytes, MAGIC, size < MAGIC_BYTES ? size : MAGIC_BYTES) != 0)
        return size >= 2 && memcmp(bytes, "PK", 2) == 0 ? "it is a .npz archive; unzip it"
                                                        : "it is not a .npy file";
    if (size < MAGIC_BYTES + VERSION_BYTES)
        return cut_short;
    int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return "its version of the format is not 1, 2 or 3";

    size_t begin = MAGIC_BYTES + VERSION_BYTES + (version == 1 ? 2 : 4), length = 0;
    for (size_t i = begin; size >= begin && i-- > MAGIC_BYTES + VERSION_BYTES;)
        length = length << 8 | (unsigned char)bytes[i];
    if (size < begin + length)
        return cut_short;
    file->elements = bytes + begin + length;
    const char *fault = parse_header(&(Reader){bytes + begin, file->elements}, file);
    if (fault == NULL && bytes_for_shape(&file->array, file->element_size) > size - begin - length)
        return "it ends before the last of the elements that its header promises";
    return fault;
}

/* Where a column-major file keeps the element that has this index in row-major order. */
static size_t column_major_index(const Array *array, size_t index)
{
    size_t place = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        size_t extent = (size_t)array->shape[axis];
        place = place * extent + index % extent;
        index /= extent;
    }
    return place;
}

void npy_read_elements(const NpyFile *file, void *data)
{
    size_t size = file->element_size, count = bytes_for_shape(&file->array, 1);
    if (!file->is_column_major && !file->is_swapped) {
        memcpy(data, file->elements, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const char *element =
            file->elements + size * (file->is_column_major ? column_major_index(&file->array, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            ((char *)data)[i * size + byte] = element[file->is_swapped ? size - 1 - byte : byte];
    }
}

/* ---- Writing ---- */

size_t npy_write_header(const Array *array, char header[MAX_NPY_HEADER_BYTES])
{
    enum { TEXT_BEGIN = MAGIC_BYTES + VERSION_BYTES + 2 };
    const ElementType *type = array->type;
    size_t end = TEXT_BEGIN;
    end += (size_t)snprintf(
        header + end, MAX_NPY_HEADER_BYTES - end, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
        type->size == 1 || type->code == 'V' ? '|' : native_order, type->code, type->size);
    for (int axis = 0; axis < array->rank; axis++)
        end +=
            (size_t)snprintf(header + end, MAX_NPY_HEADER_BYTES - end, "%" PRId64 ", ", array->shape[axis]);
    header[end++] = ')';
    header[end++] = '}';
    while ((end + 1) % HEADER_ALIGNMENT != 0)
        header[end++] = ' ';
    header[end++] = '\n';

    memcpy(header, MAGIC "\1", MAGIC_BYTES + VERSION_BYTES);
    header[TEXT_BEGIN - 2] = (char)((end - TEXT_BEGIN) & 0xFF);
    header[TEXT_BEGIN - 1] = (char)((end - TEXT_BEGIN) >> 8);
    return end;
}
