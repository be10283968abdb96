/* Binds a Python call to a kernel's parameters and options, and makes a tilec_call of it. */
#include "extension.h"

static bool begin(Frame *frame, Kernel *kernel, Py_ssize_t positional_count, bool is_lenient)
{
    size_t count = kernel->definition->parameter_count;
    memset(frame, 0, offsetof(Frame, scratch.room));
    frame->kernel = kernel;
    frame->is_lenient = is_lenient;
    frame->gpu_index = NO_GPU;
    if ((size_t)positional_count > count)
        return refuse_argument(frame, "takes %zu arguments, but %zd were given", count, positional_count);
    return (frame->arguments = scratch_allocate(&frame->scratch, count, sizeof(PyObject *))) &&
           (frame->values = scratch_allocate(&frame->scratch, count, sizeof(tilec_value)));
}

bool frame_bind(Frame *frame, Kernel *kernel, PyObject *const *arguments, Py_ssize_t count,
                PyObject *keyword_names, bool is_lenient)
{
    if (!begin(frame, kernel, count, is_lenient))
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        frame->arguments[i] = arguments[i];
    Py_ssize_t keyword_count = keyword_names ? PyTuple_Size(keyword_names) : 0;
    for (Py_ssize_t i = 0; i < keyword_count; i++)
        if (!frame_bind_keyword(frame, PyTuple_GetItem(keyword_names, i), arguments[count + i]))
            return false;
    return true;
}

bool frame_bind_tuple(Frame *frame, Kernel *kernel, PyObject *arguments, PyObject *keywords, bool is_lenient)
{
    Py_ssize_t count = PyTuple_Size(arguments);
    if (!begin(frame, kernel, count, is_lenient))
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        frame->arguments[i] = PyTuple_GetItem(arguments, i);
    return frame_bind_keywords(frame, keywords);
}

static bool bind_extra(Frame *frame, PyObject *name, PyObject *value)
{
    if (!frame->kernel->definition->takes_keywords) {
        PyErr_Format(PyExc_KeyError, "%s has no parameter or launch option %R",
                     frame->kernel->definition->name, name);
        return false;
    }
    if (!frame->extras)
        frame->extras = scratch_keep(&frame->scratch, PyDict_New());
    return frame->extras && PyDict_SetItem(frame->extras, name, value) == 0;
}

/* With `is_default`, what the call gave itself stays. */
static bool bind_keyword(Frame *frame, PyObject *name, PyObject *value, bool is_default)
{
    PyObject *meaning = PyDict_GetItem(frame->kernel->keywords, name);
    if (!meaning)
        return bind_extra(frame, name, value);
    long code = PyLong_AsLong(meaning), parameter = (code & 0xffff) - 1, option = (code >> 16) - 1;
    if (option >= 0 && !(is_default && (frame->options[option] || parameter >= 0)))
        frame->options[option] = value;
    if (parameter < 0)
        return true;
    if (!frame->arguments[parameter]) {
        frame->arguments[parameter] = value;
        return true;
    }
    frame->parameter = frame->kernel->definition->parameters[parameter].name;
    return is_default || refuse_argument(frame, "was given twice");
}

static bool bind_keywords(Frame *frame, PyObject *keywords, bool are_defaults)
{
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &name, &value);)
        if (!bind_keyword(frame, name, value, are_defaults))
            return false;
    return true;
}

bool frame_bind_keyword(Frame *frame, PyObject *name, PyObject *value)
{
    return bind_keyword(frame, name, value, false);
}

bool frame_bind_keywords(Frame *frame, PyObject *keywords)
{
    return bind_keywords(frame, keywords, false);
}

/* A string or a type can only be a constant, and a list is most likely meant as a tensor. */
static bool suits_parameter(const tilec_parameter *parameter, PyObject *argument, const tilec_value *value)
{
    return ((parameter->flags | value->flags) & TILEC_CONSTANT) ||
           !(value->kind == TILEC_VALUE_STRING || value->kind == TILEC_VALUE_DTYPE ||
             (value->kind == TILEC_VALUE_TUPLE && PyList_Check(argument)));
}

