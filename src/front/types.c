/* The language's types, their attributes, and the built-ins that make them. */
#include "front/gluon/gluon.h"

typedef struct ScalarRow {
    const char *name, *public_name, *signature_name;
    Category category;
    int bits;
    DType dtype; /* DTYPE_COUNT if no tensor can have the type */
    int mantissa_bits, exponent_bias;
} ScalarRow;

/* A dtype's own row comes before any that borrows it. */
static const ScalarRow scalar_rows[] = {
    {"int1", "int1", "i1 u1", CATEGORY_BOOL, 1, DTYPE_BOOL},
    {"int8", "int8", "i8", CATEGORY_INTEGER, 8, DTYPE_I8},
    {"int16", "int16", "i16", CATEGORY_INTEGER, 16, DTYPE_I16},
    {"int32", "int32", "i32", CATEGORY_INTEGER, 32, DTYPE_I32},
    {"int64", "int64", "i64", CATEGORY_INTEGER, 64, DTYPE_I64},
    {"uint8", "uint8", "u8", CATEGORY_INTEGER, 8, DTYPE_U8},
    {"uint16", "uint16", "u16", CATEGORY_INTEGER, 16, DTYPE_U16},
    {"uint32", "uint32", "u32", CATEGORY_INTEGER, 32, DTYPE_U32},
    {"uint64", "uint64", "u64", CATEGORY_INTEGER, 64, DTYPE_U64},
    {"fp8e4nv", "float8e4nv", "", CATEGORY_FLOAT, 8, DTYPE_F8E4M3, 3, 7},
    {"fp8e5", "float8e5", "", CATEGORY_FLOAT, 8, DTYPE_F8E5M2, 2, 15},
    {"fp16", "float16", "", CATEGORY_FLOAT, 16, DTYPE_F16, 10, 15},
    {"bf16", "bfloat16", "", CATEGORY_FLOAT, 16, DTYPE_BF16, 7, 127},
    {"fp32", "float32", "", CATEGORY_FLOAT, 32, DTYPE_F32, 23, 127},
    {"fp64", "float64", "", CATEGORY_FLOAT, 64, DTYPE_F64, 52, 1023},
    {"fp8e4b15", "float8e4b15", "", CATEGORY_FLOAT, 8, DTYPE_U8, 3, 15},
    {"fp8e4b8", "float8e4b8", "", CATEGORY_FLOAT, 8, DTYPE_COUNT, 3, 8},
    {"fp8e5b16", "float8e5b16", "", CATEGORY_FLOAT, 8, DTYPE_COUNT, 2, 16},
    {"void", "void", "", CATEGORY_OTHER, 0, DTYPE_COUNT},
};

static const LanguageType *intern_type(Front *front, LanguageType type)
{
    uintptr_t key[] = {type.form, type.is_const, (uintptr_t)type.ir, (uintptr_t)type.element,
                       (uintptr_t)type.scalar};
    const LanguageType *known = map_get(&front->types, key, sizeof key);
    if (known != NULL)
        return known;
    if (type.form == FORM_POINTER)
        type.name =
            string_printf(front->context, "%spointer<%s>", type.is_const ? "const_" : "", type.element->name);
    if (type.form == FORM_BLOCK)
        type.name =
            string_printf(front->context, "<%s, %s%s%s>", shape_text(front, type.ir), type.element->name,
                          type.ir->scheme != NULL ? ", " : "",
                          type.ir->scheme != NULL ? scheme_text(front->context, type.ir->scheme) : "");
    LanguageType *copy = COPY_ARRAY(front->context, LanguageType, &type, 1);
    *map_slot(front->context, &front->types, key, sizeof key) = copy;
    return copy;
}

static const LanguageType *type_of_row(Front *front, const ScalarRow *row)
{
    LanguageType type = {FORM_SCALAR, row->category, row->name, .scalar = row};
    if (row->dtype != DTYPE_COUNT) {
        type.ir = scalar_type(front->context, row->dtype);
        type.is_emulated = row->category == CATEGORY_FLOAT && !dtype_is_float(row->dtype);
    }
    return intern_type(front, type);
}

const LanguageType *language_scalar(Front *front, DType dtype)
{
    ENSURE(front->context, dtype < DTYPE_POINTER);
    for (const ScalarRow *row = scalar_rows; front->scalars[dtype] == NULL; row++)
        if (row->dtype == dtype)
            front->scalars[dtype] = type_of_row(front, row);
    return front->scalars[dtype];
}

const LanguageType *language_pointer(Front *front, const LanguageType *pointee, bool is_const)
{
    LanguageType type = {FORM_POINTER, CATEGORY_OTHER, .element = pointee, .is_const = is_const};
    if (pointee->ir != NULL && pointee->form != FORM_BLOCK)
        type.ir = pointer_type(front->context, pointee->ir);
    return intern_type(front, type);
}

