/* Loads, stores and atomics. Lanes take their turns in row-major order. */
#include "base/bits.h"
#include "interp/machine.h"

/* An access of any kind, lane by lane. */
typedef struct Lanes {
    Opcode opcode;    /* not that of a block op */
    const Type *type; /* of the values */
    size_t count;
    const uint64_t *addresses, *mask, *values, *expected;
    uint64_t *results; /* NULL if the op has none */
} Lanes;

static void look_for_races(Machine *machine, const Op *op, Lanes lanes)
{
    if ((lanes.opcode != OP_LOAD && lanes.opcode != OP_STORE) || op->attributes.memory.is_volatile) {
        races_synchronize(machine);
        return;
    }
    for (size_t i = 0; i < lanes.count; i++) {
        if (lanes.mask[i] == 0)
            continue;
        uint64_t old = read_element(lanes.type->dtype, (void *)(uintptr_t)lanes.addresses[i]);
        races_note(machine, op, lanes.type, i, lanes.addresses[i],
                   lanes.opcode == OP_STORE && old != lanes.values[i]);
    }
}

static void access_lanes(Machine *machine, const Op *op, Lanes lanes)
{
    DType dtype = lanes.type->dtype;
    if (machine->races != NULL)
        look_for_races(machine, op, lanes);
    for (size_t i = 0; i < lanes.count; i++) {
        void *address = (void *)(uintptr_t)lanes.addresses[i];
        uint64_t old = 0;
        if (lanes.opcode == OP_LOAD) {
            old = lanes.mask[i] != 0 ? read_element(dtype, address) : lanes.values[i];
        } else if (lanes.mask[i] != 0 && lanes.opcode == OP_STORE) {
            write_element(dtype, address, lanes.values[i]);
        } else if (lanes.mask[i] != 0) {
            old = read_element(dtype, address);
            if (lanes.opcode == OP_ATOMIC)
                write_element(dtype, address,
                              evaluate_atomic(op->attributes.memory.atomic, dtype, old, lanes.values[i]));
            else if (old == lanes.expected[i])
                write_element(dtype, address, lanes.values[i]);
        }
        if (lanes.results != NULL)
            lanes.results[i] = old;
    }
}

void interpret_access(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    access_lanes(machine, op,
                 (Lanes){
                     .opcode = op->opcode,
                     .type = op->operands[2]->type,
                     .count = count_of(machine, op->operands[0]),
                     .addresses = operand_of(machine, step, 0),
                     .mask = operand_of(machine, step, 1),
                     .values = operand_of(machine, step, 2),
                     .expected = op->operand_count > 3 ? operand_of(machine, step, 3) : NULL,
                     .results = op->result_count > 0 ? result_of(machine, step, 0) : NULL,
                 });
}

/* Starts from one lane, and for each axis, innermost first, repeats the lanes so far along it. */
static void locate_block(const Machine *machine, const Op *op, const Type *type, uint64_t *addresses,
                         uint64_t *mask)
{
    BlockAccess access = block_access_of(op);
    addresses[0] = *tile_of(machine, access.base);
    mask[0] = true;
    size_t inner = 1;
    for (int axis = access.rank - 1; axis >= 0; inner *= (size_t)type->shape[axis--]) {
        bool is_checked = (op->attributes.memory.checked_axes >> axis & 1) != 0;
        int64_t extent = (int64_t)*tile_of(machine, access.extents[axis]);
        uint64_t stride = *tile_of(machine, access.strides[axis]) * (uint64_t)dtype_bytes(type->dtype);
        for (size_t along = (size_t)type->shape[axis]; along-- > 0;) {
            uint64_t index = *tile_of(machine, access.offsets[axis]) + along;
            bool exists = !is_checked || ((int64_t)index >= 0 && (int64_t)index < extent);
            for (size_t i = 0; i < inner; i++) {
                addresses[along * inner + i] = addresses[i] + index * stride;
                mask[along * inner + i] = mask[i] != 0 && exists;
            }
        }
    }
}

void interpret_block_access(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    bool is_load = op->opcode == OP_BLOCK_LOAD;
    const Value *value = block_access_of(op).value, *tile = is_load ? op->results[0] : value;
    size_t count = count_of(machine, tile);
    uint64_t *addresses = borrow_tile(machine, 2 * count), *mask = addresses + count;
    locate_block(machine, op, tile->type, addresses, mask);
    for (size_t i = 0; is_load && i < count; i++)
        tile_of(machine, tile)[i] = *tile_of(machine, value);
    access_lanes(machine, op,
                 (Lanes){
                     .opcode = is_load                        ? OP_LOAD
                               : op->opcode == OP_BLOCK_STORE ? OP_STORE
                                                              : OP_ATOMIC,
                     .type = tile->type,
                     .count = count,
                     .addresses = addresses,
                     .mask = mask,
                     .values = tile_of(machine, tile),
                     .results = op->result_count > 0 ? result_of(machine, step, 0) : NULL,
                 });
    return_tile(machine, addresses, 2 * count);
}

void interpret_scratch(Machine *machine, const Step *step)
{
    enum { ALIGNMENT = 64 };
    char *memory = map_get_pointer(&machine->scratch, step);
    if (memory == NULL) {
        memory = NEW_ARRAY(machine->context, char, step->op->attributes.bytes + ALIGNMENT);
        map_put_pointer(machine->context, &machine->scratch, step, memory);
    }
    *result_of(machine, step, 0) = (uint64_t)round_up((int64_t)(uintptr_t)memory, ALIGNMENT);
}
