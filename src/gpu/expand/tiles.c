/* Expands the ops in which no thread needs anything of another. */
#include "gpu/expand/expand.h"

#include "base/bits.h"

#include <string.h>

void expand_map(Expansion *expansion, const Op *op)
{
    Value **arguments = NEW_ARRAY(expansion->context, Value *, op->operand_count);
    for (int i = 0; i < op->result_count; i++)
        define_registers(expansion, op->results[i]);
    for (int r = 0; r < register_count(op->operands[0]->type); r++) {
        for (int i = 0; i < op->operand_count; i++)
            arguments[i] = registers_of(expansion, op->operands[i])[r];
        Value **yielded = rewrite_inline(&expansion->rewriter, op->blocks[0], arguments);
        for (int i = 0; i < op->result_count; i++)
            registers_of(expansion, op->results[i])[r] = yielded[i];
    }
}

/* ---- Shapes ---- */

Value *build_position_part(Expansion *expansion, const Layout *layout, int index, uint32_t mask)
{
    Layout part = layout_drop_bits(layout, ~mask);
    Bases threads = layout_threads(&part);
    uint32_t fixed = bases_apply(&part.registers, (uint32_t)index);
    return build_with_integer(expansion->builder, fixed & bases_support(&threads) ? OP_XOR : OP_ADD,
                              build_thread_position(expansion, &part), fixed);
}

void expand_arange(Expansion *expansion, const Op *op)
{
    const Layout *layout = op->results[0]->type->layout;
    Bases threads = layout_threads(layout);
    Opcode opcode = bases_support(&layout->registers) & bases_support(&threads) ? OP_XOR : OP_ADD;
    Value *first = build_thread_position(expansion, layout),
          **results = define_registers(expansion, op->results[0]);
    for (int r = 0; r < layout_register_count(layout); r++)
        results[r] = build_with_integer(expansion->builder, opcode, first,
                                        bases_apply(&layout->registers, (uint32_t)r));
}

/* The operand as each of the result's registers needs it, given the result's layout in the operand's
 * positions. */
static Value **fetch(Expansion *expansion, const Value *operand, Layout wanted)
{
    return exchange_in_warp(expansion, fragment_of(expansion, operand), &wanted).values;
}

static void define_as(Expansion *expansion, const Op *op, Value *const *registers)
{
    deal_registers(expansion, 1, op->results, registers);
}

void expand_broadcast(Expansion *expansion, const Op *op)
{
    const Type *type = op->results[0]->type;
    if (op->operands[0]->type->rank > 0) {
        uint32_t stretched = stretched_bits(op->operands[0]->type, type);
        define_as(expansion, op,
                  fetch(expansion, op->operands[0], layout_drop_bits(type->layout, stretched)));
        return;
    }
    Value **results = define_registers(expansion, op->results[0]);
    for (int r = 0; r < register_count(type); r++)
        results[r] = registers_of(expansion, op->operands[0])[0];
}

void expand_reshape(Expansion *expansion, const Op *op)
{
    define_fragment(expansion, op->results[0], fragment_of(expansion, op->operands[0]));
}

void expand_permute(Expansion *expansion, const Op *op)
{
    Bases permutation = permutation_of(op);
    Layout moved = layout_transform(op->operands[0]->type->layout, &permutation);
    define_fragment(expansion, op->results[0], (Fragment){&moved, registers_of(expansion, op->operands[0])});
}

void expand_join(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    const Layout *layout = op->results[0]->type->layout;
    Layout half = layout_drop_bits(layout, 1);
    Value **first = fetch(expansion, op->operands[0], half),
          **second = fetch(expansion, op->operands[1], half);
    Value **results = define_registers(expansion, op->results[0]);
    for (int r = 0; r < layout_register_count(layout); r++) {
        Value *is_first = build_with_integer(builder, OP_EQ, build_position_part(expansion, layout, r, 1), 0);
        results[r] = build_select(builder, is_first, first[r], second[r]);
    }
}