const LanguageType *language_block(Front *front, const LanguageType *element, const Type *shape)
{
    const Type *ir = type_with_element(front->context, shape, language_type_ir(front, element));
    return intern_type(front, (LanguageType){FORM_BLOCK, CATEGORY_OTHER, .ir = ir, .element = element});
}

const LanguageType *language_element_of(Front *front, const Type *type)
{
    if (type->dtype == DTYPE_POINTER)
        return language_pointer(front, language_element_of(front, type->pointee), false);
    return language_scalar(front, type->dtype);
}

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

const LanguageType *language_type_named(Front *front, const char *name)
{
    enum { MAX_NAME_BYTES = 128 };
    static const struct {
        const char *prefix, *suffix;
        bool is_const;
    } pointers[] = {
        {"*k", "", true}, {"*", "", false}, {"const_pointer<", ">", true}, {"pointer<", ">", false}};

    for (int i = 0; i < COUNT_OF(pointers); i++) {
        const char *rest = after_prefix(name, pointers[i].prefix);
        if (rest == NULL || *rest == '\0' || strlen(rest) > MAX_NAME_BYTES)
            continue;
        rest = string_copy(front->context, rest, strlen(rest) - strlen(pointers[i].suffix));
        const LanguageType *pointee = language_type_named(front, rest);
        return pointee != NULL ? language_pointer(front, pointee, pointers[i].is_const) : NULL;
    }
    for (const ScalarRow *row = scalar_rows; row < scalar_rows + COUNT_OF(scalar_rows); row++)
        if (same_text(name, row->name) || same_text(name, row->public_name) ||
            word_index(row->signature_name, name) >= 0)
            return type_of_row(front, row);
    return NULL;
}

const char *language_scalar_name(int index)
{
    return index < COUNT_OF(scalar_rows) ? scalar_rows[index].public_name : NULL;
}

const Type *language_type_ir(Front *front, const LanguageType *type)
{
    if (type->ir == NULL && type->form == FORM_POINTER && type->element->ir == NULL)
        return language_type_ir(front, type->element);
    if (type->ir == NULL && type->category == CATEGORY_FLOAT)
        front_refuse(front, "type %s is AMD's, and not supported in this architecture", type->name);
    if (type->ir == NULL)
        front_reject(front, "a tensor cannot hold elements of type %s", type->name);
    return type->ir;
}

int language_type_bits(const LanguageType *type)
{
    return type->form == FORM_SCALAR ? type->scalar->bits : dtype_bits(DTYPE_POINTER);
}

Integer integer_minimum(DType dtype)
{
    return dtype_is_signed(dtype) ? -integer_maximum(dtype) - 1 : 0;
}

Integer integer_maximum(DType dtype)
{
    return low_bits(dtype_bits(dtype) - dtype_is_signed(dtype));
}

/* The answer of the method "is_" + `question`, or -1 if types have no such method. */
static int answer_question(const LanguageType *type, const char *question)
{
    bool is_integer = language_type_is_integer(type), is_float = type->category == CATEGORY_FLOAT;
    bool is_signed = is_integer && dtype_is_signed(type->ir->dtype);
    const struct {
        const char *question;
        bool answer;
    } answers[] = {
        {"floating", is_float},
        {"standard_floating", is_float && type->scalar->bits > 8},
        {"fp8", is_float && type->scalar->bits == 8},
        {"int", is_integer},
        {"int_signed", is_signed},
        {"int_unsigned", is_integer && !is_signed},
        {"bool", type->category == CATEGORY_BOOL},
        {"ptr", type->form == FORM_POINTER},
        {"block", type->form == FORM_BLOCK},
        {"const", type->is_const},
    };
    for (int i = 0; i < COUNT_OF(answers); i++)
        if (same_text(question, answers[i].question))
            return answers[i].answer;
    for (int i = 0; i < COUNT_OF(scalar_rows); i++)
        if (same_text(question, scalar_rows[i].name))
            return type->scalar == &scalar_rows[i];
    return -1;
}

static const Object *scalar_attribute(Front *front, const LanguageType *type, const char *name)
{
    const ScalarRow *row = type->scalar;
    bool is_integer = language_type_is_integer(type), is_float = type->category == CATEGORY_FLOAT;
    if (same_text(name, "primitive_bitwidth") || (is_integer && same_text(name, "int_bitwidth")))
        return object_int(front, row->bits);
    if (same_text(name, "itemsize"))
        return object_int(front, row->bits / 8);
    if (is_float && same_text(name, "fp_mantissa_width"))
        return object_int(front, row->mantissa_bits);
    if (is_float && same_text(name, "exponent_bias"))
        return object_int(front, row->exponent_bias);

    if (is_integer && same_text(name, "get_int_max_value"))
        return builtin_answering(front, object_int(front, integer_maximum(row->dtype)));
    if (is_integer && same_text(name, "get_int_min_value"))
        return builtin_answering(front, object_int(front, integer_minimum(row->dtype)));

    return NULL;
}

