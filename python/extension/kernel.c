/* The class `Kernel`: a tilec_kernel, and the calls that compile and launch it. */
#include "extension.h"

#include <structmember.h>

/* ---- Making and destroying ---- */

static void *drop_gil(void)
{
    return PyEval_SaveThread();
}

static void take_gil(void *state)
{
    PyEval_RestoreThread(state);
}

static PyObject *parameter_names(const tilec_definition *definition)
{
    PyObject *names = PyTuple_New((Py_ssize_t)definition->parameter_count);
    for (size_t i = 0; names && i < definition->parameter_count; i++) {
        PyObject *name = PyUnicode_InternFromString(definition->parameters[i].name);
        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name) != 0)
            Py_CLEAR(names);
    }
    return names;
}

/* Takes over `kernel`, whose `compiler` is set, and returns it complete. */
static PyObject *complete(Kernel *kernel, PyObject *function, PyObject *defaults)
{
    kernel->definition = tilec_kernel_definition(kernel->compiler);
    kernel->function = Py_NewRef(function);
    kernel->defaults = Py_NewRef(defaults);
    if ((kernel->names = parameter_names(kernel->definition)) &&
        (kernel->keywords = call_bridge("keyword_table", "(O)", kernel->names)) &&
        (kernel->constants = PyDict_New()) && (kernel->compiled = PyDict_New()) &&
        (kernel->watched = PyList_New(0)))
        return (PyObject *)kernel;
    Py_DECREF(kernel);
    return NULL;
}

PyObject *kernel_wrap(tilec_kernel *compiler, PyObject *function, PyObject *defaults)
{
    Kernel *kernel = (Kernel *)PyType_GenericAlloc((PyTypeObject *)library.kernel_type, 0);
    if (!kernel) {
        tilec_kernel_destroy(compiler);
        return NULL;
    }
    kernel->compiler = compiler;
    return complete(kernel, function, defaults);
}

static bool read_parameters(Scratch *scratch, PyObject *tuple, tilec_definition *definition)
{
    definition->parameter_count = (size_t)PyTuple_Size(tuple);
    tilec_parameter *parameters = scratch_allocate(scratch, definition->parameter_count, sizeof *parameters);
    for (size_t i = 0; parameters && i < definition->parameter_count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "sHB", &parameters[i].name,
                              &parameters[i].flags, &parameters[i].dtype))
            return false;
    return (definition->parameters = parameters) != NULL;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    tilec_definition definition = {.struct_size = sizeof definition, .suspend = drop_gil, .resume = take_gil};
    PyObject *function, *parameters, *defaults;
    int takes_keywords, is_gluon;
    if (!PyArg_ParseTuple(arguments, "OsO!O!pp", &function, &definition.name, &PyTuple_Type, &parameters,
                          &PyDict_Type, &defaults, &takes_keywords, &is_gluon))
        return NULL;
    Kernel *kernel = (Kernel *)PyType_GenericAlloc(type, 0);
    if (!kernel)
        return NULL;
    definition.takes_keywords = takes_keywords;
    definition.is_gluon = is_gluon;
    definition.function = kernel;
    attach_host(&definition);

    Scratch scratch = {0};
    bool is_made = read_parameters(&scratch, parameters, &definition);
    if (is_made) {
        tilec_report *report = NULL;
        tilec_status status = tilec_kernel_create(&definition, &kernel->compiler, &report);
        is_made = accept_report(status, report);
    }
    scratch_release(&scratch);
    if (is_made)
        return complete(kernel, function, defaults);
    Py_DECREF(kernel);
    return NULL;
}

#define KERNEL_REFERENCES(X) X(function) X(names) X(keywords) X(defaults) X(constants) X(watched) X(compiled)

/* Every cycle through a kernel also passes through a dict or list, so the class needs no `tp_clear`. */
static int kernel_traverse(Kernel *kernel, visitproc visit, void *arg)
{
#define AS_VISIT(field) Py_VISIT(kernel->field);
    KERNEL_REFERENCES(AS_VISIT)
    Py_VISIT(Py_TYPE((PyObject *)kernel));
    return 0;
}

