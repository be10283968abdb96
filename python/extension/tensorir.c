/* TensorIR functions, which Python holds as capsules, and the GPU memory of `tvm`'s tensors. */
#include "extension.h"

static const char capsule_name[] = "tilec.tensorir";

static void destroy_function(PyObject *capsule)
{
    tilec_tensorir_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *wrap_function(tilec_tensorir *function)
{
    PyObject *capsule = PyCapsule_New(function, capsule_name, destroy_function);
    if (!capsule)
        tilec_tensorir_destroy(function);
    return capsule;
}

static int unwrap_function(PyObject *capsule, void *function)
{
    return (*(tilec_tensorir **)function = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

static PyObject *take_text(tilec_status status, tilec_report *report, char *text)
{
    PyObject *result = !accept_report(status, report) ? NULL
                       : text                         ? PyUnicode_FromString(text)
                                                      : Py_NewRef(Py_None);
    tilec_free(text);
    return result;
}

typedef struct Asker {
    PyObject *evaluate, *last_answer;
} Asker;

/* Python's side gives (tilec_host_answer, text or None). */
static tilec_host_answer ask_python(void *state, const char *expression, const char **answer)
{
    Asker *asker = state;
    int outcome = TILEC_HOST_FAILED;
    Py_XDECREF(asker->last_answer);
    asker->last_answer = PyObject_CallFunction(asker->evaluate, "s", expression);
    if (asker->last_answer && PyArg_ParseTuple(asker->last_answer, "iz", &outcome, answer))
        return (tilec_host_answer)outcome;
    *answer = "Python was interrupted";
    return TILEC_HOST_FAILED;
}

static PyObject *read_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path, *text, *name;
    Asker asker = {0};
    if (!PyArg_ParseTuple(arguments, "szzO", &path, &text, &name, &asker.evaluate))
        return NULL;
    tilec_tensorir_host host = {&asker, ask_python};
    tilec_tensorir *function;
    tilec_report *report = NULL;
    tilec_status status =
        tilec_tensorir_read(path, text, name, asker.evaluate == Py_None ? NULL : &host, &function, &report);
    Py_XDECREF(asker.last_answer);
    if (accept_report(status, report))
        return wrap_function(function);
    tilec_tensorir_destroy(function);
    return NULL;
}

static PyObject *schedule_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tilec_tensorir *function, *result;
    const char *steps;
    if (!PyArg_ParseTuple(arguments, "O&s", unwrap_function, &function, &steps))
        return NULL;
    char *text;
    tilec_report *report = NULL;
    tilec_status status = tilec_tensorir_schedule(function, NULL, steps, &result, &text, &report);
    PyObject *answer = take_text(status, report, text);
    if (answer)
        return Py_BuildValue("(NN)", wrap_function(result), answer);
    tilec_tensorir_destroy(result);
    return NULL;
}

static PyObject *describe_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tilec_tensorir *function, *other = NULL;
    if (!PyArg_ParseTuple(arguments, "O&|O&", unwrap_function, &function, unwrap_function, &other))
        return NULL;
    char *text;
    tilec_report *report = NULL;
    tilec_status status = other ? tilec_tensorir_compare(function, other, &text, &report)
                                : tilec_tensorir_print(function, &text, &report);
    return take_text(status, report, text);
}

static PyObject *make_kernel(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tilec_tensorir *function;
    tilec_kernel *kernel;
    tilec_report *report = NULL;
    if (!unwrap_function(capsule, &function))
        return NULL;
    tilec_status status = tilec_tensorir_kernel(function, &kernel, &report);
    PyObject *defaults = accept_report(status, report) ? PyDict_New() : NULL;
    PyObject *wrapped = defaults ? kernel_wrap(kernel, capsule, defaults) : NULL;
    if (!defaults)
        tilec_kernel_destroy(kernel);
    Py_XDECREF(defaults);
    return wrapped;
}

