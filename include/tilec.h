/* tilec: a compiler for tile kernels. This header, with the one that it includes, is the whole C API.
 *
 * Any function may be called from any thread. None exits or aborts, and only a kernel's own `print` writes to
 * a stream. A struct that starts with `struct_size` may gain fields: set that to its `sizeof`, and zero the
 * fields that you do not use. */
#ifndef TILEC_H
#define TILEC_H

#include "tilec_host.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TILEC_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

/* What a call reports. The numbers never change; later releases may add more. */
typedef enum tilec_status {
    TILEC_OK = 0,
    TILEC_ERROR_SYNTAX = 1,        /* the source is not Python */
    TILEC_ERROR_COMPILE = 2,       /* the kernel breaks a rule of its language */
    TILEC_ERROR_STATIC_ASSERT = 3, /* a compile-time assertion of the kernel failed */
    TILEC_ERROR_UNSUPPORTED = 4,   /* a valid program that tilec or the target cannot run */
    TILEC_ERROR_RESOURCES = 5,     /* the kernel needs more than the device, or a limit, allows */
    TILEC_ERROR_ARGUMENT = 6,      /* the caller passed something wrong */
    TILEC_ERROR_ENVIRONMENT = 7,   /* a device, driver, compiler or file is missing or failed */
    TILEC_ERROR_KERNEL = 8,        /* the kernel went wrong while it ran */
    TILEC_ERROR_HOST = 9,          /* a callback of the caller reported a failure */
    TILEC_ERROR_MEMORY = 10,       /* out of memory */
    TILEC_ERROR_INTERNAL = 11,     /* a fault in tilec itself */
    TILEC_ERROR_SCHEDULE = 12,     /* a step of a TensorIR schedule is not legal */
} tilec_status;

/* ---- Reports ---- */

/* One error or warning. A function that takes `tilec_report **report` sets it to a list, oldest first,
 * or to NULL when it has nothing to say. If the function failed, the last entry is the error. The caller
 * frees the list. Passing NULL for `report` discards it. */
typedef struct tilec_report {
    struct tilec_report *next;
    tilec_status status; /* TILEC_OK for a warning */
    const char *text;    /* the whole message: place, cause, source line and chain of calls */
    const char *cause;   /* the cause alone, which is all the text of a report that has no place */
    const char *path;    /* NULL unless the report points into a source */
    int line, column;
    bool is_output; /* a line of `tl.static_print`, not a warning */
} tilec_report;

TILEC_API void tilec_report_free(tilec_report *report);

/* The library's own TILEC_VERSION. */
TILEC_API const char *tilec_version(void);

/* Frees text that the library handed over. */
TILEC_API void tilec_free(void *text);

/* ---- Values ---- */

typedef enum tilec_dtype {
    TILEC_DTYPE_NONE = 0,
    TILEC_BOOL = 1, /* one byte in memory */
    TILEC_INT8 = 2,
    TILEC_INT16 = 3,
    TILEC_INT32 = 4,
    TILEC_INT64 = 5,
    TILEC_UINT8 = 6,
    TILEC_UINT16 = 7,
    TILEC_UINT32 = 8,
    TILEC_UINT64 = 9,
    TILEC_FLOAT16 = 10,
    TILEC_BFLOAT16 = 11,
    TILEC_FLOAT32 = 12,
    TILEC_FLOAT64 = 13,
    TILEC_FLOAT8_E4M3 = 14,
    TILEC_FLOAT8_E5M2 = 15,
    TILEC_FLOAT8_E4M3_BIAS15 = 16, /* Triton's float8e4b15 */
} tilec_dtype;

typedef enum tilec_device_kind {
    TILEC_DEVICE_ANY = 0, /* of a tensor: every device reaches it, as with pinned memory */
    TILEC_DEVICE_CPU = 1,
    TILEC_DEVICE_CUDA = 2,
} tilec_device_kind;

typedef struct tilec_device {
    int16_t kind;  /* a tilec_device_kind */
    int16_t index; /* of a GPU; -1 for the calling thread's current one */
} tilec_device;

