/* The host of a compilation: carries the compiler's questions to `tilec._host`, and the answers back.
 *
 * A tilec_object crosses as the tuple (kind, is_constexpr, handle, number, text, items, names, path,
 * line). */
#include "extension.h"

typedef struct Host {
    Kernel *kernel;
    PyObject *python;
    Scratch scratch; /* holds every answer until the compilation ends */
} Host;

/* ---- To Python ---- */

static PyObject *to_python(const tilec_object *object);

static PyObject *items_to_python(const tilec_object *object, bool wants_names)
{
    if (wants_names ? !object->names : !object->items)
        return PyTuple_New(0);
    PyObject *tuple = PyTuple_New((Py_ssize_t)object->count);
    for (size_t i = 0; tuple && i < object->count; i++) {
        PyObject *item = wants_names ? Py_BuildValue("z", object->names[i]) : to_python(&object->items[i]);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *number_to_python(const tilec_object *object)
{
    switch (object->kind) {
    case TILEC_OBJECT_FLOAT:
        return PyFloat_FromDouble(object->real);
    case TILEC_OBJECT_UNSIGNED:
        return PyLong_FromUnsignedLongLong((uint64_t)object->integer);
    case TILEC_OBJECT_TOKEN:
        return PyLong_FromVoidPtr(object->handle);
    default:
        return PyLong_FromLongLong(object->integer);
    }
}

static PyObject *to_python(const tilec_object *object)
{
    PyObject *handle = object->handle && object->kind != TILEC_OBJECT_TOKEN ? object->handle : Py_None;
    return Py_BuildValue("(iiONzNNzi)", object->kind, object->is_constexpr, handle, number_to_python(object),
                         object->text, items_to_python(object, false), items_to_python(object, true),
                         object->path, object->first_line);
}

/* ---- From Python ---- */

static bool from_python(Host *host, PyObject *description, tilec_object *object);

static bool items_from_python(Host *host, PyObject *items, PyObject *names, tilec_object *object)
{
    size_t item_count = (size_t)PyTuple_Size(items), name_count = (size_t)PyTuple_Size(names);
    tilec_object *objects = scratch_allocate(&host->scratch, item_count, sizeof *objects);
    const char **texts = objects ? scratch_allocate(&host->scratch, name_count, sizeof *texts) : NULL;
    if (!texts)
        return false;
    for (size_t i = 0; i < item_count; i++)
        if (!from_python(host, PyTuple_GetItem(items, (Py_ssize_t)i), &objects[i]))
            return false;
    for (size_t i = 0; i < name_count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(names, (Py_ssize_t)i), "z", &texts[i]))
            return false;
    object->items = item_count ? objects : NULL;
    object->names = name_count ? texts : NULL;
    object->count = item_count ? item_count : name_count;
    return true;
}

static bool from_python(Host *host, PyObject *description, tilec_object *object)
{
    int kind, is_constexpr;
    PyObject *handle, *number, *items, *names;
    if (!PyArg_ParseTuple(description, "ipOOzO!O!zi", &kind, &is_constexpr, &handle, &number, &object->text,
                          &PyTuple_Type, &items, &PyTuple_Type, &names, &object->path, &object->first_line))
        return false;
    object->kind = (tilec_object_kind)kind;
    object->is_constexpr = is_constexpr;
    object->handle = handle == Py_None ? NULL : handle;
    if (kind == TILEC_OBJECT_TOKEN)
        object->handle = PyLong_AsVoidPtr(number);
    else if (kind == TILEC_OBJECT_FLOAT)
        object->real = PyFloat_AsDouble(number);
    else
        object->integer = (int64_t)PyLong_AsUnsignedLongLongMask(number);
    return !PyErr_Occurred() && items_from_python(host, items, names, object);
}

/* Takes over `reply`: a description, None for no such name, or NULL after an exception. */
static tilec_host_answer answer(Host *host, PyObject *reply, tilec_object *result)
{
    if (scratch_keep(&host->scratch, reply) == Py_None)
        return TILEC_HOST_ABSENT;
    if (!PyErr_Occurred() && from_python(host, reply, result))
        return TILEC_HOST_FOUND;

    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *text = call_bridge("remember_failure", "(OO)", error, traceback ? traceback : Py_None);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    *result = (tilec_object){0};
    if (!scratch_keep(&host->scratch, text) || !(result->text = PyUnicode_AsUTF8AndSize(text, NULL)))
        result->text = "Python raised an exception";
    PyErr_Clear();
    return TILEC_HOST_FAILED;
}

/* ---- The callbacks ---- */

static tilec_host_answer describe(void *state, void *handle, tilec_object *result)
{
    Host *host = state;
    PyObject *object = handle == host->kernel ? host->kernel->function : handle;
    return answer(host, PyObject_CallMethod(host->python, "describe", "(O)", object), result);
}

static tilec_host_answer look_up(void *state, const tilec_object *function, const char *name,
                                 tilec_object *result)
{
    Host *host = state;
    if (!function->handle)
        return TILEC_HOST_ABSENT;
    return answer(host, PyObject_CallMethod(host->python, "look_up", "(Os)", function->handle, name), result);
}

static tilec_host_answer get_attribute(void *state, const tilec_object *object, const char *name,
                                       tilec_object *result)
{
    Host *host = state;
    return answer(host, PyObject_CallMethod(host->python, "get_attribute", "(Ns)", to_python(object), name),
                  result);
}

static tilec_host_answer call(void *state, const tilec_object *callee, const tilec_object *arguments,
                              tilec_object *result)
{
    Host *host = state;
    return answer(host,
                  PyObject_CallMethod(host->python, "call", "(NN)", to_python(callee), to_python(arguments)),
                  result);
}

static bool open_host(void *kernel, tilec_host *callbacks)
{
    Host *host = PyMem_Calloc(1, sizeof *host);
    if (!host)
        return false;
    host->kernel = kernel;
    if (!(host->python = call_bridge("Host", "(O)", host->kernel->watched))) {
        PyMem_Free(host);
        return false;
    }
    *callbacks =
        (tilec_host){.state = host, .look_up = look_up, .get_attribute = get_attribute, .call = call};
    return true;
}

static void close_host(void *state)
{
    Host *host = state;
    scratch_release(&host->scratch);
    Py_DECREF(host->python);
    PyMem_Free(host);
}

void attach_host(tilec_definition *definition)
{
    definition->open_host = open_host;
    definition->describe = describe;
    definition->close_host = close_host;
}