static bool check_device(const Frame *frame, bool is_for_gpu)
{
    if (is_for_gpu ? frame->gpu_index != NO_GPU || !frame->has_cpu_tensor : frame->gpu_index == NO_GPU)
        return true;
    return refuse_argument(frame, "was built for the %s, but its tensors are on another device",
                           is_for_gpu ? "GPU" : "CPU");
}

/* (kernel, whether it was built for a GPU or None, the arguments). No host is called, so the GIL can go. */
static PyObject *launch_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *kernel, *is_for_gpu, *given;
    if (!PyArg_ParseTuple(arguments, "O!OO!", library.kernel_type, &kernel, &is_for_gpu, &PyTuple_Type,
                          &given))
        return NULL;
    static PyObject *any_grid; /* a function makes its own */
    if (!any_grid && !(any_grid = Py_BuildValue("(i)", 1)))
        return NULL;
    Frame frame;
    bool is_done = frame_bind_tuple(&frame, (Kernel *)kernel, given, ((Kernel *)kernel)->defaults, false) &&
                   frame_finish(&frame, any_grid);
    frame.parameter = NULL;
    if (is_done && (is_done = is_for_gpu == Py_None || check_device(&frame, is_for_gpu == Py_True))) {
        tilec_report *report = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        tilec_status status = tilec_launch(frame.kernel->compiler, &frame.call, NULL, &report);
        PyEval_RestoreThread(thread);
        is_done = accept_report(status, report);
    }
    frame_release(&frame);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *emit_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Kernel *kernel;
    int format;
    tilec_call call = {.struct_size = sizeof call};
    if (!PyArg_ParseTuple(arguments, "O!iz", library.kernel_type, &kernel, &format, &call.target))
        return NULL;
    char *text;
    tilec_report *report = NULL;
    tilec_status status = tilec_emit(kernel->compiler, &call, (tilec_format)format, &text, &report);
    return take_text(status, report, text);
}

/* ---- GPU memory ---- */

static PyObject *gpu_allocate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tilec_device device = {TILEC_DEVICE_CUDA};
    unsigned long long size;
    if (!PyArg_ParseTuple(arguments, "hK", &device.index, &size))
        return NULL;
    void *data;
    tilec_report *report = NULL;
    tilec_status status = tilec_device_allocate(device, size, &data, &report);
    return accept_report(status, report) ? PyLong_FromVoidPtr(data) : NULL;
}

static PyObject *gpu_free(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tilec_device device = {TILEC_DEVICE_CUDA};
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "hK", &device.index, &address))
        return NULL;
    tilec_device_free(device, (void *)(uintptr_t)address);
    Py_RETURN_NONE;
}

static PyObject *gpu_copy(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tilec_device device = {TILEC_DEVICE_CUDA};
    unsigned long long stream, to, from, size;
    if (!PyArg_ParseTuple(arguments, "hKKKK", &device.index, &stream, &to, &from, &size))
        return NULL;
    tilec_report *report = NULL;
    tilec_status status = tilec_device_copy(device, (void *)(uintptr_t)stream, (void *)(uintptr_t)to,
                                            (void *)(uintptr_t)from, size, &report);
    return accept_report(status, report) ? Py_NewRef(Py_None) : NULL;
}

/* `_core.pyi` documents these. */
PyMethodDef tensorir_functions[] = {
    {"tensorir_read", read_function, METH_VARARGS},
    {"tensorir_schedule", schedule_function, METH_VARARGS},
    {"tensorir_describe", describe_function, METH_VARARGS},
    {"tensorir_kernel", make_kernel, METH_O},
    {"tensorir_launch", launch_function, METH_VARARGS},
    {"tensorir_emit", emit_function, METH_VARARGS},
    {"gpu_allocate", gpu_allocate, METH_VARARGS},
    {"gpu_free", gpu_free, METH_VARARGS},
    {"gpu_copy", gpu_copy, METH_VARARGS},
    {NULL},
};
