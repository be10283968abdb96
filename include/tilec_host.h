/* The part of tilec's C API by which a kernel reaches the program around it, its host. tilec.h includes it.
 *
 * A kernel's source names things that it does not define: `tl`, other kernels, constants, Python's objects.
 * tilec asks the host for those. Python is one host, and the top level of a source file is another. */
#ifndef TILEC_HOST_H
#define TILEC_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef TILEC_API
#define TILEC_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The comments name the fields of tilec_object that each kind uses. The numbers never change. */
typedef enum tilec_object_kind {
    TILEC_OBJECT_NONE = 0,
    TILEC_OBJECT_BOOL = 1,     /* integer: 0 or 1 */
    TILEC_OBJECT_INT = 2,      /* integer */
    TILEC_OBJECT_UNSIGNED = 3, /* integer, read as a uint64_t: for values from 2^63 up */
    TILEC_OBJECT_FLOAT = 4,    /* real */
    TILEC_OBJECT_STRING = 5,   /* text */

    /* A tuple or list: items, count. A named tuple also has names, and its class's name as text. */
    TILEC_OBJECT_TUPLE = 6,

    /* text: a type as Triton prints it ("int32", "uint8", "bf16", "fp8e4nv", "pointer<fp32>") or as a
     * signature spells it ("i32", "u8", "*fp32"). tilec always gives the first form. */
    TILEC_OBJECT_DTYPE = 7,

    /* text: a module, function or class, by its dotted name: "triton.language", "triton.language.load",
     * "math.log", "builtins.int". Whatever the language itself defines is given this way. */
    TILEC_OBJECT_NAME = 8,

    /* An instance of a class of the language, such as a Gluon layout or tl.block_type. text: the class's
     * dotted name. items, count: the arguments that would construct it; names: optional keywords. */
    TILEC_OBJECT_INSTANCE = 9,

    /* A function in the kernel language. text: its source, which holds one `def`, perhaps indented and
     * decorated; path, first_line. Optionally items, names, count: the values of its default arguments.
     * With is_constexpr it is a constexpr_function, which tilec evaluates because the host cannot. */
    TILEC_OBJECT_FUNCTION = 10,

    /* A named tuple class or an aggregate, whose instances may hold run-time values. text: its name.
     * names, count: its fields. Methods, "__init__" and "_field_defaults" are read as attributes. */
    TILEC_OBJECT_CLASS = 11,

    /* Anything else that the host has. text: its type's name, for messages. */
    TILEC_OBJECT_OPAQUE = 12,

    /* A value of tilec's, such as a tensor, which the host can only hand back. handle; text describes it. */
    TILEC_OBJECT_TOKEN = 13,

    /* A kernel's run-time argument. text: its type as a signature spells it: "i32", "u1", "fp32", "*fp16",
     * "*kfp16" (not to be written), "tensordesc<fp16[64,32]>". integer: 1 if it is known to be 1. */
    TILEC_OBJECT_PARAMETER = 14,
} tilec_object_kind;

/* The size of this struct never changes. */
typedef struct tilec_object {
    tilec_object_kind kind;
    bool is_constexpr; /* it is wrapped in tl.constexpr */
    void *handle;      /* the host's own object, if it has one; tilec only hands it back */
    int64_t integer;
    double real;
    const char *text; /* UTF-8 */
    const struct tilec_object *items;
    const char *const *names; /* NULL, or one for each item; a NULL name marks a positional argument */
    size_t count;
    const char *path;
    int first_line;
} tilec_object;

typedef enum tilec_host_answer {
    TILEC_HOST_FOUND = 0,
    TILEC_HOST_ABSENT = 1, /* there is no such name or attribute */
    TILEC_HOST_FAILED = 2, /* the result's text says why */
} tilec_host_answer;

/* The callbacks run on the thread that asked for the compilation. Each fills a zeroed `result`; all that it
 * points to, the handle included, must stay valid until that compilation ends. Any callback may be NULL, and
 * later releases may add more. */
typedef struct tilec_host {
    void *state;

    /* Finds `name` in the closure, then the globals, of a FUNCTION. Python's built-ins are ABSENT. */
    tilec_host_answer (*look_up)(void *state, const tilec_object *function, const char *name,
                                 tilec_object *result);

    /* Before an OPAQUE is called with a run-time value, it is asked for "__kernel_source__": a FUNCTION for
     * tilec to evaluate in its place. */
    tilec_host_answer (*get_attribute)(void *state, const tilec_object *object, const char *name,
                                       tilec_object *result);

    /* `arguments` is a TUPLE whose names, if any, are the keywords. Operators arrive as calls of a NAME
     * with no handle, such as "operator.eq", "operator.getitem", "operator.truth" or "builtins.str". */
    tilec_host_answer (*call)(void *state, const tilec_object *callee, const tilec_object *arguments,
                              tilec_object *result);
} tilec_host;

/* Counts through the dotted names that the languages define, such as "triton.language.load", so that a
 * host can offer each as a bare marker. Calls `visit` once for each, and returns false if memory ran out. */
TILEC_API bool tilec_list_language(void (*visit)(void *state, const char *dotted_name), void *state);

#ifdef __cplusplus
}
#endif

#endif
