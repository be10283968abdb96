/* Memory and references that last for one call, with no allocation at all for a usual one. */
#include "extension.h"

void *scratch_allocate(Scratch *scratch, size_t count, size_t item_size)
{
    if (count > (size_t)PY_SSIZE_T_MAX / 2 / item_size)
        return PyErr_NoMemory();
    size_t words = (count * item_size + 7) / 8;
    if (words <= sizeof scratch->room / 8 - scratch->used) {
        scratch->used += words;
        return memset(&scratch->room[scratch->used - words], 0, words * 8);
    }
    PyObject *block = scratch_keep(scratch, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)words * 8));
    return block ? memset(PyByteArray_AsString(block), 0, words * 8) : NULL;
}

PyObject *scratch_keep(Scratch *scratch, PyObject *object)
{
    if (!object)
        return NULL;
    if (!scratch->kept)
        scratch->kept = PyList_New(0);
    bool is_kept = scratch->kept && PyList_Append(scratch->kept, object) == 0;
    Py_DECREF(object);
    return is_kept ? object : NULL;
}

void scratch_release(Scratch *scratch)
{
    Py_CLEAR(scratch->kept);
}
