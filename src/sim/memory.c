/* Loads, stores, atomics and copies. Each is checked for its bounds and alignment, and in shared memory for
 * races. Elements are taken from and put into memory as a little-endian machine does, which a GPU is. */
#include "base/bits.h"
#include "sim/machine.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_MAPPED_ADDRESS = 4096, MATRIX_ROW_BYTES = 16 };

static void check_alignment(const Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address,
                            int alignment)
{
    if (address & (uint64_t)(alignment - 1))
        fail_in_lane(warp, instruction, lane,
                     "misaligned access: address 0x%" PRIx64 " is not a multiple of %d", address, alignment);
}

static bool range_holds(SimRange range, uint64_t address, int size)
{
    return address >= range.begin && address < range.end && range.end - address >= (uint64_t)size;
}

static bool is_in_some_range(Machine *machine, uint64_t address, int size)
{
    for (int i = 0; i < machine->launch->range_count; i++) {
        machine->last_range = machine->launch->ranges[i];
        if (range_holds(machine->last_range, address, size))
            return true;
    }
    return machine->launch->range_count == 0 && address >= FIRST_MAPPED_ADDRESS;
}

char *global_bytes(const Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address,
                   int size, int alignment)
{
    check_alignment(warp, instruction, lane, address, alignment);
    if (!range_holds(warp->machine->last_range, address, size) &&
        !is_in_some_range(warp->machine, address, size))
        fail_in_lane(warp, instruction, lane,
                     "out of bounds: the %d bytes at 0x%" PRIx64 " lie in no argument", size, address);
    return (
        char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): the kernel's addresses are ours */
}

static void check_offset(const Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t offset,
                         int size, int limit, const char *space)
{
    if (offset + (uint64_t)size > (uint64_t)limit)
        fail_in_lane(warp, instruction, lane, "out of bounds: byte %d of %s memory, which has %d",
                     (int32_t)offset, space, limit);
}

char *shared_bytes(const Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address,
                   int size, int alignment)
{
    check_offset(warp, instruction, lane, address, size, warp->machine->program->function->block.shared_bytes,
                 "shared");
    check_alignment(warp, instruction, lane, address, alignment);
    return warp->block->shared + address;
}

/* Where a lane's access to `size` bytes lands. */
static char *locate(const Warp *warp, const Instruction *instruction, uint32_t lane, Space space, int size)
{
    uint64_t address =
        operand(warp, instruction, 0)[lane] + (uint64_t)instruction->op->attributes.access.offset;
    if (space == SPACE_GLOBAL)
        return global_bytes(warp, instruction, lane, address, size, size);
    if (space == SPACE_SHARED)
        return shared_bytes(warp, instruction, lane, (uint32_t)address, size, size);
    int limit = warp->machine->program->function->block.local_bytes;
    check_offset(warp, instruction, lane, (uint32_t)address, size, limit, "local");
    check_alignment(warp, instruction, lane, address, size);
    return warp->local + (size_t)lane * (size_t)limit + (uint32_t)address;
}

bool store_bytes(Machine *machine, char *to, const void *from, int size)
{
    if (memcmp(to, from, (size_t)size) == 0)
        return false;
    memcpy(to, from, (size_t)size);
    machine->changes++;
    return true;
}

static void read_shared(Warp *warp, Access access, const char *from, int size)
{
    note_read(&warp->block->races, warp->knowledge, access, (uint32_t)(from - warp->block->shared), size);
}

static void write_shared(Warp *warp, Access access, char *to, const void *from, int size)
{
    bool changed = store_bytes(warp->machine, to, from, size);
    note_write(&warp->block->races, warp->knowledge, access, (uint32_t)(to - warp->block->shared), size,
               !changed);
}

void run_read(Warp *warp, const Instruction *instruction)
{
    Space space = instruction->op->attributes.access.space;
    DType dtype = instruction->op->results[0]->type->dtype;
    int count = instruction->result_count, bytes = dtype_bytes(dtype);
    uint32_t lanes = lanes_where(warp, operand(warp, instruction, 1));
    for (int i = 0; i < count && lanes != UINT32_MAX; i++)
        memcpy(result(warp, instruction, i), operand(warp, instruction, 2 + i), sizeof(Slot));
    FOR_EACH_LANE (lane, lanes) {
        const char *from = locate(warp, instruction, lane, space, count * bytes);
        if (space == SPACE_SHARED)
            read_shared(warp, stamp(warp, instruction, lane, BY_THREADS), from, count * bytes);
        for (int i = 0; i < count; i++, from += bytes)
            result(warp, instruction, i)[lane] = read_element(dtype, from);
    }
}

