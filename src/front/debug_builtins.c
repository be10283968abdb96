/* Printing and asserting, at compile time and at run time. */
#include "front/builtin.h"

static const Object *tl_static_print(Front *front, const Call *call)
{
    Items values = call->arguments[0]->items;
    Text line = {.context = front->context};
    for (int i = 0; i < values.count; i++)
        text_printf(&line, "%s%s", i > 0 ? string_argument(front, call, 1) : "",
                    object_str(front, values.at[i]));
    if (front->options->print != NULL)
        front->options->print(front->options->print_state, text_string(&line));
    return &none_object;
}

static const Object *tl_static_assert(Front *front, const Call *call)
{
    if (flag_argument(front, call, 0))
        return &none_object;
    const char *message = object_str(front, call->arguments[1]);
    fail_at(front->context, TILEC_ERROR_STATIC_ASSERT, front->builder.span, "static assertion failed%s%s",
            *message != '\0' ? ": " : "", message);
}

/* What stands between a line's indices and its value: "x" becomes " x: ". */
static const char *print_label(Front *front, const char *prefix, bool has_values)
{
    int length = (int)strlen(prefix);
    if (has_values && length > 0 && prefix[length - 1] == ' ')
        length -= 1 + (length > 1 && prefix[length - 2] == ':');
    else if (has_values && length > 0 && prefix[length - 1] == ':')
        length--;
    return string_printf(front->context, "%s%.*s%s", length > 0 && prefix[0] != ' ' ? " " : "", length,
                         prefix, has_values ? ": " : "");
}

static const Object *tl_device_print(Front *front, const Call *call)
{
    Items items = call->arguments[1]->items;
    Value **values = NEW_ARRAY(front->context, Value *, items.count);
    for (int i = 0; i < items.count; i++) {
        const Object *tensor = tensor_from(front, items.at[i]);
        if (tensor->element->is_emulated)
            tensor = tensor_convert(front, tensor, language_scalar(front, DTYPE_F32));
        values[i] = tensor->value;
    }
    Attributes attributes = NO_ATTRIBUTES;
    attributes.message = print_label(front, string_argument(front, call, 0), items.count > 0);
    attributes.hexadecimal = flag_argument(front, call, 2);
    build_effect(&front->builder, OP_PRINT, items.count, values, attributes);
    return &none_object;
}

static Value *claim_argument(Front *front, const Call *call)
{
    return tensor_convert(front, operand_argument(front, call, 0), language_scalar(front, DTYPE_BOOL))->value;
}

static const Object *tl_device_assert(Front *front, const Call *call)
{
    if (!front->options->debug)
        return &none_object;
    Builder *builder = &front->builder;
    Value *values[] = {claim_argument(front, call), mask_argument(front, call, 2)};
    stretch_together(front, 2, values);
    Value *holds = values[1] != NULL ? build_binary(builder, OP_OR, values[0], build_not(builder, values[1]))
                                     : values[0];
    build_effect(builder, OP_ASSERT, 1, &holds,
                 (Attributes){.message = object_str(front, call->arguments[1])});
    return &none_object;
}

static const Object *tl_assume(Front *front, const Call *call)
{
    Value *holds = claim_argument(front, call);
    build_effect(&front->builder, OP_ASSUME, 1, &holds, NO_ATTRIBUTES);
    return &none_object;
}

const Builtin debug_builtins[] = {
    {"static_print", "*values, sep=' ', end=None, file=None, flush=None", tl_static_print},
    {"static_assert", "cond, msg=''", tl_static_assert},
    {"device_print", "prefix, *args, hex=None", tl_device_print},
    {"device_assert", "cond, msg='', mask=None", tl_device_assert},
    {"assume", "cond", tl_assume},
    {0},
};