bool frame_read(Frame *frame)
{
    const tilec_definition *definition = frame->kernel->definition;
    for (size_t i = 0; i < definition->parameter_count; i++) {
        if (!frame->arguments[i] || frame->values[i].kind != TILEC_VALUE_DEFAULT)
            continue;
        const tilec_parameter *parameter = &definition->parameters[i];
        frame->parameter = parameter->name;
        if (!read_value(frame, frame->arguments[i], parameter->flags, &frame->values[i]))
            return false;
        if (!suits_parameter(parameter, frame->arguments[i], &frame->values[i]))
            return refuse_class(frame, frame->arguments[i]);
    }
    return true;
}

PyObject *frame_named_arguments(const Frame *frame)
{
    PyObject *named = PyDict_New();
    for (size_t i = 0; named && i < frame->kernel->definition->parameter_count; i++) {
        PyObject *name = PyTuple_GetItem(frame->kernel->names, (Py_ssize_t)i);
        if (frame->arguments[i] && PyDict_SetItem(named, name, frame->arguments[i]) != 0)
            Py_CLEAR(named);
    }
    if (named && frame->extras && PyDict_Update(named, frame->extras) != 0)
        Py_CLEAR(named);
    return named;
}

static bool check_complete(Frame *frame)
{
    const tilec_definition *definition = frame->kernel->definition;
    for (size_t i = 0; i < definition->parameter_count; i++)
        if (!frame->arguments[i]) {
            frame->parameter = definition->parameters[i].name;
            return refuse_argument(frame, "is missing");
        }
    return true;
}

/* Appends the keywords that `**meta` collects, as named constants. */
static bool read_extras(Frame *frame)
{
    size_t count = frame->call.argument_count;
    tilec_value *values =
        scratch_allocate(&frame->scratch, count + (size_t)PyDict_Size(frame->extras), sizeof *values);
    if (!values)
        return false;
    frame->call.arguments = frame->values = memcpy(values, frame->values, count * sizeof *values);
    PyObject *name, *object;
    for (Py_ssize_t position = 0; PyDict_Next(frame->extras, &position, &name, &object);) {
        tilec_value *value = &values[frame->call.argument_count++];
        value->flags = TILEC_CONSTANT;
        value->name = frame->parameter = PyUnicode_AsUTF8AndSize(name, NULL);
        if (!value->name || !read_value(frame, object, TILEC_CONSTANT, value))
            return false;
    }
    return true;
}

static bool refuse_grid(Frame *frame, PyObject *grid)
{
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_TypeError))
        return false;
    PyErr_Clear();
    frame->parameter = NULL;
    return refuse_argument(frame, "needs a grid of one to three integers, such as (n,), but got %R", grid);
}

static bool read_grid(Frame *frame, PyObject *grid)
{
    if (grid == Py_None)
        return frame->is_lenient || refuse_grid(frame, grid);
    if (!PyTuple_CheckExact(grid) && PyCallable_Check(grid)) {
        PyObject *named = scratch_keep(&frame->scratch, frame_named_arguments(frame));
        if (!named ||
            !(grid = scratch_keep(&frame->scratch, PyObject_CallFunctionObjArgs(grid, named, NULL))))
            return false;
    }
    PyObject *extents =
        PyTuple_CheckExact(grid) ? grid : scratch_keep(&frame->scratch, PySequence_Tuple(grid));
    Py_ssize_t rank = extents ? PyTuple_Size(extents) : 0;
    if (rank < 1 || rank > 3)
        return refuse_grid(frame, grid);
    for (int axis = 0; axis < 3; axis++) {
        frame->call.grid[axis] = axis < rank ? PyLong_AsLongLong(PyTuple_GetItem(extents, axis)) : 1;
        if (frame->call.grid[axis] == -1 && PyErr_Occurred())
            return refuse_grid(frame, grid);
    }
    return true;
}

