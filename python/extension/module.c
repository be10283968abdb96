/* The module itself, and its way back into Python. */
#include "extension.h"

Library library;

PyObject *call_bridge(const char *function, const char *format, ...)
{
    static PyObject *bridge; /* imported on first use, since it imports this module */
    va_list rest;
    va_start(rest, format);
    PyObject *arguments = Py_VaBuildValue(format, rest);
    va_end(rest);
    if (arguments && !bridge)
        bridge = PyImport_ImportModule("tilec._bridge");
    PyObject *callee = arguments && bridge ? PyObject_GetAttrString(bridge, function) : NULL;
    PyObject *result = callee ? PyObject_Call(callee, arguments, NULL) : NULL;
    Py_XDECREF(callee);
    Py_XDECREF(arguments);
    return result;
}

static PyObject *decode(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_NewRef(Py_None);
}

bool accept_report(tilec_status status, tilec_report *report)
{
    if (status == TILEC_OK && !report)
        return true;
    /* An exception that a callback left is the real cause, and stays. */
    for (const tilec_report *entry = report; entry && !PyErr_Occurred(); entry = entry->next)
        Py_XDECREF(call_bridge("deliver_report", "(iiNNNii)", entry->status, entry->is_output,
                               decode(entry->text), decode(entry->cause), decode(entry->path), entry->line,
                               entry->column));
    tilec_report_free(report);
    if (status != TILEC_OK && !PyErr_Occurred())
        PyErr_NoMemory(); /* there was not even room for the report */
    return !PyErr_Occurred();
}

static void append_name(void *names, const char *dotted_name)
{
    PyObject *name = PyErr_Occurred() ? NULL : PyUnicode_FromString(dotted_name);
    if (name)
        PyList_Append(names, name);
    Py_XDECREF(name);
}

static PyObject *language_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *names = PyList_New(0);
    if (names && !tilec_list_language(append_name, names))
        PyErr_NoMemory();
    if (PyErr_Occurred())
        Py_CLEAR(names);
    return names;
}

static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *expression)
{
    const char *source = PyUnicode_AsUTF8AndSize(expression, NULL);
    if (!source)
        return NULL;
    char *text;
    tilec_report *report = NULL;
    tilec_status status = tilec_evaluate(source, &text, &report);
    PyObject *answer = accept_report(status, report) ? PyUnicode_FromString(text) : NULL;
    tilec_free(text);
    return answer;
}

static PyMethodDef module_functions[] = {
    {"language_names", language_names, METH_NOARGS}, {"evaluate", evaluate, METH_O}, {NULL}};

static bool make_library(void)
{
#define AS_INTERNED(name) (library.names.name = PyUnicode_InternFromString(#name)) &&
    return INTERNED_NAMES(AS_INTERNED)(library.kernel_type = PyType_FromSpec(&kernel_spec)) &&
           (library.launchable_type = PyType_FromSpec(&launchable_spec)) &&
           (library.readers = PyDict_New()) &&
           (library.dtype_names = Py_BuildValue(
                "(sssssssssssssssss)", "void", "int1", "int8", "int16", "int32", "int64", "uint8", "uint16",
                "uint32", "uint64", "fp16", "bf16", "fp32", "fp64", "fp8e4nv", "fp8e5", "fp8e4b15"));
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tilec._core", NULL, -1, module_functions};
    PyObject *module = make_library() ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, device_functions) != 0 ||
                   PyModule_AddFunctions(module, tensorir_functions) != 0 ||
                   PyModule_AddObjectRef(module, "Kernel", library.kernel_type) != 0 ||
                   PyModule_AddObjectRef(module, "Launchable", library.launchable_type) != 0 ||
                   PyModule_AddObjectRef(module, "DTYPE_NAMES", library.dtype_names) != 0 ||
                   PyModule_AddStringConstant(module, "VERSION", tilec_version()) != 0))
        Py_CLEAR(module);
    return module;
}