typedef enum tilec_value_kind {
    TILEC_VALUE_DEFAULT = 0, /* not given: the parameter takes its default */
    TILEC_VALUE_NONE = 1,
    TILEC_VALUE_BOOL = 2,   /* as.integer */
    TILEC_VALUE_INT = 3,    /* as.integer: int32 if it fits, else int64 */
    TILEC_VALUE_UINT = 4,   /* as.integer, read as unsigned: for values from 2^63 up */
    TILEC_VALUE_FLOAT = 5,  /* as.real: float32 */
    TILEC_VALUE_STRING = 6, /* as.string, a constant */
    TILEC_VALUE_DTYPE = 7,  /* dtype, a constant */
    TILEC_VALUE_OBJECT = 8, /* as.object, a constant */
    TILEC_VALUE_TENSOR = 9, /* as.tensor and dtype: the kernel sees a pointer */
    TILEC_VALUE_TUPLE = 10, /* as.tuple */
    TILEC_VALUE_DESCRIPTOR =
        11 /* as.tuple: tensor, shape, strides, block shape, padding, and maybe a layout */
} tilec_value_kind;

/* Flags of a value. The first three may also be set on a parameter, and reach every item of a tuple. */
enum {
    TILEC_CONSTANT = 1,      /* known while compiling, as with `tl.constexpr` */
    TILEC_NO_SPECIALIZE = 2, /* one variant serves every value */
    TILEC_NO_ALIGNMENT = 4,  /* one variant serves every alignment */
    TILEC_READ_ONLY = 8,     /* a tensor that the kernel must not write */
    TILEC_TUNE_ZERO = 16,    /* a tensor that tuning fills with zeros before each run, and at its end */
    TILEC_TUNE_RESTORE = 32, /* a tensor that tuning puts back as it was after each run */
};

#define TILEC_SIZE_UNKNOWN UINT64_MAX

/* An argument. Its size never changes. Zero it, then set what its kind needs; the library keeps no pointer
 * into it, except the handles of host objects. */
typedef struct tilec_value {
    const char *name; /* of its parameter, or NULL for the next one in order */
    uint8_t kind;     /* a tilec_value_kind */
    uint8_t dtype;    /* a tilec_dtype. On a number it overrides the kind's own type */
    uint16_t flags;
    tilec_device device; /* of a tensor */
    union {
        int64_t integer;
        double real;
        const char *string;
        struct {
            void *handle;     /* stands for one value for as long as the kernel lives; compared by address */
            const char *text; /* names that value in any process, for tuning records; may be NULL */
        } object;
        struct {
            void *data;
            uint64_t size; /* bytes from `data` to the end of the last element, or TILEC_SIZE_UNKNOWN */
            uint64_t size_before; /* bytes below `data`, which only negative strides reach */
            /* Optional, and in elements; NULL strides are dense. TensorIR and `grid_text` read the shape, and
             * TILEC_TUNE_ZERO needs both to spare what lies between the elements of a view. */
            const int64_t *shape, *strides;
            int32_t rank;
        } tensor;
        struct {
            const struct tilec_value *items;
            size_t count;
            void *type; /* the host's handle of a named tuple's class, or NULL */
        } tuple;
    } as;
} tilec_value;

/* Makes `value` the tensor that a DLPack `DLTensor` describes, whose shape and strides it then points at. Its
 * name and flags stay, and so does its dtype unless that is none. A type or device that tilec lacks is
 * refused at the launch. */
TILEC_API void tilec_value_from_dlpack(const void *dl_tensor, tilec_value *value);

/* ---- Kernels ---- */

/* A kernel, with every variant compiled from it so far. */
typedef struct tilec_kernel tilec_kernel;

/* The size of this struct never changes. */
typedef struct tilec_parameter {
    const char *name;
    uint16_t flags; /* TILEC_CONSTANT, TILEC_NO_SPECIALIZE, TILEC_NO_ALIGNMENT */
    uint8_t dtype;  /* the type that an annotation gives to a number, or TILEC_DTYPE_NONE */
} tilec_parameter;

typedef struct tilec_definition {
    size_t struct_size;
    const char *name;
    const tilec_parameter *parameters;
    size_t parameter_count;
    bool takes_keywords; /* it ends in `**meta`, which collects values of other names as constants */
    bool is_gluon;
    void *function; /* the host's handle of the kernel, which must outlive it */
    /* Each compilation opens the host, has it describe `function` and the handles among the arguments, and
     * closes it. Only then may the host free what it gave. `open_host` returns false if it failed. */
    bool (*open_host)(void *function, tilec_host *host);
    tilec_host_answer (*describe)(void *state, void *handle, tilec_object *result);
    void (*close_host)(void *state);
    /* Optional. Called round work that is long and needs no host, so that the host can drop a global lock.
     * `resume` gets what `suspend` returned. */
    void *(*suspend)(void);
    void (*resume)(void *state);
    bool is_tensorir; /* set by the library: the kernel is a TensorIR function, which makes its own grids */
} tilec_definition;