static bool read_option(Frame *frame, Option option, PyObject *value)
{
    static const uint32_t switches[OPTION_COUNT] = {
        [OPTION_DEBUG] = TILEC_TEST_ASSERTIONS,      [OPTION_FP_FUSION] = TILEC_NO_FP_FUSION,
        [OPTION_REORDER_SUMS] = TILEC_REORDER_SUMS,  [OPTION_COOPERATIVE] = TILEC_COOPERATIVE,
        [OPTION_DEPENDENT] = TILEC_DEPENDENT_LAUNCH,
    };
    tilec_call *call = &frame->call;
    int32_t *counts[] = {&call->num_warps, &call->num_stages, &call->num_ctas, &call->max_registers};
    if (option <= OPTION_MAX_REGISTERS) {
        long count = PyLong_AsLong(value);
        *counts[option] = count == (int32_t)count ? (int32_t)count : -1; /* which the library refuses */
    } else if (option == OPTION_TARGET) {
        call->target = PyUnicode_AsUTF8AndSize(value, NULL);
    } else if (option == OPTION_STREAM) {
        call->stream = PyLong_AsVoidPtr(value);
    } else if (switches[option] && PyObject_IsTrue(value) == (option != OPTION_FP_FUSION)) {
        call->switches |= switches[option];
    }
    return !PyErr_Occurred();
}

/* A GPU kernel may be given pinned host memory, which PyTorch reports as the CPU's. */
static bool admit_pinned_tensors(Frame *frame)
{
    for (size_t i = 0; i < frame->kernel->definition->parameter_count; i++) {
        tilec_value *value = &frame->values[i];
        if (value->kind != TILEC_VALUE_TENSOR || value->device.kind != TILEC_DEVICE_CPU)
            continue;
        PyObject *is_pinned =
            scratch_keep(&frame->scratch, call_bridge("is_pinned", "(O)", frame->arguments[i]));
        if (!is_pinned)
            return false;
        if (is_pinned == Py_True)
            value->device.kind = TILEC_DEVICE_ANY;
    }
    return true;
}

/* The tensors choose the device; with none it is the active one. The stream is that device's current one. */
static bool choose_device(Frame *frame)
{
    if (frame->gpu_index == NO_GPU && !frame->has_cpu_tensor) {
        PyObject *index = scratch_keep(&frame->scratch, call_bridge("active_gpu", "()"));
        if (!index)
            return false;
        frame->gpu_index = index == Py_None ? NO_GPU : (int)PyLong_AsLong(index);
    }
    if (frame->gpu_index == NO_GPU)
        return true;
    frame->call.device = (tilec_device){TILEC_DEVICE_CUDA, (int16_t)frame->gpu_index};
    frame->kernel->has_used_gpu = true;
    if (frame->has_cpu_tensor && !admit_pinned_tensors(frame))
        return false;
    if (frame->options[OPTION_STREAM] && frame->options[OPTION_STREAM] != Py_None)
        return true;
    if (frame->exchange)
        return frame->exchange->current_stream(DLPACK_CUDA, frame->gpu_index, &frame->call.stream) == 0;
    PyObject *stream = scratch_keep(&frame->scratch, call_bridge("current_stream", "(i)", frame->gpu_index));
    return stream && read_option(frame, OPTION_STREAM, stream);
}

bool frame_finish(Frame *frame, PyObject *grid)
{
    if (!bind_keywords(frame, frame->kernel->defaults, true) || !check_complete(frame) || !frame_read(frame))
        return false;
    frame->call.struct_size = sizeof frame->call;
    frame->call.arguments = frame->values;
    frame->call.argument_count = frame->kernel->definition->parameter_count;
    if (frame->extras && !read_extras(frame))
        return false;
    for (Option option = 0; option < OPTION_COUNT; option++) {
        PyObject *value = frame->options[option];
        if (value && value != Py_None && !read_option(frame, option, value))
            return false;
    }
    return read_grid(frame, grid) && choose_device(frame);
}

void frame_release(Frame *frame)
{
    scratch_release(&frame->scratch);
}