static const Object *block_attribute(Front *front, const LanguageType *type, const char *name)
{
    if (same_text(name, "layout") && type->ir->scheme != NULL)
        return object_of_scheme(front, type->ir->scheme);
    if (same_text(name, "shape"))
        return object_shape(front, type->ir);
    if (same_text(name, "get_block_shapes"))
        return builtin_answering(front, object_shape(front, type->ir));
    if (same_text(name, "numel"))
        return object_int(front, element_count(type->ir));
    if (same_text(name, "nbytes"))
        return object_int(front, (Integer)element_count(type->ir) * (language_type_bits(type->element) / 8));
    return NULL;
}

static const Object *with_element_type(Front *front, const Call *call)
{
    const LanguageType *type = call->arguments[0]->type, *element = dtype_argument(front, call, 1);
    return object_type(front, type->form == FORM_BLOCK ? language_block(front, element, type->ir) : element);
}

const Object *language_type_attribute(Front *front, const LanguageType *type, const char *name)
{
    static const Builtin with_element_row = {"with_element_ty", "self, element_ty", with_element_type};
    static const Object with_element = {OBJECT_BUILTIN, .builtin = &with_element_row};

    if (after_prefix(name, "is_") != NULL) {
        int answer = answer_question(type, after_prefix(name, "is_"));
        return answer < 0 ? NULL : builtin_answering(front, object_bool(answer));
    }
    if (same_text(name, "name"))
        return object_string(front, type->name);
    if (same_text(name, "scalar"))
        return object_type(front, language_scalar_of(type));
    if (same_text(name, "element_ty") && type->element != NULL)
        return object_type(front, type->element);
    if (same_text(name, "with_element_ty"))
        return object_compound(front, OBJECT_METHOD, NULL, ITEMS(&with_element, object_type(front, type)));
    if (type->form == FORM_POINTER)
        return same_text(name, "const")           ? object_bool(type->is_const)
               : same_text(name, "address_space") ? object_int(front, 1)
                                                  : NULL;
    return type->form == FORM_BLOCK ? block_attribute(front, type, name)
                                    : scalar_attribute(front, type, name);
}

static const Object *tl_dtype(Front *front, const Call *call)
{
    const LanguageType *type = language_type_named(front, string_argument(front, call, 0));
    if (type == NULL)
        reject_argument(front, call, 0, "the name of a type, such as 'fp32'");
    return object_type(front, type);
}

static const Object *tl_pointer_type(Front *front, const Call *call)
{
    if (call->arguments[0]->kind != OBJECT_TYPE)
        reject_argument(front, call, 0, "a type");
    return object_type(front,
                       language_pointer(front, call->arguments[0]->type, flag_argument(front, call, 2)));
}

static const Object *tl_block_type(Front *front, const Call *call)
{
    const LanguageType *element = dtype_argument(front, call, 0);
    const Type *shape = shape_argument(front, call, 1, language_type_ir(front, element));
    if (shape->rank == 0)
        reject_argument(front, call, 1, "at least one extent");
    return object_type(front, language_block(front, element, shape));
}

static const Object *tl_get_int_dtype(Front *front, const Call *call)
{
    int64_t bits = integer_argument(front, call, 0);
    if (bits != 1 && bits != 8 && bits != 16 && bits != 32 && bits != 64)
        reject_argument(front, call, 0, "1, 8, 16, 32 or 64");
    return object_type(front,
                       language_scalar(front, integer_dtype((int)bits, flag_argument(front, call, 1))));
}

static const Object *unchanged(Front *front, const Call *call)
{
    (void)front;
    return call->arguments[0];
}

static const Object *tl_to_tensor(Front *front, const Call *call)
{
    return tensor_argument(front, call, 0);
}

static const Object *tl_tuple(Front *front, const Call *call)
{
    return object_tuple(front, front_items(front, call->arguments[0]));
}

static const Object *only_for_annotations(Front *front, const Call *call)
{
    front_reject(front, "tl.%s serves in annotations and `isinstance`, and cannot be called",
                 call->builtin->name);
}

const Builtin type_builtins[] = {
    {"dtype", "name", tl_dtype},
    {"pointer_type", "element_ty, address_space=1, const=False", tl_pointer_type},
    {"block_type", "element_ty, shape", tl_block_type},
    {"get_int_dtype", "bitwidth, signed", tl_get_int_dtype},
    {"constexpr", "value", unchanged},
    {"_unwrap_if_constexpr", "o", unchanged},
    {"to_tensor", "x", tl_to_tensor},
    {"tuple", "args, type=None", tl_tuple},
    {"tensor", "*arguments", only_for_annotations},
    {"const", "*arguments", only_for_annotations},
    {0},
};
