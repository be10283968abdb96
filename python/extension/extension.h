/* The extension module `tilec._core`: the way from Python's objects to tilec.h, and nothing else.
 *
 * What runs on every launch is here, in C. What runs once, or is rare, is in `tilec._bridge`, which this
 * code calls through `call_bridge`. A function that returns false or NULL has set a Python exception. */
#ifndef TILEC_EXTENSION_EXTENSION_H
#define TILEC_EXTENSION_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "dlpack.h"
#include "tilec.h"

/* Casts a function of any of Python's calling conventions for a PyMethodDef. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c ---- */

/* clang-format off */
#define INTERNED_NAMES(X)                                                                           \
    X(num_warps) X(num_stages) X(num_ctas) X(maxnreg) X(kwargs) X(pre_hook) X(best_config) X(cache) \
    X(keys) X(configs) X(value) X(run) X(grid) X(warmup) X(cpu) X(cuda) X(__array_struct__)             \
    X(pre_run_hooks) X(_enter_hooks) X(_exit_hooks) X(_own_run) X(_kernel)
/* clang-format on */

/* Made at import and guarded by the GIL. It is global because a launch has no cheap way to its module. */
typedef struct Library {
    PyObject *kernel_type, *launchable_type;
    PyObject *readers;           /* dict: an argument's class -> how to read it */
    PyObject *dtype_names;       /* tuple, by tilec_dtype */
    PyTypeObject *exchange_type; /* the last class that was read through `exchange`; `readers` owns it */
    const DlpackExchange *exchange;
    struct {
#define AS_FIELD(name) PyObject *name;
        INTERNED_NAMES(AS_FIELD)
#undef AS_FIELD
    } names;
} Library;

extern Library library;

/* Calls a function of `tilec._bridge`. `format` is Py_BuildValue's, and must give a tuple. */
PyObject *call_bridge(const char *function, const char *format, ...);

/* Shows the warnings in `report`, raises its error, and frees it. Returns whether to go on. */
bool accept_report(tilec_status status, tilec_report *report);

/* ---- scratch.c ---- */

/* Memory and references that last for one call. Set `used` and `kept` to zero to begin. */
typedef struct Scratch {
    size_t used;
    PyObject *kept; /* a list, made when first needed */
    uint64_t room[512];
} Scratch;

void *scratch_allocate(Scratch *scratch, size_t count, size_t item_size); /* zeroed */

/* Takes over a new reference, which may be NULL after a failure, and lends it back. */
PyObject *scratch_keep(Scratch *scratch, PyObject *object);

void scratch_release(Scratch *scratch);

/* ---- kernel.c ---- */

/* The keywords of a launch that are not the kernel's own. `_bridge.OPTIONS` names them in this order. */
typedef enum Option {
    OPTION_NUM_WARPS,
    OPTION_NUM_STAGES,
    OPTION_NUM_CTAS,
    OPTION_MAX_REGISTERS,
    OPTION_DEBUG,
    OPTION_FP_FUSION,
    OPTION_REORDER_SUMS,
    OPTION_COOPERATIVE,
    OPTION_DEPENDENT,
    OPTION_TARGET,
    OPTION_STREAM,
    OPTION_IGNORED,
    OPTION_COUNT,
} Option;

typedef struct Kernel {
    PyObject ob_base;
    tilec_kernel *compiler;
    const tilec_definition *definition;
    bool has_used_gpu;
    PyObject *function;  /* what the host describes as the kernel's source */
    PyObject *names;     /* tuple of the parameters' names */
    PyObject *keywords;  /* dict: keyword -> (1 + its parameter) | (1 + its Option) << 16, either may be 0 */
    PyObject *defaults;  /* dict: keyword -> the value for a call that gives none */
    PyObject *constants; /* dict that interns the objects passed as constants */
    PyObject *watched;   /* list of (globals, name, value) that the variants were compiled with */
    PyObject *compiled;  /* dict: address of a tilec_variant -> what a launch returns for it */
    const tilec_variant *last_variant;
    PyObject *last_compiled; /* `compiled` owns it */
} Kernel;

extern PyType_Spec kernel_spec;

/* Makes a `Kernel` that owns `compiler`, even on failure. `defaults` is a dict. */
PyObject *kernel_wrap(tilec_kernel *compiler, PyObject *function, PyObject *defaults);

/* Returns a new reference to the kernel itself or, if a global that it read has changed, to its heir. */
Kernel *kernel_current(Kernel *kernel);

/* A function that launches the kernel on `grid`. */
PyObject *kernel_bind(Kernel *kernel, PyObject *grid);

