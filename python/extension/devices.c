/* What Python may ask about a device. A device is given as None for the CPU, or as a GPU's index. */
#include "extension.h"

static int read_device(PyObject *object, void *device)
{
    *(tilec_device *)device = object == Py_None
                                  ? (tilec_device){TILEC_DEVICE_CPU}
                                  : (tilec_device){TILEC_DEVICE_CUDA, (int16_t)PyLong_AsLong(object)};
    return !PyErr_Occurred();
}

static PyObject *query_device(PyObject *Py_UNUSED(module), PyObject *object)
{
    tilec_device device;
    if (!read_device(object, &device))
        return NULL;
    tilec_device_info info = {.struct_size = sizeof info};
    tilec_report *report = NULL;
    tilec_status status = tilec_device_query(device, &info, &report);
    if (!accept_report(status, report))
        return NULL;
    return Py_BuildValue("(sssiiiiiiii)", info.name, info.target, info.toolchain, info.index, info.processors,
                         info.capability, info.shared_bytes, info.registers, info.clock_khz,
                         info.memory_clock_khz, info.memory_bus_bits);
}

static PyObject *wait_for_stream(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tilec_device device;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "O&K", read_device, &device, &stream))
        return NULL;
    tilec_report *report = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tilec_status status = tilec_device_wait(device, (void *)(uintptr_t)stream, &report);
    PyEval_RestoreThread(thread);
    return accept_report(status, report) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef device_functions[] = {
    {"query_device", query_device, METH_O},
    {"wait_for_stream", wait_for_stream, METH_VARARGS},
    {NULL},
};