/* Makes a kernel of a host's function. Names and parameters are copied. */
TILEC_API tilec_status tilec_kernel_create(const tilec_definition *definition, tilec_kernel **kernel,
                                           tilec_report **report);

/* Makes a kernel of the function `name` in a Python source file, whose host code is never run. `name` may be
 * NULL if the file has one kernel. If `text` is not NULL it is the source, and `path` only labels
 * messages. */
TILEC_API tilec_status tilec_kernel_load(const char *path, const char *text, const char *name,
                                         tilec_kernel **kernel, tilec_report **report);

/* The kernel's name and parameters. Valid as long as the kernel. */
TILEC_API const tilec_definition *tilec_kernel_definition(const tilec_kernel *kernel);

/* No call on the kernel may be under way, and no CUDA graph that holds it may run again. Accepts NULL. */
TILEC_API void tilec_kernel_destroy(tilec_kernel *kernel);

/* ---- Compiling and launching ---- */

/* Switches of a call. */
enum {
    TILEC_TEST_ASSERTIONS = 1, /* test the kernel's assertions */
    TILEC_NO_FP_FUSION = 2,    /* never join a product and a sum into one rounding */
    TILEC_REORDER_SUMS = 4,    /* long sums may be split, in an order that is the same on every run */
    TILEC_COOPERATIVE = 8, /* all programs run at once, so any may wait for any other; not when emulated */
    TILEC_DEPENDENT_LAUNCH = 16, /* on a GPU, the launch may overlap the end of the one before it */
};

/* One launch. Every field but the first may be zero. */
typedef struct tilec_call {
    size_t struct_size;
    const tilec_value *arguments; /* those without a name come first */
    size_t argument_count;
    int64_t grid[3];       /* programs along each axis. If any is 0, nothing runs */
    const char *grid_text; /* replaces `grid`: up to three expressions, as in "cdiv(n, BLOCK), rows" */
    void *stream;          /* a CUstream */
    tilec_device device;   /* where to run if no tensor decides; the CPU by default */
    int32_t num_warps, num_stages, num_ctas, max_registers;
    uint32_t switches;
    /* Replaces what the device and the environment choose: "interp", "sim", a CPU such as "avx2", or a GPU
     * such as "sm_90". `tilec_emit` takes any of them on any machine. */
    const char *target;
} tilec_call;

/* A kernel compiled for one kind of call. The kernel owns it. Later releases may add fields. */
typedef struct tilec_variant {
    size_t index; /* counts the kernel's variants from 0 */
    const char *target;
    int32_t num_warps, num_stages, num_ctas;
    int32_t registers, spilled_bytes, shared_bytes; /* on a GPU */
    const bool *writes;                             /* for each parameter: may the kernel write through it? */
} tilec_variant;

/* Finds or compiles the variant that the call needs, and runs it. On the CPU it returns when the kernel is
 * done; on a GPU, when it is in the stream. The host is only called on this thread. `variant` may be NULL. */
TILEC_API tilec_status tilec_launch(tilec_kernel *kernel, const tilec_call *call,
                                    const tilec_variant **variant, tilec_report **report);

/* The same, but runs nothing. The tensors need no memory behind their addresses. */
TILEC_API tilec_status tilec_compile(tilec_kernel *kernel, const tilec_call *call,
                                     const tilec_variant **variant, tilec_report **report);

typedef enum tilec_format {
    TILEC_FORMAT_SOURCE_IR = 0, /* as the front end gives it */
    TILEC_FORMAT_IR = 1,        /* after the rewrites that serve every target */
    TILEC_FORMAT_THREAD_IR = 2, /* of a GPU's threads */
    TILEC_FORMAT_C = 3,
    TILEC_FORMAT_PTX = 4,
    TILEC_FORMAT_LAYOUT_IR = 5,   /* of a GPU's tiles, with the layouts and barriers that were chosen */
    TILEC_FORMAT_EXPLANATION = 6, /* what became of each source line, and why; the wording may change */
} tilec_format;