/* ---- subscript.c ---- */

extern PyType_Spec launchable_spec;

/* ---- frame.c ---- */

/* One call on its way from Python's arguments to a tilec_call: bind, read, then finish. */
typedef struct Frame {
    Kernel *kernel;
    PyObject **arguments; /* borrowed, one for each parameter; NULL until given */
    PyObject *options[OPTION_COUNT];
    PyObject *extras; /* dict of the keywords for `**meta`, or NULL */
    tilec_value *values;
    bool is_lenient; /* unknown keywords are skipped, and tensors need no memory */
    bool has_cpu_tensor;
    int gpu_index;                  /* of a tensor on a GPU, or NO_GPU */
    const DlpackExchange *exchange; /* of that tensor, if it has one */
    const char *parameter;          /* the one being read, for messages */
    tilec_call call;
    Scratch scratch;
} Frame;

enum { NO_GPU = -2 };

/* Binds arguments given as METH_FASTCALL gives them. Call `frame_release` whatever it returns. */
bool frame_bind(Frame *frame, Kernel *kernel, PyObject *const *arguments, Py_ssize_t count,
                PyObject *keyword_names, bool is_lenient);

/* The same for a tuple and a dict, which must outlive the frame. */
bool frame_bind_tuple(Frame *frame, Kernel *kernel, PyObject *arguments, PyObject *keywords, bool is_lenient);

bool frame_bind_keyword(Frame *frame, PyObject *name, PyObject *value);
bool frame_bind_keywords(Frame *frame, PyObject *keywords);

/* Turns the arguments that were bound since the last time into values. */
bool frame_read(Frame *frame);

/* Fills in `call`. `grid` is a sequence, a function of the named arguments, or None for no programs. */
bool frame_finish(Frame *frame, PyObject *grid);

/* A new dict of the arguments by name. */
PyObject *frame_named_arguments(const Frame *frame);

void frame_release(Frame *frame);

/* Launches a finished frame. Returns the compiled kernel. In kernel.c. */
PyObject *frame_launch(Frame *frame);

/* ---- values.c, tensors.c ---- */

/* How to read the objects of a class. `_bridge.reader_for` chooses, and gives a helper with most. */
typedef enum Reader {
    READ_OBJECT,    /* only a constant */
    READ_CODE,      /* a jit function: a constant wherever it is passed */
    READ_PLAIN,     /* helper(object) is a built-in value to read in its place */
    READ_CONSTEXPR, /* its `value` is a constant */
    READ_DTYPE,     /* helper(object) is a tilec_dtype, or 0 */
    READ_NAMED_TUPLE,
    READ_DESCRIPTOR, /* helper(object) is the tuple of a TILEC_VALUE_DESCRIPTOR */
    READ_EXCHANGE,   /* the helper is the capsule of DLPack's C interface */
    READ_ARRAY,      /* it has `__array_struct__` */
    READ_DLPACK,     /* helper(object) is a DLPack capsule */
    READ_FIELDS,     /* helper(object) is what `read_tensor_fields` parses */
} Reader;

/* `flags` are those of the parameter. */
bool read_value(Frame *frame, PyObject *object, uint16_t flags, tilec_value *value);

bool read_exchanged_tensor(Frame *frame, PyObject *object, const DlpackExchange *exchange,
                           tilec_value *value);
bool read_array(Frame *frame, PyObject *object, tilec_value *value);
bool read_dlpack_capsule(Frame *frame, PyObject *object, PyObject *capsule, tilec_value *value);
bool read_tensor_fields(Frame *frame, PyObject *object, PyObject *fields, tilec_value *value);

/* Raises `tilec.ArgumentError` about the parameter being read. `format` is PyUnicode_FromFormat's. */
bool refuse_argument(const Frame *frame, const char *format, ...);

/* The same for an object that could only be a constant. */
bool refuse_class(const Frame *frame, PyObject *object);

/* ---- host.c ---- */

/* Lets the definition's compilations see live Python objects. Its `function` must be a Kernel. */
void attach_host(tilec_definition *definition);

/* ---- tuning.c ---- */

PyObject *kernel_tuning_key(Kernel *kernel, PyObject *arguments);
PyObject *kernel_tune(Kernel *kernel, PyObject *arguments);
PyObject *kernel_bind_tuned(Kernel *kernel, PyObject *const *arguments, Py_ssize_t count);

/* ---- devices.c ---- */

extern PyMethodDef device_functions[];

/* ---- tensorir.c ---- */

extern PyMethodDef tensorir_functions[];

#endif
