/* The class `Launchable`, which gives a jit function its `kernel[grid]` with no Python frame. */
#include "extension.h"

/* 1 if the attribute is an empty list, 0 if it is anything else, and -1 on failure. */
static int has_empty_list(PyObject *object, PyObject *name)
{
    PyObject *list = PyObject_GetAttr(object, name);
    int is_empty = list ? PyList_Check(list) && PyList_Size(list) == 0 : -1;
    Py_XDECREF(list);
    return is_empty;
}

/* Likewise, whether `run` is still `_own_run`: libraries replace it in a class or in one object. */
static int keeps_own_run(PyObject *object)
{
    PyObject *run = PyObject_GetAttr(object, library.names.run);
    PyObject *own = run ? PyObject_GetAttr(object, library.names._own_run) : NULL;
    int is_own = own ? PyObject_RichCompareBool(run, own, Py_EQ) : -1;
    Py_XDECREF(run);
    Py_XDECREF(own);
    return is_own;
}

static int is_plain(PyObject *function)
{
    int answer = has_empty_list(function, library.names.pre_run_hooks);
    answer = answer == 1 ? has_empty_list(function, library.names._enter_hooks) : answer;
    answer = answer == 1 ? has_empty_list(function, library.names._exit_hooks) : answer;
    return answer == 1 ? keeps_own_run(function) : answer;
}

static PyObject *launchable_is_plain(PyObject *function, PyObject *Py_UNUSED(nothing))
{
    int answer = is_plain(function);
    return answer < 0 ? NULL : PyBool_FromLong(answer);
}

static PyObject *launchable_subscript(PyObject *function, PyObject *grid)
{
    int may_skip_run = is_plain(function);
    if (may_skip_run != 1)
        return may_skip_run < 0 ? NULL : PyObject_CallMethod(function, "_through_run", "(O)", grid);
    PyObject *kernel = PyObject_GetAttr(function, library.names._kernel), *launch = NULL;
    if (kernel && Py_TYPE(kernel) == (PyTypeObject *)library.kernel_type)
        launch = kernel_bind((Kernel *)kernel, grid);
    else if (kernel)
        PyErr_Format(PyExc_TypeError, "the `_kernel` of %R has been replaced", function);
    Py_XDECREF(kernel);
    return launch;
}

static PyMethodDef launchable_methods[] = {{"_is_plain", launchable_is_plain, METH_NOARGS}, {NULL}};

static PyType_Slot launchable_slots[] = {
    {Py_mp_subscript, launchable_subscript}, {Py_tp_methods, launchable_methods}, {0, NULL}};

PyType_Spec launchable_spec = {
    .name = "tilec._core.Launchable",
    .basicsize = sizeof(PyObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = launchable_slots,
};
