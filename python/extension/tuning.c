/* The Autotuner's two paths: the launch of a configuration that is already chosen, and the choosing. */
#include "extension.h"

#include <math.h>

/* ---- Launching what was chosen ---- */

static bool append_dtypes(PyObject *key, const tilec_value *value)
{
    if (value->kind == TILEC_VALUE_TENSOR)
        return PyList_Append(key, PyTuple_GetItem(library.dtype_names, value->dtype)) == 0;
    if (value->kind == TILEC_VALUE_DESCRIPTOR)
        return append_dtypes(key, &value->as.tuple.items[0]);
    if (value->kind == TILEC_VALUE_TUPLE)
        for (size_t i = 0; i < value->as.tuple.count; i++)
            if (!append_dtypes(key, &value->as.tuple.items[i]))
                return false;
    return true;
}

/* Borrows the argument called `name`, if the call gave one. */
static PyObject *named_argument(const Frame *frame, PyObject *name)
{
    PyObject *meaning = PyDict_GetItem(frame->kernel->keywords, name);
    if (!meaning)
        return frame->extras ? PyDict_GetItem(frame->extras, name) : NULL;
    long parameter = (PyLong_AsLong(meaning) & 0xffff) - 1;
    return parameter < 0 ? NULL : frame->arguments[parameter];
}

/* The key of the Autotuner's cache: the named arguments, each tensor's type, and the kind of device. */
static PyObject *tuning_key(Frame *frame, PyObject *key_names)
{
    PyObject *names = scratch_keep(&frame->scratch, PySequence_Tuple(key_names));
    PyObject *key = names && frame_read(frame) ? scratch_keep(&frame->scratch, PyList_New(0)) : NULL;
    if (!key)
        return NULL;
    for (Py_ssize_t i = 0, count = PyTuple_Size(names); i < count; i++) {
        PyObject *argument = named_argument(frame, PyTuple_GetItem(names, i));
        if (argument && PyList_Append(key, argument) != 0)
            return NULL;
    }
    for (size_t i = 0; i < frame->kernel->definition->parameter_count; i++)
        if (!append_dtypes(key, &frame->values[i]))
            return NULL;
    PyObject *device = frame->gpu_index == NO_GPU ? library.names.cpu : library.names.cuda;
    return PyList_Append(key, device) == 0 ? PyList_AsTuple(key) : NULL;
}

PyObject *kernel_tuning_key(Kernel *kernel, PyObject *arguments)
{
    PyObject *key_names, *positional, *keywords;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &key_names, &PyTuple_Type, &positional, &PyDict_Type,
                          &keywords))
        return NULL;
    Frame frame;
    PyObject *key =
        frame_bind_tuple(&frame, kernel, positional, keywords, true) ? tuning_key(&frame, key_names) : NULL;
    frame_release(&frame);
    return key;
}

static PyObject *attribute(Frame *frame, PyObject *object, PyObject *name)
{
    return scratch_keep(&frame->scratch, PyObject_GetAttr(object, name));
}

/* Borrows the Config for this call. NULL with no exception means that there is none yet. */
static PyObject *chosen_config(Frame *frame, PyObject *tuner)
{
    PyObject *configs = attribute(frame, tuner, library.names.configs);
    Py_ssize_t count = configs ? PyObject_Size(configs) : -1;
    if (count == 1)
        return scratch_keep(&frame->scratch, PySequence_GetItem(configs, 0));
    PyObject *cache = count > 1 ? attribute(frame, tuner, library.names.cache) : NULL;
    PyObject *names = cache && PyDict_CheckExact(cache) ? attribute(frame, tuner, library.names.keys) : NULL;
    PyObject *key = names ? scratch_keep(&frame->scratch, tuning_key(frame, names)) : NULL;
    if (!frame->options[OPTION_REORDER_SUMS])
        frame->options[OPTION_REORDER_SUMS] = Py_True;
    return key ? scratch_keep(&frame->scratch, Py_XNewRef(PyDict_GetItemWithError(cache, key))) : NULL;
}

