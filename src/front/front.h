/* The front end: evaluates a kernel's syntax tree, given its arguments, into IR.
 *
 * What is known at compile time is computed, the rest becomes ops, and calls are inlined. */
#ifndef TILEC_FRONT_FRONT_H
#define TILEC_FRONT_FRONT_H

#include "base/context.h"
#include "tilec_host.h"

/* What the kernel may ask about, or what changes its meaning. */
typedef struct FrontOptions {
    int gpu_capability;        /* 90 for sm_90; 0 on the CPU and in the interpreter */
    bool keeps_inline_ptx;     /* true on a real GPU; elsewhere inline PTX is translated, or refused */
    int warp_count;            /* num_warps */
    int cluster_size;          /* num_ctas */
    bool is_gluon;             /* the kernel was decorated with gluon.jit */
    bool debug;                /* `assert` and tl.device_assert take effect */
    bool keeps_products_apart; /* enable_fp_fusion=False: no product and sum become one multiply-add */
    const char *dot_precision; /* for float32 dots that name none; NULL means "tf32" */

    /* Receives each line of tl.static_print. May be NULL. */
    void (*print)(void *state, const char *line);
    void *print_state;
} FrontOptions;

/* Compiles `kernel`, a FUNCTION. `arguments` is a TUPLE, bound as Python binds a call: its names, if any,
 * are keywords, and those that match no parameter go to `**meta`. Each PARAMETER among them, at any depth
 * of tuples, becomes a parameter of the result, in the order given; all else is a compile-time constant.
 * A "tensordesc<...>" of rank R becomes 1 + 2R + 1 parameters: the base, R extents (i32), R strides (i64)
 * and whether it pads with NaN (i1).
 *
 * An integer that is 1, or a multiple of 16, is still a PARAMETER: what the launch knows goes to the
 * optimiser. A PARAMETER whose `integer` is 1 counts as that constant only if nothing else compiles. */
struct Function *front_compile(Context *context, const tilec_host *host, const tilec_object *kernel,
                               const tilec_object *arguments, const FrontOptions *options);

/* Builds a function of libdevice, such as "exp", for IR that does not come from a kernel's source. */
struct Builder;
struct Value *front_call_library(struct Builder *builder, const FrontOptions *options, const char *name,
                                 int count, struct Value *const *arguments);

/* One parameter as the kernel's `def` declares it, for callers that cannot ask Python. */
typedef struct FrontParameter {
    const char *name;
    const char *annotation; /* its source text, or NULL */
    bool is_constexpr;
    bool has_default; /* if so it may be left out of the arguments */
} FrontParameter;

typedef struct FrontSignature {
    const char *name;
    const FrontParameter *parameters;
    int parameter_count;
    bool takes_extra_keywords; /* it has a `**meta` */
} FrontSignature;

FrontSignature front_signature(Context *context, const tilec_object *kernel);

/* Evaluates a Python expression, such as "cdiv(n, BLOCK), 4", at compile time. Its names are those of
 * `bindings` (a TUPLE with names, or NULL), `cdiv` and `next_power_of_2`, then what the host finds for the
 * FUNCTION `scope` (or NULL), then the built-ins. */
tilec_object front_evaluate(Context *context, const tilec_host *host, const tilec_object *scope,
                            const Source *expression, const tilec_object *bindings);

#endif
