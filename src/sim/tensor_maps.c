/* TMA: copies of a box between a tensor and shared memory, where it lies densely, but for the swizzle. A map
 * is a `TensorMap` here, in the bytes that would hold the driver's encoding. */
#include "ir/hardware.h"
#include "sim/machine.h"

#include <math.h>
#include <string.h>

enum { PIECE_BYTES = 16, BOX_ALIGNMENT = 128 };

_Static_assert(sizeof(TensorMap) <= TENSOR_MAP_BYTES, "a map must fit where the kernel keeps it");

typedef struct BoxCopy {
    Warp *warp;
    const Instruction *instruction;
    uint32_t lane;
    TensorMap map;
    int64_t corner[TENSOR_MAP_MAX_RANK];
    uint32_t shared;
    int element_bytes, bytes;
} BoxCopy;

void run_write_tensor_map(Warp *warp, const Instruction *instruction)
{
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        uint64_t operands[1 + 2 * TENSOR_MAP_MAX_RANK] = {0};
        for (int i = 2; i < instruction->operand_count; i++)
            operands[i - 2] = operand(warp, instruction, i)[lane];
        TensorMap map = tensor_map_of(instruction->op->attributes.tensor_map, operands);
        uint64_t address = operand(warp, instruction, 0)[lane];
        memcpy(global_bytes(warp, instruction, lane, address, TENSOR_MAP_BYTES, 64), &map, sizeof map);
    }
}

/* What the hardware or the driver would refuse, or NULL. */
static const char *fault_of(const BoxCopy *copy)
{
    const TensorMap *map = &copy->map;
    int last = map->format.rank - 1, row_bytes = map->format.box[last] * copy->element_bytes;
    if (map->base % PIECE_BYTES != 0)
        return "the tensor's address is not a multiple of 16";
    for (int axis = 0; axis <= last; axis++) {
        if (axis < last && (map->stride_bytes[axis] % PIECE_BYTES != 0 || map->stride_bytes[axis] >> 40 != 0))
            return "a stride is negative, or not a multiple of 16 bytes";
        if (map->format.box[axis] > LONGEST_BOX)
            return "the box is longer than 256";
        if (copy->instruction->op->opcode == OP_TENSOR_STORE && copy->corner[axis] < 0)
            return "a store starts at a negative coordinate";
    }
    if (row_bytes % PIECE_BYTES != 0 ||
        (map->format.swizzle_bytes != 0 && row_bytes != map->format.swizzle_bytes))
        return "the box's rows are not a multiple of 16 bytes, or not as long as the swizzle";
    return copy->corner[last] * copy->element_bytes % PIECE_BYTES != 0
               ? "the last coordinate is not a multiple of 16 bytes"
               : NULL;
}

static BoxCopy start_copy(Warp *warp, const Instruction *instruction, uint32_t lane)
{
    BoxCopy copy = {warp, instruction, lane, .shared = (uint32_t)operand(warp, instruction, 0)[lane]};
    memcpy(&copy.map, (const void *)(uintptr_t)operand(warp, instruction, 2)[lane], /* NOLINT(*-int-to-ptr) */
           sizeof copy.map);
    copy.bytes = copy.element_bytes = dtype_bytes(copy.map.format.dtype);
    for (int axis = 0; axis < copy.map.format.rank; axis++) {
        copy.corner[axis] = (int32_t)operand(warp, instruction, 3 + axis)[lane];
        copy.bytes *= copy.map.format.box[axis];
    }
    const char *fault = fault_of(&copy);
    if (fault != NULL)
        fail_in_lane(warp, instruction, lane, "TMA cannot make this copy: %s", fault);
    shared_bytes(warp, instruction, lane, copy.shared, copy.bytes, BOX_ALIGNMENT);
    return copy;
}

/* The tensor's bytes for the 16 at `offset` in the box. Returns how many of them, from the first, exist. */
static int piece_in_tensor(const BoxCopy *copy, int offset, char **piece)
{
    const TensorMap *map = &copy->map;
    uint64_t address = map->base, left_in_row = 0;
    for (int axis = map->format.rank - 1, index = offset / copy->element_bytes; axis >= 0; axis--) {
        uint64_t coordinate = (uint64_t)(copy->corner[axis] + index % map->format.box[axis]);
        index /= map->format.box[axis];
        if (coordinate >= map->extents[axis])
            return 0;
        bool is_last = axis == map->format.rank - 1;
        address += coordinate * (is_last ? (uint64_t)copy->element_bytes : map->stride_bytes[axis]);
        if (is_last)
            left_in_row = (map->extents[axis] - coordinate) * (uint64_t)copy->element_bytes;
    }
    int size = left_in_row < PIECE_BYTES ? (int)left_in_row : PIECE_BYTES;
    *piece = global_bytes(copy->warp, copy->instruction, copy->lane, address, size, PIECE_BYTES);
    return size;
}

static void load_box(const BoxCopy *copy, MBarrier *barrier)
{
    Warp *warp = copy->warp;
    TensorMapFormat format = copy->map.format;
    char padding[PIECE_BYTES] = {0};
    for (int at = 0; format.pads_with_nan && at < PIECE_BYTES; at += copy->element_bytes)
        write_element(format.dtype, padding + at, double_to_bits(format.dtype, NAN));
    Access access = stamp_bulk_load(warp, copy->instruction, barrier);
    note_write(&warp->block->races, warp->knowledge, access, copy->shared, copy->bytes, false);
    for (int offset = 0; offset < copy->bytes; offset += PIECE_BYTES) {
        uint32_t address = swizzle_address(copy->shared + (uint32_t)offset, format.swizzle_bytes);
        char *to = shared_bytes(warp, copy->instruction, copy->lane, address, PIECE_BYTES, 1),
             *from = padding;
        int size = piece_in_tensor(copy, offset, &from);
        memcpy(to, padding, PIECE_BYTES);
        memcpy(to, from, (size_t)size);
    }
    complete_bytes(warp, copy->instruction, barrier, copy->bytes);
}

void run_tensor_load(Warp *warp, const Instruction *instruction)
{
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        BoxCopy copy = start_copy(warp, instruction, lane);
        uint64_t barrier = operand(warp, instruction, instruction->operand_count - 1)[lane];
        load_box(&copy, find_mbarrier(warp, instruction, lane, barrier));
    }
}

static void store_box(const BoxCopy *copy)
{
    Warp *warp = copy->warp;
    SyncAttributes sync = copy->instruction->op->attributes.sync;
    DType dtype = copy->map.format.dtype;
    note_read(&warp->block->races, warp->knowledge, stamp(warp, copy->instruction, copy->lane, BY_BULK_STORE),
              copy->shared, copy->bytes);
    for (int offset = 0; offset < copy->bytes; offset += PIECE_BYTES) {
        uint32_t address = swizzle_address(copy->shared + (uint32_t)offset, copy->map.format.swizzle_bytes);
        char data[PIECE_BYTES], *to = NULL;
        memcpy(data, shared_bytes(warp, copy->instruction, copy->lane, address, PIECE_BYTES, 1), PIECE_BYTES);
        int size = piece_in_tensor(copy, offset, &to);
        for (int at = 0; sync.reduces && at < size; at += copy->element_bytes)
            write_element(dtype, data + at,
                          evaluate_atomic(sync.atomic, dtype, read_element(dtype, to + at),
                                          read_element(dtype, data + at)));
        if (size > 0)
            store_bytes(warp->machine, to, data, size);
    }
}

void run_tensor_store(Warp *warp, const Instruction *instruction)
{
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        BoxCopy copy = start_copy(warp, instruction, lane);
        store_box(&copy);
    }
}
