/* What an expression of the kernel language evaluates to. Objects never change once they are made.
 *
 * A tensor stands for an IR value; everything else is known at compile time. Tuples and records hold other
 * objects, so they may be partly one and partly the other. */
#ifndef TILEC_FRONT_OBJECT_H
#define TILEC_FRONT_OBJECT_H

#include "ir/ir.h"
#include "syntax/syntax.h"
#include "tilec_host.h"

typedef struct Front Front;
typedef struct Object Object;
typedef __int128 Integer;

typedef enum ObjectKind {
    OBJECT_NONE,
    OBJECT_BOOL,
    OBJECT_INT,
    OBJECT_FLOAT,
    OBJECT_STRING,
    OBJECT_TYPE,
    OBJECT_TENSOR,
    /* These have items. */
    OBJECT_TUPLE,      /* lists too; a named tuple has a class */
    OBJECT_RECORD,     /* an instance of its class: an aggregate, a block pointer, a descriptor */
    OBJECT_DICTIONARY, /* a tuple of keys, and one of values */
    OBJECT_SLICE,      /* start, stop, step */
    OBJECT_RANGE,      /* see RangeField */
    OBJECT_METHOD,     /* a callable, and the first argument for it */
    /* These are compared by identity. */
    OBJECT_MODULE,
    OBJECT_BUILTIN,
    OBJECT_FUNCTION,
    OBJECT_CLASS,
    OBJECT_FOREIGN,   /* only the host knows what it is */
    OBJECT_UNDEFINED, /* held by a variable that control flow left with no one value; an error to read */
} ObjectKind;

typedef enum RangeField {
    RANGE_START,
    RANGE_STOP,
    RANGE_STEP,
    RANGE_IS_STATIC,
    RANGE_STAGE_COUNT,
    RANGE_UNROLL_FACTOR,
    RANGE_FLATTEN,
    RANGE_WARP_SPECIALIZE,
    RANGE_FIELD_COUNT,
} RangeField;

/* A sequence of objects, such as a call's arguments. `names` is NULL, or has a name or NULL for each. */
typedef struct Items {
    const Object *const *at;
    const char *const *names;
    int count;
} Items;

#define ITEMS(...) \
    ((Items){.at = (const Object *[]){__VA_ARGS__}, .count = COUNT_OF(((const Object *[]){__VA_ARGS__}))})

typedef LIST(const Object *) ObjectList;

struct Object {
    ObjectKind kind;
    bool is_wrapped; /* in tl.constexpr, so that `.value` of a foreign object is the object itself */
    void *handle;    /* the host's own object, if this came from one */
    union {
        Integer integer; /* BOOL, INT */
        double real;
        const char *text;
        const struct LanguageType *type;
        struct {
            Value *value;
            const struct LanguageType *element; /* says more than the value's type: see types.h */
        };
        struct {
            Items items;
            const struct Class *class; /* also of a CLASS */
            int nested_count, nesting; /* items at every depth, and how deep they go */
        };
        const struct Module *module;
        const struct Builtin *builtin;
        struct Definition *function;
        const tilec_object *foreign;
        const struct Failure *failure; /* UNDEFINED */
    };
};

typedef struct Failure {
    Span span; /* with no source, the place where the variable is read */
    const char *cause;
} Failure;

extern const Object none_object, true_object, false_object;

Object *object_new(Front *front, Object object);
const Object *object_bool(bool truth);
const Object *object_int(Front *front, Integer integer);
const Object *object_float(Front *front, double real);
const Object *object_string(Front *front, const char *text);
const Object *object_type(Front *front, const struct LanguageType *type);
const Object *object_undefined(Front *front, Span span, const char *cause);

/* These copy the array of items, and keep that of names. */
const Object *object_compound(Front *front, ObjectKind kind, const struct Class *class, Items items);
const Object *object_tuple(Front *front, Items items);
const Object *object_with_items(Front *front, const Object *compound, const Object *const *items);

const Object *object_dictionary(Front *front, Items keys, Items values);

/* The extents of an IR type, as a tuple. */
const Object *object_shape(Front *front, const Type *type);

static inline Items items_of_list(const ObjectList *list)
{
    return (Items){.at = list->items, .count = list->count};
}

/* Returns -1 if no item has the name. */
int items_find(Items items, const char *name);

static inline bool object_is_integer(const Object *object)
{
    return object->kind == OBJECT_BOOL || object->kind == OBJECT_INT;
}

static inline bool object_is_number(const Object *object)
{
    return object_is_integer(object) || object->kind == OBJECT_FLOAT;
}

static inline bool object_has_items(const Object *object)
{
    return object->kind >= OBJECT_TUPLE && object->kind <= OBJECT_METHOD;
}

static inline double object_real(const Object *number)
{
    return number->kind == OBJECT_FLOAT ? number->real : (double)number->integer;
}

/* Whether it holds no tensor, however deep. */
bool object_is_constant(const Object *object);

/* Whether the two are known to be interchangeable. Unlike `==`, it tells 1 from 1.0 and finds NaN in NaN. */
bool object_same(const Object *a, const Object *b);

/* Appends the IR values of the tensors inside, depth first. */
void object_flatten(Front *front, const Object *object, ValueList *values);

/* The inverse: an object like `pattern` whose tensors take the next values from `*values`. */
const Object *object_rebuild(Front *front, const Object *pattern, Value *const **values);

/* Python's `str` and `repr`; and what a message calls it, as in "the integer 3" or "a tensor fp32[16]". */
const char *object_str(Front *front, const Object *object);
const char *object_repr(Front *front, const Object *object);
const char *object_description(Front *front, const Object *object);

const char *integer_text(Front *front, Integer integer);

/* The place of `word` among words that single spaces separate, or -1. */
int word_index(const char *words, const char *word);

#endif