void expand_split(Expansion *expansion, const Op *op)
{
    Layout pairs = layout_insert_bits(layout_in_team(expansion, op->results[0]->type), 1);
    Value **interleaved = fetch(expansion, op->operands[0], pairs);
    for (int i = 0; i < 2; i++) {
        Value **results = define_registers(expansion, op->results[i]);
        for (int r = 0; r < register_count(op->results[i]->type); r++)
            results[r] = interleaved[2 * r + i];
    }
}

/* ---- Inline PTX ---- */

/* Elements narrower than a register share one, as far as a run of the text has enough of them. */
static int elements_per_operand(const Type *type, int pack)
{
    int bits = dtype_bits(type->dtype);
    return bits < 8 ? 1 : MIN(pack, MAX(1, 32 / bits));
}

/* The type of the register at `place`, outputs first. An "r" or "l" may be wider than what it holds. */
static const Type *register_type(Context *context, const Op *op, int place, const Type *held)
{
    const char *constraint = op->attributes.assembly.constraints;
    for (int i = 0; i < place && strchr(constraint, ',') != NULL; i++)
        constraint = strchr(constraint, ',') + 1;
    char letter = constraint[strspn(constraint, " =&+")];
    int bits = letter == 'r' ? 32 : letter == 'l' ? 64 : 0;
    return bits > dtype_bits(held->dtype) ? scalar_type(context, integer_dtype(bits, false)) : held;
}

/* Extends bits with zeros, or cuts them short. */
static Value *resize_bits(Builder *builder, Value *value, const Type *type)
{
    if (value->type == type)
        return value;
    DType bits = integer_dtype(dtype_bits(value->type->dtype), false);
    value = build_bitcast(builder, value, scalar_type(builder->context, bits));
    return build_bitcast(builder, build_cast(builder, value, integer_dtype(dtype_bits(type->dtype), false)),
                         type);
}

static ValueList pack_assembly_operands(Expansion *expansion, const Op *op, int first, int output_count)
{
    ValueList operands = {0};
    int pack = op->attributes.assembly.pack;
    for (int i = 0; i < op->operand_count; i++) {
        const Type *type = op->operands[i]->type;
        int together = elements_per_operand(type, pack);
        for (int k = 0; k < pack; k += together) {
            Value *parts[4] = {0};
            for (int part = 0; part < together; part++)
                parts[part] =
                    registers_of(expansion, op->operands[i])[(first + k + part) % register_count(type)];
            Value *operand = together == 1 ? parts[0] : build_pack(expansion->builder, together, parts);
            const Type *wide =
                register_type(expansion->context, op, output_count + operands.count, operand->type);
            LIST_PUSH(expansion->context, &operands, resize_bits(expansion->builder, operand, wide));
        }
    }
    return operands;
}

static void unpack_assembly_results(Expansion *expansion, const Op *op, int first, Value *const *packed)
{
    int pack = op->attributes.assembly.pack;
    for (int i = 0; i < op->result_count; i++) {
        const Type *type = op->results[i]->type;
        int together = elements_per_operand(type, pack);
        for (int k = 0; k < pack; k += together) {
            Value *parts[4] = {0};
            build_unpack(expansion->builder, *packed++, element_type(expansion->context, type), parts);
            for (int part = 0; part < together && first + k + part < register_count(type); part++)
                registers_of(expansion, op->results[i])[first + k + part] = parts[part];
        }
    }
}