/* Gives a stage of the call's compilation as text, for `tilec_free`. Needs no device and no C compiler. */
TILEC_API tilec_status tilec_emit(tilec_kernel *kernel, const tilec_call *call, tilec_format format,
                                  char **text, tilec_report **report);

/* The same for a variant that exists. */
TILEC_API tilec_status tilec_variant_emit(const tilec_variant *variant, tilec_format format, char **text,
                                          tilec_report **report);

/* Gives Python's `str` of a compile-time expression, for `tilec_free`. It may name `triton`, `tl`, `gl` and
 * Gluon's layout classes, as in "BlockedLayout([2], [32], [1], [0]).draw([128], style='svg')". */
TILEC_API tilec_status tilec_evaluate(const char *expression, char **text, tilec_report **report);

/* ---- Tuning ---- */

/* Runs the candidate being timed once, hooks included. Valid only inside `timer`. */
typedef struct tilec_trial tilec_trial;
TILEC_API tilec_status tilec_trial_run(tilec_trial *trial);

/* A choice among calls that do the same work. Callbacks are optional, run on the calling thread, and return
 * TILEC_OK to go on; anything else ends the tuning, with the tensors restored. */
typedef struct tilec_tuning {
    size_t struct_size;
    const tilec_call *const *candidates;
    size_t candidate_count;
    /* With `identity`, which must change whenever the kernel's source does, the winner is kept on disk under
     * these values, the candidates' constants and options, the tensors' types and the device. */
    const char *identity;
    const tilec_value *key;
    size_t key_count;
    void *user;
    tilec_status (*before_run)(void *user, size_t candidate);
    tilec_status (*after_run)(void *user, size_t candidate);
    tilec_status (*timer)(void *user, size_t candidate, tilec_trial *trial, double *seconds);
    tilec_status (*progress)(void *user, size_t done, size_t total); /* called often: a place to cancel */
    /* If not NULL, gets each candidate's time: infinity if it cannot run, NaN if it was not timed. */
    double *seconds;
} tilec_tuning;

/* Compiles the candidates in parallel, times them, and sets `best`. One that fails a static assertion or
 * needs too many resources loses. A single candidate is not timed. The caller then launches the winner. */
TILEC_API tilec_status tilec_tune(tilec_kernel *kernel, const tilec_tuning *tuning, size_t *best,
                                  tilec_report **report);

/* Later releases may add fields. */
typedef struct tilec_measurement {
    const char *configuration;    /* as in "BLOCK=128 num_warps=4 num_stages=3" */
    const tilec_variant *variant; /* NULL if it cannot run */
    double seconds;               /* its best run, as tuning times them */
} tilec_measurement;

/* Runs the call many times, in each configuration if its kernel is from a file with @autotune, and gives
 * `visit` a measurement of each, valid while `visit` runs. It keeps no record. */
TILEC_API tilec_status tilec_measure(tilec_kernel *kernel, const tilec_call *call,
                                     void (*visit)(void *user, const tilec_measurement *measurement),
                                     void *user, tilec_report **report);

/* ---- Building ahead of time ---- */

/* One version of a function. Entries with one name are tried in order, and take arguments of the same
 * types. */
typedef struct tilec_build_entry {
    size_t struct_size;
    const char *function; /* its name in C; NULL for the kernel's own */
    tilec_kernel *kernel;
    /* A typical call, whose tensors need no memory. It fixes the constants and options; the other arguments
     * become the function's. Without `grid_text`, the version serves only this call's integers. */
    const tilec_call *call;
    const char *condition; /* when this version may run, as in "n <= 4096"; NULL for always */
} tilec_build_entry;

typedef struct tilec_build_request {
    size_t struct_size;
    const char *name; /* the source includes "NAME.h" */
    const tilec_build_entry *const *entries;
    size_t entry_count;
    const char *const *targets; /* CPUs or GPUs, the best first; by default avx512, avx2 and portable */
    size_t target_count;
    /* Optional: what `tilec_tuning_export` gave. A kernel with @autotune gets each configuration that won
     * there, and runs the one whose key is nearest. */
    const char *tuning_records;
} tilec_build_request;

/* Gives a C file and its header, each for `tilec_free`, whose functions need nothing of tilec's to run. */
TILEC_API tilec_status tilec_build(const tilec_build_request *request, char **source, char **header,
                                   tilec_report **report);

/* ---- TensorIR ---- */

/* A function of TVMScript. It never changes: a schedule gives a new one. Wherever `text` is not NULL it is
 * the source, and `path` only labels messages. Text that comes back is for `tilec_free`. */