static void kernel_dealloc(Kernel *kernel)
{
    PyTypeObject *type = Py_TYPE((PyObject *)kernel);
    PyObject_GC_UnTrack(kernel);
    /* A stream or a captured graph may still hold its code, and nothing tells us when they are done. */
    if (!kernel->has_used_gpu)
        tilec_kernel_destroy(kernel->compiler);
#define AS_RELEASE(field) Py_XDECREF(kernel->field);
    KERNEL_REFERENCES(AS_RELEASE)
    PyObject_GC_Del(kernel);
    Py_DECREF(type);
}

Kernel *kernel_current(Kernel *kernel)
{
    for (Py_ssize_t i = PyList_Size(kernel->watched) - 1; i >= 0; i--) {
        PyObject *entry = PyList_GetItem(kernel->watched, i);
        if (PyDict_GetItem(PyTuple_GetItem(entry, 0), PyTuple_GetItem(entry, 1)) != PyTuple_GetItem(entry, 2))
            return (Kernel *)call_bridge("renew_kernel", "(O)", kernel);
    }
    return (Kernel *)Py_NewRef((PyObject *)kernel);
}

/* ---- Compiling and launching ---- */

static PyObject *written_parameters(const Kernel *kernel, const tilec_variant *variant)
{
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && i < kernel->definition->parameter_count; i++)
        if (variant->writes[i] && PyList_Append(names, PyTuple_GetItem(kernel->names, (Py_ssize_t)i)) != 0)
            Py_CLEAR(names);
    return names;
}

/* Borrows the Python object that stands for `variant`. */
static PyObject *compiled_kernel(Frame *frame, const tilec_variant *variant)
{
    Kernel *kernel = frame->kernel;
    PyObject *address = scratch_keep(&frame->scratch, PyLong_FromVoidPtr((void *)variant));
    PyObject *compiled = address ? PyDict_GetItem(kernel->compiled, address) : NULL;
    if (compiled || !address)
        return compiled;
    /* The bridge adds it to `compiled`, unless another thread was quicker. */
    return scratch_keep(&frame->scratch,
                        call_bridge("compiled_kernel", "(OONN(siiiiiiiI))", kernel, address,
                                    frame_named_arguments(frame), written_parameters(kernel, variant),
                                    variant->target, variant->num_warps, variant->num_stages,
                                    variant->num_ctas, variant->registers, variant->spilled_bytes,
                                    variant->shared_bytes, frame->call.max_registers, frame->call.switches));
}

typedef tilec_status Action(tilec_kernel *, const tilec_call *, const tilec_variant **, tilec_report **);

static PyObject *perform(Frame *frame, Action *action)
{
    Kernel *kernel = frame->kernel;
    const tilec_variant *variant = NULL;
    tilec_report *report = NULL;
    tilec_status status = action(kernel->compiler, &frame->call, &variant, &report);
    if (!accept_report(status, report))
        return NULL;
    if (!variant)
        Py_RETURN_NONE;
    if (variant != kernel->last_variant) {
        PyObject *compiled = compiled_kernel(frame, variant);
        if (!compiled)
            return NULL;
        kernel->last_variant = variant;
        kernel->last_compiled = compiled;
    }
    return Py_NewRef(kernel->last_compiled);
}

PyObject *frame_launch(Frame *frame)
{
    return perform(frame, tilec_launch);
}

static PyObject *call_kernel(Kernel *kernel, Action *action, PyObject *grid, PyObject *const *arguments,
                             Py_ssize_t count, PyObject *keyword_names)
{
    if (!(kernel = kernel_current(kernel)))
        return NULL;
    Frame frame;
    PyObject *compiled = NULL;
    if (frame_bind(&frame, kernel, arguments, count, keyword_names, action == tilec_compile) &&
        frame_finish(&frame, grid))
        compiled = perform(&frame, action);
    frame_release(&frame);
    Py_DECREF(kernel);
    return compiled;
}

