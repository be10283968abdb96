/* Reads a tensor argument: its address, type, device, and the range of memory that it spans. */
#include "extension.h"

/* Asks Python for a type that the binary interface has no code for, such as NumPy's bfloat16. */
static tilec_dtype dtype_by_name(const Frame *frame, PyObject *object)
{
    PyObject *code = call_bridge("element_code", "(Os)", object, frame->parameter);
    tilec_dtype dtype = code ? (tilec_dtype)PyLong_AsLong(code) : TILEC_DTYPE_NONE;
    Py_XDECREF(code);
    return dtype;
}

static bool note_device(Frame *frame, tilec_device device)
{
    frame->has_cpu_tensor |= device.kind == TILEC_DEVICE_CPU;
    if (device.kind == TILEC_DEVICE_CUDA)
        frame->gpu_index = device.index;
    return device.kind >= 0 || refuse_argument(frame, "is on a device other than the CPU or an NVIDIA GPU");
}

/* A negative rank says that the shape is unknown. `dtype`, unless it is none, overrides the tensor's. */
static bool read_tensor(Frame *frame, PyObject *object, const DlpackTensor *tensor, tilec_dtype dtype,
                        tilec_value *value)
{
    value->dtype = (uint8_t)dtype;
    tilec_value_from_dlpack(tensor, value);
    if (!value->dtype)
        return (dtype = dtype_by_name(frame, object)) && read_tensor(frame, object, tensor, dtype, value);
    if (frame->is_lenient && value->device.kind < 0)
        value->device.kind = TILEC_DEVICE_ANY;
    if (!tensor->data && tensor->rank >= 0 && value->as.tensor.size > 0 && !frame->is_lenient)
        return refuse_argument(frame, "is a tensor with no memory behind it");
    return note_device(frame, value->device);
}

static bool read_dlpack(Frame *frame, PyObject *object, const DlpackTensor *tensor, tilec_value *value)
{
    return read_tensor(frame, object, tensor, TILEC_DTYPE_NONE, value);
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

    int64_t *strides = shape + array->rank;
    int item_size = array->item_size > 0 ? array->item_size : 1;
    for (int axis = 0; axis < array->rank; axis++) {
        shape[axis] = array->shape[axis];
        strides[axis] = array->byte_strides[axis] / item_size;
        if (shape[axis] > 1 && array->byte_strides[axis] % item_size != 0)
            return refuse_argument(frame, "has a stride that is not a whole number of elements");
    }
    DlpackTensor tensor = {.data = array->data,
                           .device_type = DLPACK_CPU,
                           .rank = array->rank,
                           .type_code = (uint8_t)code,
                           .bits = (uint8_t)(item_size <= 8 ? 8 * item_size : 0),
                           .lanes = 1,
                           .shape = shape,
                           .strides = strides};
    return read_dlpack(frame, object, &tensor, value);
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
