/* Reads a tensor argument: its address, type, device, and the range of memory that it spans. */
#include "extension.h"

static const uint8_t item_sizes[] = {
    [TILEC_BOOL] = 1,    [TILEC_INT8] = 1,        [TILEC_INT16] = 2,       [TILEC_INT32] = 4,
    [TILEC_INT64] = 8,   [TILEC_UINT8] = 1,       [TILEC_UINT16] = 2,      [TILEC_UINT32] = 4,
    [TILEC_UINT64] = 8,  [TILEC_FLOAT16] = 2,     [TILEC_BFLOAT16] = 2,    [TILEC_FLOAT32] = 4,
    [TILEC_FLOAT64] = 8, [TILEC_FLOAT8_E4M3] = 1, [TILEC_FLOAT8_E5M2] = 1,
};

static tilec_dtype dtype_of(int type_code, int bits)
{
    static const uint8_t by_width[][4] = {
        [DLPACK_INT] = {TILEC_INT8, TILEC_INT16, TILEC_INT32, TILEC_INT64},
        [DLPACK_UINT] = {TILEC_UINT8, TILEC_UINT16, TILEC_UINT32, TILEC_UINT64},
        [DLPACK_FLOAT] = {0, TILEC_FLOAT16, TILEC_FLOAT32, TILEC_FLOAT64},
        [DLPACK_BFLOAT] = {0, TILEC_BFLOAT16},
        [DLPACK_BOOL] = {TILEC_BOOL},
        [DLPACK_FLOAT8_E4M3] = {TILEC_FLOAT8_E4M3},
        [DLPACK_FLOAT8_E5M2] = {TILEC_FLOAT8_E5M2},
    };
    if (type_code < 0 || type_code > DLPACK_FLOAT8_E5M2 ||
        (bits != 8 && bits != 16 && bits != 32 && bits != 64))
        return TILEC_DTYPE_NONE;
    return by_width[type_code][__builtin_ctz((unsigned)bits / 8)];
}

/* Asks Python for a type that the binary interface has no code for, such as NumPy's bfloat16. */
static tilec_dtype dtype_by_name(const Frame *frame, PyObject *object)
{
    PyObject *code = call_bridge("element_code", "(Os)", object, frame->parameter);
    tilec_dtype dtype = code ? (tilec_dtype)PyLong_AsLong(code) : TILEC_DTYPE_NONE;
    Py_XDECREF(code);
    return dtype;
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
    value->as.tensor.size = (above + 1) * item_sizes[value->dtype];
    value->as.tensor.size_before = below * item_sizes[value->dtype];
}

static bool place(Frame *frame, const DlpackTensor *tensor, tilec_value *value)
{
    switch (tensor->device_type) {
    case DLPACK_CPU:
        value->device.kind = TILEC_DEVICE_CPU;
        frame->has_cpu_tensor = true;
        return true;
    case DLPACK_CUDA:
    case DLPACK_CUDA_MANAGED:
        value->device = (tilec_device){TILEC_DEVICE_CUDA, (int16_t)tensor->device_index};
        frame->gpu_index = tensor->device_index;
        return true;
    case DLPACK_CUDA_PINNED:
        return true;
    default:
        return frame->is_lenient ||
               refuse_argument(frame, "is on a device other than the CPU or an NVIDIA GPU");
    }
}

/* A negative rank says that the shape is unknown. `dtype` is none when the object must be asked. */
static bool read_tensor(Frame *frame, PyObject *object, const DlpackTensor *tensor, tilec_dtype dtype,
                        tilec_value *value)
{
    value->kind = TILEC_VALUE_TENSOR;
    value->dtype = (uint8_t)(dtype ? dtype : dtype_by_name(frame, object));
    if (!value->dtype)
        return false;
    value->as.tensor.data = (void *)((uintptr_t)tensor->data + tensor->byte_offset);
    if (tensor->rank < 0) {
        value->as.tensor.size = TILEC_SIZE_UNKNOWN;
        return place(frame, tensor, value);
    }
    value->as.tensor.rank = tensor->rank;
    value->as.tensor.shape = tensor->shape;
    value->as.tensor.strides = tensor->strides;
    measure(tensor, value);
    if (!tensor->data && value->as.tensor.size > 0 && !frame->is_lenient)
        return refuse_argument(frame, "is a tensor with no memory behind it");
    return place(frame, tensor, value);
}

static bool read_dlpack(Frame *frame, PyObject *object, const DlpackTensor *tensor, tilec_value *value)
{
    tilec_dtype dtype = tensor->lanes == 1 ? dtype_of(tensor->type_code, tensor->bits) : TILEC_DTYPE_NONE;
    return read_tensor(frame, object, tensor, dtype, value);
}

