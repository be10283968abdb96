/* Arrays, and NumPy's file format for them (versions 1.0 to 3.0). */
#ifndef TILEC_CLI_NPY_H
#define TILEC_CLI_NPY_H

#include "tilec.h"

enum { MAX_ARRAY_RANK = 64, MAX_NPY_HEADER_BYTES = 2048 };

typedef struct ElementType {
    const char *name;       /* as in `tl.float32` */
    const char *short_name; /* as in Triton's signatures */
    tilec_dtype dtype;
    char code; /* NumPy's letter; 'V' for a type that it has only as bytes */
    size_t size;
} ElementType;

/* These return NULL if there is no such type. */
const ElementType *element_type_named(const char *name, size_t length);
const ElementType *element_type_of(tilec_dtype dtype);

/* Dense, in row-major order and this machine's byte order. */
typedef struct Array {
    const ElementType *type;
    int rank;
    int64_t shape[MAX_ARRAY_RANK];
    void *data;
} Array;

/* SIZE_MAX if no memory could hold it. */
size_t array_bytes(const Array *array);

typedef struct NpyFile {
    Array array; /* with no data; its type is NULL if the file does not say what its elements mean */
    size_t element_size;
    bool is_swapped, is_column_major;
    const char *elements;
} NpyFile;

/* Returns NULL, or what is wrong with the file. */
const char *npy_parse(const char *bytes, size_t size, NpyFile *file);

/* Copies the elements to memory, as an Array has them. */
void npy_read_elements(const NpyFile *file, void *data);

/* Writes all that comes before the array's elements, and returns its length. */
size_t npy_write_header(const Array *array, char header[MAX_NPY_HEADER_BYTES]);

#endif
