/* Instructions that touch no memory: arithmetic, packing, and what the lanes of a warp tell each other. */
#include "base/bits.h"
#include "sim/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void run_nothing(Warp *warp, const Instruction *instruction)
{
    (void)warp;
    (void)instruction;
}

void run_elementwise(Warp *warp, const Instruction *instruction)
{
    const uint64_t *operands[3] = {0};
    for (int i = 0; i < instruction->operand_count; i++)
        operands[i] = operand(warp, instruction, i);
    evaluate_many(instruction->operation, LANES, operands, result(warp, instruction, 0));
}

void run_paired(Warp *warp, const Instruction *instruction)
{
    PairedAttributes paired = instruction->op->attributes.paired;
    Operation operation = {(Opcode)paired.opcode, paired.result, paired.operand};
    int width = dtype_bits(paired.operand);
    Slot halves[2], inputs[3];
    for (int half = 0; half < 2; half++) {
        const uint64_t *operands[3] = {inputs[0].lanes, inputs[1].lanes, inputs[2].lanes};
        if (paired.operand == DTYPE_F32)
            operands[0] = operand(warp, instruction, half);
        for (int i = 0; paired.operand != DTYPE_F32 && i < instruction->operand_count; i++)
            for (int lane = 0; lane < LANES; lane++)
                inputs[i].lanes[lane] =
                    (operand(warp, instruction, i)[lane] >> (half * width)) & low_bits(width);
        evaluate_many(operation, LANES, operands, halves[half].lanes);
    }
    uint64_t *packed = result(warp, instruction, 0);
    for (int lane = 0; lane < LANES; lane++)
        packed[lane] = halves[0].lanes[lane] | halves[1].lanes[lane] << dtype_bits(paired.result);
}

void run_pack(Warp *warp, const Instruction *instruction)
{
    int width = dtype_bits(instruction->op->operands[0]->type->dtype);
    Slot packed = {0};
    for (int i = 0; i < instruction->operand_count; i++) {
        const uint64_t *part = operand(warp, instruction, i);
        for (int lane = 0; lane < LANES; lane++)
            packed.lanes[lane] |= part[lane] << (i * width);
    }
    warp->slots[instruction->results[0]] = packed;
}

void run_unpack(Warp *warp, const Instruction *instruction)
{
    int width = dtype_bits(instruction->op->results[0]->type->dtype);
    const uint64_t *packed = operand(warp, instruction, 0);
    for (int i = 0; i < instruction->result_count; i++) {
        uint64_t *part = result(warp, instruction, i);
        for (int lane = 0; lane < LANES; lane++)
            part[lane] = (packed[lane] >> (i * width)) & low_bits(width);
    }
}

static void give_all(Warp *warp, const Instruction *instruction, uint64_t bits)
{
    uint64_t *lanes = result(warp, instruction, 0);
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = bits;
}

void run_thread_index(Warp *warp, const Instruction *instruction)
{
    const int *threads = warp->machine->program->function->block.threads;
    int axis = instruction->op->attributes.axis, stride = 1;
    for (int inner = 0; inner < axis; inner++)
        stride *= MAX(threads[inner], 1);
    uint64_t *lanes = result(warp, instruction, 0);
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (uint64_t)((warp->index * LANES + lane) / stride % MAX(threads[axis], 1));
}

void run_program_id(Warp *warp, const Instruction *instruction)
{
    give_all(warp, instruction, (uint64_t)warp->block->id[instruction->op->attributes.axis]);
}

void run_program_count(Warp *warp, const Instruction *instruction)
{
    give_all(warp, instruction, (uint64_t)warp->machine->launch->grid[instruction->op->attributes.axis]);
}

void run_space_base(Warp *warp, const Instruction *instruction)
{
    give_all(warp, instruction, 0);
}

static int source_lane(ShuffleKind kind, int lane, int amount)
{
    switch (kind) {
    case SHUFFLE_XOR:
        return lane ^ amount;
    case SHUFFLE_UP:
        return lane >= amount ? lane - amount : lane;
    case SHUFFLE_DOWN:
        return lane + amount < LANES ? lane + amount : lane;
    default:
        return amount;
    }
}

void run_shuffle(Warp *warp, const Instruction *instruction)
{
    const uint64_t *values = operand(warp, instruction, 0), *amounts = operand(warp, instruction, 1);
    uint64_t *shuffled = result(warp, instruction, 0);
    for (int lane = 0; lane < LANES; lane++)
        shuffled[lane] =
            values[source_lane(instruction->op->attributes.shuffle, lane, (int)(amounts[lane] % LANES))];
}

void run_ballot(Warp *warp, const Instruction *instruction)
{
    give_all(warp, instruction, lanes_where(warp, operand(warp, instruction, 0)));
}

void run_warp_reduce(Warp *warp, const Instruction *instruction)
{
    PairedAttributes paired = instruction->op->attributes.paired;
    Operation operation = {(Opcode)paired.opcode, paired.result, paired.operand};
    uint64_t total = identity_bits(operation.opcode, operation.result);
    FOR_EACH_LANE (lane, warp->active) {
        total = evaluate(operation, (uint64_t[]){total, operand(warp, instruction, 0)[lane]});
    }
    give_all(warp, instruction, total);
}

void run_elect(Warp *warp, const Instruction *instruction)
{
    give_all(warp, instruction, 0);
    result(warp, instruction, 0)[0] = 1;
}

void run_assert(Warp *warp, const Instruction *instruction)
{
    uint32_t failing = warp->active & ~lanes_where(warp, operand(warp, instruction, 0));
    if (failing != 0)
        fail_in_lane(warp, instruction, (uint32_t)__builtin_ctz(failing), "assertion failed: %s",
                     instruction->op->attributes.message);
}

/* Prints one of the conversions that instruction selection writes, and returns its last character. */
static const char *print_conversion(Text *line, const char *conversion, uint64_t bits)
{
    char *end;
    int width = (int)strtol(conversion + 1, &end, 10);
    end += strspn(end, "l");
    if (*end == 'f')
        text_printf(line, "%*f", width, bits_to_double(DTYPE_F64, bits));
    else if (*end == 'x')
        text_printf(line, "%0*" PRIx64, width, bits);
    else
        text_printf(line, *end == 'd' ? "%*" PRId64 : "%*" PRIu64, width, bits);
    return end;
}

void run_printf(Warp *warp, const Instruction *instruction)
{
    const SimLaunch *launch = warp->machine->launch;
    FOR_EACH_LANE (lane, launch->print != NULL ? warp->active : 0) {
        Text line = {.context = warp->machine->context};
        int next = 0;
        for (const char *at = instruction->op->attributes.message; *at != '\0'; at++) {
            if (at[0] == '%' && at[1] != '%')
                at = print_conversion(&line, at, operand(warp, instruction, next++)[lane]);
            else
                text_append_bytes(&line, at[0] == '%' ? ++at : at, 1);
        }
        launch->print(launch->print_state, text_string(&line));
    }
}
