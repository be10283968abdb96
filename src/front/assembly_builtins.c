/* Inline PTX as an op, for a GPU. `tl.inline_asm_elementwise` in prelude/elementwise.py calls this. */
#include "front/builtin.h"

static const Object *ir_assembly(Front *front, const Call *call)
{
    Items inputs = sequence_argument(call, 2), dtypes = sequence_argument(call, 3);
    Value **operands = NEW_ARRAY(front->context, Value *, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        operands[i] = tensor_from(front, inputs.at[i])->value;
    const Type *shape = stretch_together(front, inputs.count, operands);
    const Type **types = NEW_ARRAY(front->context, const Type *, dtypes.count);
    for (int i = 0; i < dtypes.count; i++) {
        if (dtypes.at[i]->kind != OBJECT_TYPE)
            reject_argument(front, call, 3, "a type or a tuple of types");
        types[i] = type_with_element(front->context, shape,
                                     language_type_ir(front, language_scalar_of(dtypes.at[i]->type)));
    }
    Attributes attributes = NO_ATTRIBUTES;
    attributes.assembly.text = string_argument(front, call, 0);
    attributes.assembly.constraints = string_argument(front, call, 1);
    attributes.assembly.pack = (int)integer_argument(front, call, 5);
    Opcode opcode = flag_argument(front, call, 4) ? OP_ASSEMBLY : OP_VOLATILE_ASSEMBLY;
    Op *op = build_op(&front->builder, (OpParts){opcode, inputs.count, dtypes.count, .operands = operands,
                                                 .result_types = types, .attributes = attributes});
    ObjectList results = {0};
    for (int i = 0; i < dtypes.count; i++)
        LIST_PUSH(front->context, &results,
                  tensor_typed(front, op->results[i], language_scalar_of(dtypes.at[i]->type)));
    return object_tuple(front, items_of_list(&results));
}

const Builtin assembly_builtins[] = {
    {"assembly", "asm, constraints, args, dtype, is_pure, pack", ir_assembly},
    {0},
};
