/* Functions of the languages that are written in C. Each is a row of a table; library.c lists the tables. */
#ifndef TILEC_FRONT_BUILTIN_H
#define TILEC_FRONT_BUILTIN_H

#include "front/tensor.h"

typedef struct Call {
    const struct Builtin *builtin;
    NodeList parameters;
    const Object *const *arguments; /* one for each parameter, with the defaults filled in */
} Call;

typedef struct Builtin {
    const char *name;      /* NULL ends a table */
    const char *signature; /* its parameters, in Python: "pointer, mask=None, *rest" */
    const Object *(*run)(Front *front, const Call *call);
    int variant; /* tells apart the rows that share a function */
} Builtin;

extern const Builtin python_builtins[], python_math_builtins[], method_builtins[], type_builtins[],
    control_builtins[], shape_builtins[], arithmetic_builtins[], memory_builtins[], reduction_builtins[],
    dot_builtins[], debug_builtins[], assembly_builtins[], primitive_builtins[], block_builtins[];

/* The row of `ir.NAME`, for an element-wise op; NULL if there is none. */
const Builtin *elementwise_primitive(Front *front, const char *name);

/* A bound method that takes no argument and gives `answer`. */
const Object *builtin_answering(Front *front, const Object *answer);

/* Each reads one argument of a call, or fails with a message that names its parameter. */
noreturn void reject_argument(Front *front, const Call *call, int index, const char *expected);
int64_t integer_argument(Front *front, const Call *call, int index);
bool flag_argument(Front *front, const Call *call, int index);
const char *string_argument(Front *front, const Call *call, int index);
const Object *operand_argument(Front *front, const Call *call, int index); /* a tensor or a number */
const Object *tensor_argument(Front *front, const Call *call, int index);  /* the same, as a tensor */
const LanguageType *dtype_argument(Front *front, const Call *call, int index);
Value *mask_argument(Front *front, const Call *call, int index); /* NULL for None */

/* An axis below `rank`; a negative one counts from the end. */
int axis_argument(Front *front, const Call *call, int index, int rank);
int wrap_axis(Front *front, int64_t axis, int rank);

/* The place of a string among `words`, or -1 for None and "". */
int choice_argument(Front *front, const Call *call, int index, const char *words);

/* A tuple's items, or one other object alone. `*rest` that holds one tuple gives that tuple's items. */
Items sequence_argument(const Call *call, int index);

/* Such a sequence of at most MAX_RANK integers. Returns their number. */
int integers_argument(Front *front, const Call *call, int index, int64_t integers[MAX_RANK]);

/* The same as the shape of a tile of `like`'s elements. */
const Type *shape_argument(Front *front, const Call *call, int index, const Type *like);

/* Reads `cache_modifier` and the `eviction_policy` that follows it. */
MemoryAttributes cache_arguments(Front *front, const Call *call, int index, bool writes);

static inline bool is_given(const Call *call, int index)
{
    return call->arguments[index]->kind != OBJECT_NONE;
}

#endif
