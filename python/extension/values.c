/* Turns one Python argument into a tilec_value. Built-in values and the last class of tensor are read at
 * once; for any other class Python is asked, one time, how to read it. */
#include "extension.h"

bool refuse_argument(const Frame *frame, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    PyObject *reason = PyUnicode_FromFormatV(format, rest);
    va_end(rest);
    Py_XDECREF(
        call_bridge("refuse_argument", "(ssN)", frame->kernel->definition->name, frame->parameter, reason));
    return false;
}

bool refuse_class(const Frame *frame, PyObject *object)
{
    return refuse_argument(
        frame,
        "is of %R, which is not a tensor, a number or a tuple; annotate the parameter with "
        "tl.constexpr to pass it as a constant",
        Py_TYPE(object));
}

/* An object can only be a constant. Equal objects get one handle, which the kernel keeps. */
static bool read_object(Frame *frame, PyObject *object, tilec_value *value)
{
    PyObject *entry = call_bridge("intern_constant", "(OO)", frame->kernel->constants, object);
    value->kind = TILEC_VALUE_OBJECT;
    value->flags |= TILEC_CONSTANT;
    return scratch_keep(&frame->scratch, entry) &&
           PyArg_ParseTuple(entry, "Oz", &value->as.object.handle, &value->as.object.text);
}

static bool read_integer(Frame *frame, PyObject *object, uint16_t flags, tilec_value *value)
{
    int overflow;
    value->kind = TILEC_VALUE_INT;
    value->as.integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow)
        return true;
    value->kind = TILEC_VALUE_UINT;
    value->as.integer = (int64_t)PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    if (flags & TILEC_CONSTANT)
        return read_object(frame, object, value);
    return refuse_argument(frame, "is %R, which does not fit in 64 bits", object);
}

static bool read_tuple(Frame *frame, PyObject *tuple, uint16_t flags, tilec_value *value)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    tilec_value *items = count < 0 ? NULL : scratch_allocate(&frame->scratch, (size_t)count, sizeof *items);
    if (!items || Py_EnterRecursiveCall(" while reading a kernel's argument"))
        return false;
    bool is_read = true;
    for (Py_ssize_t i = 0; is_read && i < count; i++)
        is_read = read_value(frame, PyTuple_GetItem(tuple, i), flags, &items[i]);
    Py_LeaveRecursiveCall();
    value->kind = TILEC_VALUE_TUPLE;
    value->as.tuple.items = items;
    value->as.tuple.count = (size_t)count;
    return is_read;
}

/* Borrows the (Reader, helper) pair for the object's class. */
static PyObject *reader_of(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject *reader = PyDict_GetItemWithError(library.readers, type);
    if (reader || PyErr_Occurred() || !(reader = call_bridge("reader_for", "(O)", object)))
        return reader;
    int status = PyDict_SetItem(library.readers, type, reader);
    Py_DECREF(reader);
    return status == 0 ? reader : NULL;
}

static bool read_through_exchange(Frame *frame, PyObject *object, PyObject *capsule, tilec_value *value)
{
    const DlpackExchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!exchange)
        return false;
    while (exchange && exchange->major != 1)
        exchange = exchange->older;
    if (!exchange || !exchange->view) {
        PyObject *lent = scratch_keep(&frame->scratch, call_bridge("dlpack_capsule", "(O)", object));
        return lent && read_dlpack_capsule(frame, object, lent, value);
    }
    library.exchange_type = Py_TYPE(object);
    library.exchange = exchange;
    return read_exchanged_tensor(frame, object, exchange, value);
}

/* The readers that work from what their helper makes of the object. */
static bool read_with_helper(Frame *frame, PyObject *object, Reader reader, PyObject *helper, uint16_t flags,
                             tilec_value *value)
{
    PyObject *made = scratch_keep(&frame->scratch, PyObject_CallFunctionObjArgs(helper, object, NULL));
    if (!made)
        return false;
    switch (reader) {
    case READ_DTYPE:
        value->kind = TILEC_VALUE_DTYPE;
        value->dtype = (uint8_t)PyLong_AsLong(made);
        return value->dtype || read_object(frame, object, value);
    case READ_DESCRIPTOR:
        if (!read_tuple(frame, made, 0, value))
            return false;
        value->kind = TILEC_VALUE_DESCRIPTOR;
        return true;
    case READ_DLPACK:
        return read_dlpack_capsule(frame, object, made, value);
    case READ_FIELDS:
        return read_tensor_fields(frame, object, made, value);
    default:
        return read_value(frame, made, flags, value);
    }
}

static bool read_by_class(Frame *frame, PyObject *object, uint16_t flags, tilec_value *value)
{
    PyObject *entry = reader_of(object);
    if (!entry)
        return false;
    Reader reader = (Reader)PyLong_AsLong(PyTuple_GetItem(entry, 0));
    PyObject *helper = PyTuple_GetItem(entry, 1);
    if ((flags & TILEC_CONSTANT) && (reader == READ_OBJECT || reader >= READ_DESCRIPTOR))
        reader = READ_CODE;

    switch (reader) {
    case READ_OBJECT:
        return refuse_class(frame, object);
    case READ_CODE:
        return read_object(frame, object, value);
    case READ_CONSTEXPR:
        object = scratch_keep(&frame->scratch, PyObject_GetAttr(object, library.names.value));
        value->flags |= TILEC_CONSTANT;
        return object && read_value(frame, object, flags | TILEC_CONSTANT, value);
    case READ_NAMED_TUPLE:
        value->as.tuple.type = Py_TYPE(object);
        return read_tuple(frame, object, flags, value);
    case READ_EXCHANGE:
        return read_through_exchange(frame, object, helper, value);
    case READ_ARRAY:
        return read_array(frame, object, value);
    default:
        return read_with_helper(frame, object, reader, helper, flags, value);
    }
}

bool read_value(Frame *frame, PyObject *object, uint16_t flags, tilec_value *value)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type == &PyLong_Type)
        return read_integer(frame, object, flags, value);
    if (type == library.exchange_type && !(flags & TILEC_CONSTANT))
        return read_exchanged_tensor(frame, object, library.exchange, value);
    if (type == &PyTuple_Type)
        return read_tuple(frame, object, flags, value);

    if (type == &PyFloat_Type) {
        value->kind = TILEC_VALUE_FLOAT;
        value->as.real = PyFloat_AsDouble(object);
    } else if (type == &PyBool_Type) {
        value->kind = TILEC_VALUE_BOOL;
        value->as.integer = object == Py_True;
    } else if (object == Py_None) {
        value->kind = TILEC_VALUE_NONE;
    } else if (type == &PyUnicode_Type) {
        value->kind = TILEC_VALUE_STRING;
        return (value->as.string = PyUnicode_AsUTF8AndSize(object, NULL)) != NULL;
    } else {
        return read_by_class(frame, object, flags, value);
    }
    return true;
}
