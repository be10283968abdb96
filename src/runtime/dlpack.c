/* DLPack's DLTensor, whose layout and codes that standard fixes, as a value. */
#include "base/bits.h"
#include "runtime/dtypes.h"

#include <string.h>

enum { DEVICE_CPU = 1, DEVICE_CUDA = 2, DEVICE_PINNED = 3, DEVICE_MANAGED = 13, UNKNOWN_DEVICE = -1 };
enum { CODE_INT, CODE_UINT, CODE_FLOAT, CODE_BFLOAT = 4, CODE_BOOL = 6, CODE_E4M3 = 10, CODE_E5M2 = 12 };

typedef struct DlpackTensor {
    void *data;
    int32_t device_type, device_index, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} DlpackTensor;

static uint8_t dtype_of(const DlpackTensor *tensor)
{
    static const uint8_t by_width[][4] = {
        [CODE_INT] = {TILEC_INT8, TILEC_INT16, TILEC_INT32, TILEC_INT64},
        [CODE_UINT] = {TILEC_UINT8, TILEC_UINT16, TILEC_UINT32, TILEC_UINT64},
        [CODE_FLOAT] = {TILEC_DTYPE_NONE, TILEC_FLOAT16, TILEC_FLOAT32, TILEC_FLOAT64},
        [CODE_BFLOAT] = {TILEC_DTYPE_NONE, TILEC_BFLOAT16},
        [CODE_BOOL] = {TILEC_BOOL},
        [CODE_E4M3] = {TILEC_FLOAT8_E4M3},
        [CODE_E5M2] = {TILEC_FLOAT8_E5M2},
    };
    int bits = tensor->bits;
    if (tensor->lanes != 1 || tensor->type_code >= COUNT_OF(by_width) || bits < 8 || bits > 64 ||
        !is_power_of_two((uint64_t)bits))
        return TILEC_DTYPE_NONE;
    return by_width[tensor->type_code][log2_of((uint64_t)bits / 8)];
}

static tilec_device device_of(const DlpackTensor *tensor)
{
    int type = tensor->device_type;
    if (type == DEVICE_CUDA || type == DEVICE_MANAGED)
        return (tilec_device){TILEC_DEVICE_CUDA, (int16_t)tensor->device_index};
    return (tilec_device){type == DEVICE_CPU      ? TILEC_DEVICE_CPU
                          : type == DEVICE_PINNED ? TILEC_DEVICE_ANY
                                                  : UNKNOWN_DEVICE};
}

/* Sets the bytes that the elements span on each side of the first. */
static void measure(const DlpackTensor *tensor, tilec_value *value)
{
    uint64_t above = 0, below = 0, dense_stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        uint64_t extent = (uint64_t)tensor->shape[axis];
        int64_t stride = tensor->strides ? tensor->strides[axis] : (int64_t)dense_stride;
        if (extent == 0)
            return;
        if (stride >= 0)
            above += (extent - 1) * (uint64_t)stride;
        else
            below -= (extent - 1) * (uint64_t)stride;
        dense_stride *= extent;
    }
    uint64_t item_size = (uint64_t)dtype_bytes(public_dtypes[value->dtype].dtype);
    value->as.tensor.size = (above + 1) * item_size;
    value->as.tensor.size_before = below * item_size;
}

void tilec_value_from_dlpack(const void *dl_tensor, tilec_value *value)
{
    DlpackTensor tensor;
    memcpy(&tensor, dl_tensor, sizeof tensor);
    value->kind = TILEC_VALUE_TENSOR;
    value->dtype = value->dtype ? value->dtype : dtype_of(&tensor);
    value->device = device_of(&tensor);
    memset(&value->as, 0, sizeof value->as);
    value->as.tensor.data = (void *)((uintptr_t)tensor.data + tensor.byte_offset);
    if (tensor.rank < 0 || value->dtype == TILEC_DTYPE_NONE || value->dtype >= PUBLIC_DTYPE_COUNT) {
        value->as.tensor.size = TILEC_SIZE_UNKNOWN;
        return;
    }
    value->as.tensor.rank = tensor.rank;
    value->as.tensor.shape = tensor.shape;
    value->as.tensor.strides = tensor.strides;
    measure(&tensor, value);
}
