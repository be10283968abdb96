/* The type rules and the printed attributes of the ops in thread_ops.h. */
#include "base/bits.h"
#include "ir/rules.h"

static int bits_of(const Value *value)
{
    return dtype_bits(value->type->dtype);
}

static void check_parts(Context *context, const Op *op, const Value *whole, int count, Value *const *parts)
{
    REQUIRE(count == 2 || count == 4);
    for (int i = 0; i < count; i++)
        REQUIRE(type_is_scalar(parts[i]->type) && bits_of(parts[i]) * count == bits_of(whole));
}

void check_pack(Context *context, const Op *op)
{
    check_parts(context, op, op->results[0], op->operand_count, op->operands);
}

void check_unpack(Context *context, const Op *op)
{
    check_parts(context, op, op->operands[0], op->result_count, op->results);
}

void check_thread_access(Context *context, const Op *op)
{
    int count = op->operand_count - 2;
    REQUIRE(count > 0 && is_power_of_two((uint64_t)count));
    REQUIRE(bits_of(op->operands[0]) == (op->attributes.access.space == SPACE_GLOBAL ? 64 : 32));
    REQUIRE(op->operands[1]->type->dtype == DTYPE_BOOL);
    REQUIRE(op->result_count == (op->opcode == OP_WRITE ? 0 : count));
    int bits = bits_of(op->operands[2]);
    REQUIRE(bits >= 8 && bits * count <= 128);
    for (int i = 0; i < count; i++)
        REQUIRE(bits_of(op->operands[2 + i]) == bits &&
                (op->opcode == OP_WRITE || bits_of(op->results[i]) == bits));
}

void check_shuffle(Context *context, const Op *op)
{
    REQUIRE(bits_of(op->operands[0]) == 32 && bits_of(op->operands[1]) == 32);
    REQUIRE(op->results[0]->type == op->operands[0]->type);
}

void check_passes_through(Context *context, const Op *op)
{
    REQUIRE(op->result_count == op->operand_count);
    for (int i = 0; i < op->result_count; i++)
        REQUIRE(op->results[i]->type->dtype == op->operands[i]->type->dtype);
}

void check_tensor_core_dot(Context *context, const Op *op)
{
    const Type *a = op->operands[0]->type, *b = op->operands[1]->type, *c = op->operands[2]->type;
    int rows = c->rank - 2, columns = c->rank - 1;
    REQUIRE(a->layout != NULL && b->layout != NULL && c->layout != NULL && op->results[0]->type == c);
    REQUIRE(a->rank == c->rank && b->rank == c->rank && a->shape[columns] == b->shape[rows]);
    REQUIRE(a->shape[rows] == c->shape[rows] && b->shape[columns] == c->shape[columns]);
    REQUIRE(c->dtype == (dtype_is_float(a->dtype) ? DTYPE_F32 : DTYPE_I32));
    REQUIRE((b->kind == TYPE_BUFFER) == (op->opcode == OP_WARPGROUP_DOT));
}

void describe_paired(Text *text, const Op *op)
{
    PairedAttributes paired = op->attributes.paired;
    text_printf(text, " %s %s", op_info[paired.opcode].text, dtype_info[paired.operand].text);
    if (paired.result != paired.operand)
        text_printf(text, " to %s", dtype_info[paired.result].text);
}

void describe_access(Text *text, const Op *op)
{
    static const char *const spaces[] = {"global", "shared", "local"};
    AccessAttributes access = op->attributes.access;
    text_printf(text, " %s%s", spaces[access.space], access.transposed ? " transposed" : "");
    if (access.offset != 0)
        text_printf(text, " offset=%d", access.offset);
    if (access.bytes != 0)
        text_printf(text, " bytes=%d", access.bytes);
    (op->opcode == OP_UPDATE ? describe_atomic : describe_memory)(text, op);
}

void describe_shuffle(Text *text, const Op *op)
{
    static const char *const kinds[] = {" xor", " index", " up", " down"};
    text_append(text, kinds[op->attributes.shuffle]);
}

void describe_sync(Text *text, const Op *op)
{
    static const char *const queues[] = {" copies", " products", " bulk_stores"};
    SyncAttributes sync = op->attributes.sync;
    if (op->opcode == OP_COMMIT || op->opcode == OP_WAIT)
        text_append(text, queues[sync.queue]);
    if (sync.count != 0)
        text_printf(text, " count=%d", sync.count);
    if (sync.bytes != 0)
        text_printf(text, " bytes=%d", sync.bytes);
    if (sync.reduces)
        text_printf(text, " atomic=%d", sync.atomic);
    text_append(text, sync.only_arrives ? " only_arrives" : "");
    text_append(text, sync.until_written ? " until_written" : "");
    text_append(text, sync.for_each_warp ? " for_each_warp" : "");
}

void describe_product(Text *text, const Op *op)
{
    ProductAttributes product = op->attributes.product;
    text_printf(text, " %s%s %s%s", dtype_info[product.a].text, product.transposed_a ? " transposed" : "",
                dtype_info[product.b].text, product.transposed_b ? " transposed" : "");
}

void describe_tensor_map(Text *text, const Op *op)
{
    TensorMapFormat format = op->attributes.tensor_map;
    text_append(text, " ");
    for (int axis = 0; axis < format.rank; axis++)
        text_printf(text, "%dx", format.box[axis]);
    text_printf(text, "%s swizzle=%d%s", dtype_info[format.dtype].text, format.swizzle_bytes,
                format.pads_with_nan ? " pads_with_nan" : "");
}
