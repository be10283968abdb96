/* The parts of two binary interfaces by which Python's array libraries lend their memory: DLPack 1.x and
 * NumPy's `__array_struct__`. Their layouts are fixed by those standards. */
#ifndef TILEC_EXTENSION_DLPACK_H
#define TILEC_EXTENSION_DLPACK_H

#include <stdint.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_PINNED = 3, DLPACK_CUDA_MANAGED = 13 };

enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BOOL = 6 };

enum { DLPACK_READ_ONLY = 1 };

/* A capsule named "dltensor" points at one of these. */
typedef struct DlpackTensor {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} DlpackTensor;

/* A capsule named "dltensor_versioned". */
typedef struct DlpackVersionedTensor {
    uint32_t major, minor;
    void *manager, (*deleter)(void *);
    uint64_t flags;
    DlpackTensor tensor;
} DlpackVersionedTensor;

/* A capsule named "dlpack_exchange_api". The functions return 0, or set a Python exception. */
typedef struct DlpackExchange {
    uint32_t major, minor;
    const struct DlpackExchange *older;
    void (*unused[3])(void);
    int (*view)(void *object, DlpackTensor *tensor); /* may be NULL */
    int (*current_stream)(int32_t device_type, int32_t device_index, void **stream);
} DlpackExchange;

enum { ARRAY_NATIVE_ORDER = 0x200, ARRAY_WRITABLE = 0x400 };

/* The capsule `__array_struct__`, which has no name. */
typedef struct ArrayStruct {
    int two, rank;
    char type_kind;
    int item_size, flags;
    const intptr_t *shape, *byte_strides;
    void *data;
} ArrayStruct;

#endif