static bool bind_config(Frame *frame, PyObject *config)
{
    PyObject *constants = attribute(frame, config, library.names.kwargs);
    if (constants && !PyDict_Check(constants))
        constants = scratch_keep(&frame->scratch,
                                 PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, constants, NULL));
    if (!constants || !frame_bind_keywords(frame, constants))
        return false;
    PyObject *options[] = {library.names.num_warps, library.names.num_stages, library.names.num_ctas,
                           library.names.maxnreg};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        PyObject *value = attribute(frame, config, options[i]);
        if (!value)
            return false;
        if (value != Py_None && !PyDict_GetItem(constants, options[i]) &&
            !frame_bind_keyword(frame, options[i], value))
            return false;
    }
    return true;
}

/* Hands the call to the Autotuner's `run`, which tunes and runs hooks. */
static PyObject *run_in_python(Frame *frame, PyObject *tuner, PyObject *grid, PyObject *const *arguments,
                               Py_ssize_t count, PyObject *keyword_names)
{
    PyObject *run = attribute(frame, tuner, library.names.run);
    PyObject *positional = run ? scratch_keep(&frame->scratch, PyTuple_New(count)) : NULL;
    PyObject *keywords = positional
                             ? scratch_keep(&frame->scratch, Py_BuildValue("{OOOO}", library.names.grid, grid,
                                                                           library.names.warmup, Py_False))
                             : NULL;
    if (!keywords)
        return NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(arguments[i]));
    for (Py_ssize_t i = 0; keyword_names && i < PyTuple_Size(keyword_names); i++)
        if (PyDict_SetItem(keywords, PyTuple_GetItem(keyword_names, i), arguments[count + i]) != 0)
            return NULL;
    return PyObject_Call(run, positional, keywords);
}

/* `bound` is (kernel, tuner, grid). */
static PyObject *launch_tuned(PyObject *bound, PyObject *const *arguments, Py_ssize_t count,
                              PyObject *keyword_names)
{
    PyObject *tuner = PyTuple_GetItem(bound, 1), *grid = PyTuple_GetItem(bound, 2), *compiled = NULL;
    Kernel *kernel = kernel_current((Kernel *)PyTuple_GetItem(bound, 0));
    if (!kernel)
        return NULL;
    Frame frame;
    bool is_bound = frame_bind(&frame, kernel, arguments, count, keyword_names, false);
    PyObject *config = is_bound ? chosen_config(&frame, tuner) : NULL;
    if (config && attribute(&frame, config, library.names.pre_hook) == Py_None) {
        if (bind_config(&frame, config) && frame_finish(&frame, grid) &&
            PyObject_SetAttr(tuner, library.names.best_config, config) == 0)
            compiled = frame_launch(&frame);
    } else if (!PyErr_Occurred()) {
        compiled = run_in_python(&frame, tuner, grid, arguments, count, keyword_names);
    }
    frame_release(&frame);
    Py_DECREF(kernel);
    return compiled;
}

PyObject *kernel_bind_tuned(Kernel *kernel, PyObject *const *arguments, Py_ssize_t count)
{
    static PyMethodDef launch = {"launch", AS_METHOD(launch_tuned), METH_FASTCALL | METH_KEYWORDS};
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "bind_tuned takes a tuner and a grid");
    PyObject *bound = PyTuple_Pack(3, kernel, arguments[0], arguments[1]);
    PyObject *function = bound ? PyCFunction_NewEx(&launch, bound, NULL) : NULL;
    Py_XDECREF(bound);
    return function;
}

/* ---- Choosing ---- */

/* The Python side of one tuning is a `_Contest`: its methods give the candidates and act as the callbacks. */
typedef struct Tuning {
    PyObject *contest;
    Frame *frames;
    size_t frame_count; /* those that must be released */
    Scratch scratch;
} Tuning;

static tilec_status status_of(PyObject *result)
{
    Py_XDECREF(result);
    return result ? TILEC_OK : TILEC_ERROR_HOST;
}

static tilec_status before_run(void *contest, size_t candidate)
{
    return status_of(PyObject_CallMethod(contest, "before_run", "n", (Py_ssize_t)candidate));
}

static tilec_status after_run(void *contest, size_t candidate)
{
    return PyErr_Occurred()
               ? TILEC_ERROR_HOST
               : status_of(PyObject_CallMethod(contest, "after_run", "n", (Py_ssize_t)candidate));
}