bool read_exchanged_tensor(Frame *frame, PyObject *object, const DlpackExchange *exchange, tilec_value *value)
{
    DlpackTensor tensor;
    if (exchange->view(object, &tensor) != 0) {
        PyErr_Clear(); /* the slow way either works or has the better message */
        PyObject *fields = call_bridge("tensor_fields", "(O)", object);
        return scratch_keep(&frame->scratch, fields) && read_tensor_fields(frame, object, fields, value);
    }
    if (tensor.device_type == DLPACK_CUDA)
        frame->exchange = exchange;
    return read_dlpack(frame, object, &tensor, value);
}

bool read_dlpack_capsule(Frame *frame, PyObject *object, PyObject *capsule, tilec_value *value)
{
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const DlpackTensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
        return tensor && read_dlpack(frame, object, tensor, value);
    }
    const DlpackVersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major != 1)
        return refuse_argument(frame, "uses DLPack %u, and tilec knows only version 1", versioned->major);
    if (versioned->flags & DLPACK_READ_ONLY)
        value->flags |= TILEC_READ_ONLY;
    return read_dlpack(frame, object, &versioned->tensor, value);
}

bool read_array(Frame *frame, PyObject *object, tilec_value *value)
{
    PyObject *capsule =
        scratch_keep(&frame->scratch, PyObject_GetAttr(object, library.names.__array_struct__));
    const ArrayStruct *array = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    int64_t *shape = array ? scratch_allocate(&frame->scratch, 2 * (size_t)array->rank, sizeof *shape) : NULL;
    if (!shape)
        return false;
    if (!(array->flags & ARRAY_NATIVE_ORDER))
        return refuse_argument(frame, "is not in this machine's byte order");
    if (!(array->flags & ARRAY_WRITABLE))
        value->flags |= TILEC_READ_ONLY;

    char kind = array->type_kind;
    int code = kind == 'i'   ? DLPACK_INT
               : kind == 'u' ? DLPACK_UINT
               : kind == 'f' ? DLPACK_FLOAT
               : kind == 'b' ? DLPACK_BOOL
                             : -1;
    tilec_dtype dtype = dtype_of(code, 8 * array->item_size);
    if (!dtype && !(dtype = dtype_by_name(frame, object)))
        return false;

    int64_t *strides = shape + array->rank;
    int size_log2 = __builtin_ctz(item_sizes[dtype]);
    for (int axis = 0; axis < array->rank; axis++) {
        shape[axis] = array->shape[axis];
        strides[axis] = array->byte_strides[axis] >> size_log2;
        if (shape[axis] > 1 && (array->byte_strides[axis] & (item_sizes[dtype] - 1)))
            return refuse_argument(frame, "has a stride that is not a whole number of elements");
    }
    DlpackTensor tensor = {.data = array->data,
                           .device_type = DLPACK_CPU,
                           .rank = array->rank,
                           .shape = shape,
                           .strides = strides};
    return read_tensor(frame, object, &tensor, dtype, value);
}

static const int64_t *read_extents(Frame *frame, PyObject *tuple, int rank)
{
    int64_t *extents = scratch_allocate(&frame->scratch, (size_t)rank, sizeof *extents);
    for (int axis = 0; extents && axis < rank; axis++) {
        PyObject *item = PyTuple_GetItem(tuple, axis);
        if (!item || ((extents[axis] = PyLong_AsLongLong(item)) == -1 && PyErr_Occurred()))
            return NULL;
    }
    return extents;
}

/* `fields` is (address, DLPack's device type, device index, shape, strides, read-only). The shape and strides
 * are tuples, or both None. */
bool read_tensor_fields(Frame *frame, PyObject *object, PyObject *fields, tilec_value *value)
{
    DlpackTensor tensor = {.rank = -1};
    unsigned long long address;
    PyObject *shape, *strides;
    int is_read_only;
    if (!PyArg_ParseTuple(fields, "KiiOOp", &address, &tensor.device_type, &tensor.device_index, &shape,
                          &strides, &is_read_only))
        return false;
    tensor.data = (void *)(uintptr_t)address;
    if (is_read_only)
        value->flags |= TILEC_READ_ONLY;
    if (PyTuple_Check(shape)) {
        tensor.rank = (int32_t)PyTuple_Size(shape);
        if (!(tensor.shape = read_extents(frame, shape, tensor.rank)) ||
            !(tensor.strides = read_extents(frame, strides, tensor.rank)))
            return false;
    }
    return read_tensor(frame, object, &tensor, TILEC_DTYPE_NONE, value);
}
