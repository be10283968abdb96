/* The types that a kernel can name: `tl.float32`, pointer types and block types.
 *
 * They know what the IR's types do not: that a pointer is const, and the 8-bit floats that the IR lacks. */
#ifndef TILEC_FRONT_TYPES_H
#define TILEC_FRONT_TYPES_H

#include "front/object.h"

typedef enum TypeForm { FORM_SCALAR, FORM_POINTER, FORM_BLOCK } TypeForm;

/* In the order of promotion: a constant takes the type of a tensor of its own or a higher category. */
typedef enum Category { CATEGORY_BOOL, CATEGORY_INTEGER, CATEGORY_FLOAT, CATEGORY_OTHER } Category;

/* Interned, so `==` compares them. */
typedef struct LanguageType {
    TypeForm form;
    Category category;
    const char *name;                   /* "fp32", "pointer<fp32>" */
    const Type *ir;                     /* NULL if no tensor can have this type */
    const struct LanguageType *element; /* what a pointer points at, or a block holds */
    const struct ScalarRow *scalar;
    bool is_const;    /* nothing may be stored through the pointer */
    bool is_emulated; /* a float that the IR holds as a byte, and the prelude converts */
} LanguageType;

const LanguageType *language_scalar(Front *front, DType dtype);
const LanguageType *language_pointer(Front *front, const LanguageType *pointee, bool is_const);
const LanguageType *language_block(Front *front, const LanguageType *element, const Type *shape);

/* The type of an IR type's elements. */
const LanguageType *language_element_of(Front *front, const Type *type);

/* Reads "int32", "i32", "float32", "*kfp16" or "pointer<fp16>". Returns NULL for anything else. */
const LanguageType *language_type_named(Front *front, const char *name);

/* The names that the scalar types have in `tl`, by index; NULL past the last. */
const char *language_scalar_name(int index);

/* The IR's type for elements of this type. Fails for a type that no tensor can have. */
const Type *language_type_ir(Front *front, const LanguageType *type);

static inline const LanguageType *language_scalar_of(const LanguageType *type)
{
    return type->form == FORM_BLOCK ? type->element : type;
}

static inline bool language_type_is(const LanguageType *type, DType dtype)
{
    return type->form == FORM_SCALAR && !type->is_emulated && type->ir != NULL && type->ir->dtype == dtype;
}

static inline bool language_type_is_integer(const LanguageType *type)
{
    return type->category <= CATEGORY_INTEGER;
}

int language_type_bits(const LanguageType *type);
Integer integer_minimum(DType dtype);
Integer integer_maximum(DType dtype);

/* Such as `primitive_bitwidth` or `is_floating`. Returns NULL if the type has no such attribute. */
const Object *language_type_attribute(Front *front, const LanguageType *type, const char *name);

#endif