static tilec_status progress(void *contest, size_t done, size_t total)
{
    return status_of(PyObject_CallMethod(contest, "progress", "nn", (Py_ssize_t)done, (Py_ssize_t)total));
}

static void flag_tensors(tilec_value *value, uint16_t flags)
{
    if (value->kind == TILEC_VALUE_TENSOR)
        value->flags |= flags;
    else if (value->kind == TILEC_VALUE_TUPLE || value->kind == TILEC_VALUE_DESCRIPTOR)
        for (size_t i = 0; i < value->as.tuple.count; i++)
            flag_tensors((tilec_value *)&value->as.tuple.items[i], flags);
}

/* Each candidate is read as soon as it is made, since making the next may change a descriptor in place. */
static const tilec_call *read_candidate(Tuning *tuning, Kernel *kernel, size_t index, PyObject *flags)
{
    PyObject *grid, *positional, *keywords;
    PyObject *call = scratch_keep(&tuning->scratch,
                                  PyObject_CallMethod(tuning->contest, "candidate", "n", (Py_ssize_t)index));
    if (!call || !PyArg_ParseTuple(call, "OO!O!", &grid, &PyTuple_Type, &positional, &PyDict_Type, &keywords))
        return NULL;
    Frame *frame = &tuning->frames[tuning->frame_count++];
    if (!frame_bind_tuple(frame, kernel, positional, keywords, false) || !frame_finish(frame, grid))
        return NULL;
    for (size_t i = 0; i < kernel->definition->parameter_count; i++) {
        PyObject *flag = PyDict_GetItem(flags, PyTuple_GetItem(kernel->names, (Py_ssize_t)i));
        if (flag)
            flag_tensors(&frame->values[i], (uint16_t)PyLong_AsLong(flag));
    }
    return &frame->call;
}

static PyObject *tune(Tuning *tuning, Kernel *kernel, tilec_tuning *request, PyObject *flags)
{
    size_t count = request->candidate_count, best = 0;
    const tilec_call **calls = scratch_allocate(&tuning->scratch, count, sizeof *calls);
    if (!calls || !(tuning->frames = scratch_allocate(&tuning->scratch, count, sizeof(Frame))) ||
        !(request->seconds = scratch_allocate(&tuning->scratch, count, sizeof(double))))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        request->seconds[i] = NAN;
        if (!(calls[i] = read_candidate(tuning, kernel, i, flags)))
            return NULL;
    }
    request->candidates = calls;
    tilec_report *report = NULL;
    tilec_status status = tilec_tune(kernel->compiler, request, &best, &report);
    PyObject *times = accept_report(status, report) ? PyTuple_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; times && i < count; i++) {
        PyObject *time = PyFloat_FromDouble(request->seconds[i]);
        if (!time || PyTuple_SetItem(times, (Py_ssize_t)i, time) != 0)
            Py_CLEAR(times);
    }
    return times ? Py_BuildValue("nN", (Py_ssize_t)best, times) : NULL;
}

PyObject *kernel_tune(Kernel *kernel, PyObject *arguments)
{
    Tuning tuning = {0};
    tilec_value key = {.kind = TILEC_VALUE_STRING};
    tilec_tuning request = {.struct_size = sizeof request, .key = &key, .key_count = 1, .progress = progress};
    Py_ssize_t count;
    PyObject *flags;
    int has_hooks;
    if (!PyArg_ParseTuple(arguments, "OnO!pzs", &tuning.contest, &count, &PyDict_Type, &flags, &has_hooks,
                          &request.identity, &key.as.string) ||
        !(kernel = kernel_current(kernel)))
        return NULL;
    request.candidate_count = (size_t)count;
    request.user = tuning.contest;
    request.before_run = has_hooks ? before_run : NULL;
    request.after_run = has_hooks ? after_run : NULL;
    PyObject *result = tune(&tuning, kernel, &request, flags);
    for (size_t i = 0; i < tuning.frame_count; i++)
        frame_release(&tuning.frames[i]);
    scratch_release(&tuning.scratch);
    Py_DECREF(kernel);
    return result;
}