static void write_in_space(Warp *warp, const Instruction *instruction, uint32_t lane, char *to,
                           const char *from, int size)
{
    if (instruction->op->attributes.access.space != SPACE_SHARED) {
        store_bytes(warp->machine, to, from, size);
        return;
    }
    Access access = stamp(warp, instruction, lane, BY_THREADS);
    access.is_atomic = instruction->result_count > 0;
    write_shared(warp, access, to, from, size);
}

void run_write(Warp *warp, const Instruction *instruction)
{
    DType dtype = instruction->op->operands[2]->type->dtype;
    int count = instruction->operand_count - 2, bytes = dtype_bytes(dtype);
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        char data[16], *end = data;
        for (int i = 0; i < count; i++, end += bytes)
            write_element(dtype, end, operand(warp, instruction, 2 + i)[lane]);
        char *to = locate(warp, instruction, lane, instruction->op->attributes.access.space, count * bytes);
        write_in_space(warp, instruction, lane, to, data, count * bytes);
    }
}

void run_update(Warp *warp, const Instruction *instruction)
{
    const Op *op = instruction->op;
    bool swaps = op->opcode == OP_SWAP || op->opcode == OP_COMPARE_AND_SWAP;
    DType dtype = op->results[0]->type->dtype;
    int count = instruction->result_count, bytes = dtype_bytes(dtype);
    for (int i = 0; i < count; i++)
        memset(result(warp, instruction, i), 0, sizeof(Slot));
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        char data[16], *place = locate(warp, instruction, lane, op->attributes.access.space, count * bytes);
        for (int i = 0, at = 0; i < count; i++, at += bytes) {
            uint64_t old = read_element(dtype, place + at), given = operand(warp, instruction, 2 + i)[lane];
            result(warp, instruction, i)[lane] = old;
            if (swaps)
                write_element(dtype, data + at, old == operand(warp, instruction, 3)[lane] ? given : old);
            else
                write_element(dtype, data + at,
                              evaluate_atomic(op->attributes.memory.atomic, dtype, old, given));
        }
        write_in_space(warp, instruction, lane, place, data, count * bytes);
    }
}

void run_copy(Warp *warp, const Instruction *instruction)
{
    int size = instruction->op->attributes.access.bytes;
    int unit = instruction->op->operands[2]->type->dtype == DTYPE_BOOL ? size : 1;
    FOR_EACH_LANE (lane, warp->active) {
        char data[16] = {0};
        int live = MIN(size, unit * (int)operand(warp, instruction, 2)[lane]);
        if (live > 0)
            memcpy(data,
                   global_bytes(warp, instruction, lane, operand(warp, instruction, 1)[lane], live, size),
                   (size_t)live);
        write_shared(warp, stamp(warp, instruction, lane, BY_COPY),
                     locate(warp, instruction, lane, SPACE_SHARED, size), data, size);
    }
}

/* Which lane holds an element of a matrix in memory, and in which half of its word. */
static void place_in_warp(const Instruction *instruction, int row, int column, int *lane, int *shift)
{
    bool transposed = instruction->op->attributes.access.transposed;
    int major = transposed ? column : row, minor = transposed ? row : column;
    *lane = 4 * major + minor / 2;
    *shift = 16 * (minor % 2);
}

void run_read_matrix(Warp *warp, const Instruction *instruction)
{
    for (int matrix = 0; matrix < instruction->result_count; matrix++) {
        uint64_t *words = memset(result(warp, instruction, matrix), 0, sizeof(Slot));
        for (int row = 0; row < 8; row++) {
            uint32_t namer = (uint32_t)(8 * matrix + row);
            const char *from = locate(warp, instruction, namer, SPACE_SHARED, MATRIX_ROW_BYTES);
            read_shared(warp, stamp(warp, instruction, SEVERAL_LANES, BY_THREADS), from, MATRIX_ROW_BYTES);
            uint16_t halves[8];
            memcpy(halves, from, sizeof halves);
            for (int column = 0, lane, shift; column < 8; column++) {
                place_in_warp(instruction, row, column, &lane, &shift);
                words[lane] |= (uint64_t)halves[column] << shift;
            }
        }
    }
}

void run_write_matrix(Warp *warp, const Instruction *instruction)
{
    for (int matrix = 0; matrix < instruction->operand_count - 1; matrix++) {
        const uint64_t *words = operand(warp, instruction, 1 + matrix);
        for (int row = 0; row < 8; row++) {
            uint16_t halves[8];
            for (int column = 0, lane, shift; column < 8; column++) {
                place_in_warp(instruction, row, column, &lane, &shift);
                halves[column] = (uint16_t)(words[lane] >> shift);
            }
            char *to =
                locate(warp, instruction, (uint32_t)(8 * matrix + row), SPACE_SHARED, MATRIX_ROW_BYTES);
            write_shared(warp, stamp(warp, instruction, SEVERAL_LANES, BY_THREADS), to, halves,
                         MATRIX_ROW_BYTES);
        }
    }
}