void expand_assembly(Expansion *expansion, const Op *op)
{
    Context *context = expansion->context;
    int pack = op->attributes.assembly.pack, count = 1;
    if (!is_power_of_two((uint64_t)pack))
        fail_at(context, TILEC_ERROR_UNSUPPORTED, op->span, "pack must be a power of two, not %d", pack);
    LIST(const Type *) held = {0}, types = {0};
    for (int i = 0; i < op->operand_count; i++)
        count = MAX(count, register_count(op->operands[i]->type));
    for (int i = 0; i < op->result_count; i++) {
        const Type *type = op->results[i]->type;
        int together = elements_per_operand(type, pack);
        const Type *packed =
            together == 1 ? element_type(context, type)
                          : scalar_type(context, integer_dtype(together * dtype_bits(type->dtype), false));
        for (int k = 0; k < pack; k += together) {
            LIST_PUSH(context, &types, register_type(context, op, held.count, packed));
            LIST_PUSH(context, &held, packed);
        }
        count = MAX(count, register_count(type));
        define_registers(expansion, op->results[i]);
    }
    for (int first = 0; first < count; first += pack) {
        ValueList operands = pack_assembly_operands(expansion, op, first, types.count);
        OpParts parts = {op->opcode,     operands.count, types.count, 0,
                         operands.items, types.items,    NULL,        op->attributes};
        Value **results =
            COPY_ARRAY(context, Value *, build_op(expansion->builder, parts)->results, types.count);
        for (int i = 0; i < types.count; i++)
            results[i] = resize_bits(expansion->builder, results[i], held.items[i]);
        unpack_assembly_results(expansion, op, first, results);
    }
}

/* ---- Asserting and printing ---- */

void expand_assert(Expansion *expansion, const Op *op)
{
    Value *all = build_bool(expansion->builder, true);
    for (int r = 0; r < register_count(op->operands[0]->type); r++)
        all = build_binary(expansion->builder, OP_AND, all, registers_of(expansion, op->operands[0])[r]);
    build_effect(expansion->builder, OP_ASSERT, VALUES(all), op->attributes);
}

static int decimal_width(int number)
{
    return number < 10 ? 1 : 1 + decimal_width(number / 10);
}

/* Triton's line for an element of an operand, or for no operand if `index` is -1. */
static const char *line_format(Context *context, const Op *op, int index)
{
    Text format = {.context = context};
    text_append(&format, "pid (%_, %_, %_)");
    if (index >= 0) {
        const Type *type = op->operands[index]->type;
        text_append(&format, " idx (");
        for (int axis = 0; axis < type->rank; axis++)
            text_printf(&format, "%s%%%d_", axis > 0 ? ", " : "", decimal_width(type->shape[axis] - 1));
        text_append(&format, ")");
    }
    for (const char *letter = op->attributes.message; *letter != '\0'; letter++)
        text_append_bytes(&format, *letter == '%' ? "%%" : letter, *letter == '%' ? 2 : 1);
    if (op->operand_count > 1)
        text_printf(&format, "(operand %d) ", index);
    text_append(&format, index >= 0 ? "%_" : "");
    return text_string(&format);
}

static void print_operand(Expansion *expansion, const Op *op, int index)
{
    Builder *builder = expansion->builder;
    const Type *type = index >= 0 ? op->operands[index]->type : scalar_type(expansion->context, DTYPE_I32);
    const Layout *layout = layout_in_team(expansion, type);
    Attributes attributes = op->attributes;
    attributes.message = line_format(expansion->context, op, index);
    attributes.hexadecimal &= index >= 0;

    Value *prints = in_combiner(op->parent) ? build_bool(builder, true) : build_is_owner(expansion, layout);
    Block *guarded = build_block(builder, BLOCK_BRANCH);
    for (int r = 0; r < layout_register_count(layout); r++) {
        Value *operands[3 + MAX_RANK + 1];
        int count = 0;
        for (int axis = 0; axis < 3; axis++)
            operands[count++] = build_program_id(builder, axis);
        for (int axis = 0; axis < type->rank; axis++)
            operands[count++] = build_position_part(expansion, layout, r, type_axis_mask(type, axis));
        if (index >= 0)
            operands[count++] = registers_of(expansion, op->operands[index])[r];
        build_effect(builder, OP_PRINT_LINE, count, operands, attributes);
    }
    build_only_if(expansion->builder, prints, guarded);
}

void expand_print(Expansion *expansion, const Op *op)
{
    for (int index = op->operand_count == 0 ? -1 : 0; index < op->operand_count; index++)
        print_operand(expansion, op, index);
}