/* `bound` is (kernel, grid). */
static PyObject *launch_bound(PyObject *bound, PyObject *const *arguments, Py_ssize_t count,
                              PyObject *keyword_names)
{
    Kernel *kernel = (Kernel *)PyTuple_GetItem(bound, 0);
    return call_kernel(kernel, tilec_launch, PyTuple_GetItem(bound, 1), arguments, count, keyword_names);
}

PyObject *kernel_bind(Kernel *kernel, PyObject *grid)
{
    static PyMethodDef launch = {"launch", AS_METHOD(launch_bound), METH_FASTCALL | METH_KEYWORDS};
    PyObject *bound = PyTuple_Pack(2, kernel, grid);
    PyObject *function = bound ? PyCFunction_NewEx(&launch, bound, NULL) : NULL;
    Py_XDECREF(bound);
    return function;
}

static PyObject *compile_bound(Kernel *kernel, PyObject *const *arguments, Py_ssize_t count,
                               PyObject *keyword_names)
{
    return call_kernel(kernel, tilec_compile, Py_None, arguments, count, keyword_names);
}

static PyObject *emitted_text(tilec_status status, tilec_report *report, char *text)
{
    PyObject *result = accept_report(status, report) ? PyUnicode_FromString(text) : NULL;
    tilec_free(text);
    return result;
}

static PyObject *kernel_emit(Kernel *kernel, PyObject *arguments)
{
    int format;
    PyObject *positional, *keywords, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "iO!O!", &format, &PyTuple_Type, &positional, &PyDict_Type, &keywords))
        return NULL;
    Frame frame;
    if (frame_bind_tuple(&frame, kernel, positional, keywords, true) && frame_finish(&frame, Py_None)) {
        char *text = NULL;
        tilec_report *report = NULL;
        tilec_status status = tilec_emit(kernel->compiler, &frame.call, (tilec_format)format, &text, &report);
        result = emitted_text(status, report, text);
    }
    frame_release(&frame);
    return result;
}

static PyObject *kernel_emit_variant(Kernel *kernel, PyObject *arguments)
{
    int format;
    PyObject *address;
    if (!PyArg_ParseTuple(arguments, "iO!", &format, &PyLong_Type, &address))
        return NULL;
    if (!PyDict_GetItem(kernel->compiled, address))
        return PyErr_Format(PyExc_KeyError, "%s has no such variant", kernel->definition->name);
    char *text = NULL;
    tilec_report *report = NULL;
    tilec_status status = tilec_variant_emit(PyLong_AsVoidPtr(address), (tilec_format)format, &text, &report);
    return emitted_text(status, report, text);
}

/* `_core.pyi` documents these. */
static PyMethodDef kernel_methods[] = {
    {"bind", AS_METHOD(kernel_bind), METH_O},
    {"bind_tuned", AS_METHOD(kernel_bind_tuned), METH_FASTCALL},
    {"compile", AS_METHOD(compile_bound), METH_FASTCALL | METH_KEYWORDS},
    {"emit", AS_METHOD(kernel_emit), METH_VARARGS},
    {"emit_variant", AS_METHOD(kernel_emit_variant), METH_VARARGS},
    {"tuning_key", AS_METHOD(kernel_tuning_key), METH_VARARGS},
    {"tune", AS_METHOD(kernel_tune), METH_VARARGS},
    {NULL},
};

#define AS_MEMBER(field) {#field, T_OBJECT_EX, offsetof(Kernel, field), READONLY},
static PyMemberDef kernel_members[] = {KERNEL_REFERENCES(AS_MEMBER){NULL}};

static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new},         {Py_tp_dealloc, kernel_dealloc}, {Py_tp_traverse, kernel_traverse},
    {Py_tp_methods, kernel_methods}, {Py_tp_members, kernel_members}, {0, NULL},
};

PyType_Spec kernel_spec = {
    .name = "tilec._core.Kernel",
    .basicsize = sizeof(Kernel),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = kernel_slots,
};