typedef struct tilec_tensorir tilec_tensorir;

/* Gives the values of a function's outside names. `expression` is Python, such as "config.width", and
 * `*answer` is its value as TVMScript, valid until the next call; NULL for an object that has no such
 * spelling, but may have attributes or be called. After TILEC_HOST_FAILED it says why. */
typedef struct tilec_tensorir_host {
    void *state;
    tilec_host_answer (*evaluate)(void *state, const char *expression, const char **answer);
} tilec_tensorir_host;

/* Reads a function, decorated or not. `name` is "f", "Module.f", "f:2" for the second of that name, or NULL
 * if there is just one. With no `host`, the file's top level defines the outside names. */
TILEC_API tilec_status tilec_tensorir_read(const char *path, const char *text, const char *name,
                                           const tilec_tensorir_host *host, tilec_tensorir **function,
                                           tilec_report **report);

/* Applies steps written as Python, such as "i, j = get_loops('C')\nsplit(i, [None, 16])". `*answer`, unless
 * `answer` is NULL, is the value of the last one. Handles in it, such as "loop(7)", serve in later steps. */
TILEC_API tilec_status tilec_tensorir_schedule(const tilec_tensorir *function, const char *path,
                                               const char *text, tilec_tensorir **result, char **answer,
                                               tilec_report **report);

/* Checks the function, and makes a kernel of it that does not depend on it. `tilec_kernel_load` does the same
 * for a file of TVMScript. A call needs no grid, and must give each tensor's shape. `tilec_compile` and
 * `tilec_emit` need no arguments either. */
TILEC_API tilec_status tilec_tensorir_kernel(const tilec_tensorir *function, tilec_kernel **kernel,
                                             tilec_report **report);

TILEC_API tilec_status tilec_tensorir_print(const tilec_tensorir *function, char **text,
                                            tilec_report **report);

/* Sets `*difference` to NULL if the two are the same but for names, or else to what differs first. */
TILEC_API tilec_status tilec_tensorir_compare(const tilec_tensorir *first, const tilec_tensorir *second,
                                              char **difference, tilec_report **report);

/* Restores the indentation of a flat paste, with a warning wherever there was a choice. */
TILEC_API tilec_status tilec_tensorir_reindent(const char *path, const char *text, char **result,
                                               tilec_report **report);

/* Accepts NULL. */
TILEC_API void tilec_tensorir_destroy(tilec_tensorir *function);

/* ---- Devices and the cache ---- */

typedef struct tilec_device_info {
    size_t struct_size;
    char name[128];
    char target[32];     /* what a launch on it compiles for */
    char toolchain[128]; /* the C compiler or the driver's version; empty if there is none */
    int32_t index;
    int32_t processors; /* threads on the CPU, multiprocessors on a GPU */
    int32_t capability; /* such as 90. This and the rest are for a GPU, or for the simulated one */
    int32_t shared_bytes, registers, clock_khz, memory_clock_khz, memory_bus_bits;
} tilec_device_info;

TILEC_API tilec_status tilec_device_query(tilec_device device, tilec_device_info *info,
                                          tilec_report **report);

/* Memory for callers that have no other source of it. */
TILEC_API tilec_status tilec_device_allocate(tilec_device device, size_t size, void **data,
                                             tilec_report **report);
TILEC_API void tilec_device_free(tilec_device device, void *data);

/* Copies to, from or within the device after the stream's earlier work, and waits for the copy. */
TILEC_API tilec_status tilec_device_copy(tilec_device device, void *stream, void *to, const void *from,
                                         size_t size, tilec_report **report);

/* Waits for the stream's work. */
TILEC_API tilec_status tilec_device_wait(tilec_device device, void *stream, tilec_report **report);

typedef struct tilec_cache_info {
    size_t struct_size;
    char path[4096];
    uint64_t code_count, record_count, size, size_limit;
} tilec_cache_info;

TILEC_API tilec_status tilec_cache_query(tilec_cache_info *info, tilec_report **report);
TILEC_API tilec_status tilec_cache_clear(tilec_report **report);

/* Gives every tuning record as text, for `tilec_free`. TILEC_TUNING_FILE names such a file to read. */
TILEC_API tilec_status tilec_tuning_export(char **text, tilec_report **report);

#ifdef __cplusplus
}
#endif

#endif
