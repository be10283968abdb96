/* Runs programs, blocks, branches and loops. */
#include "base/bits.h"
#include "interp/machine.h"

#include <inttypes.h>
#include <string.h>

uint64_t *borrow_tile(Machine *machine, size_t count)
{
    uint64_t **chain = &machine->unused[log2_of(count)], *tile = *chain;
    if (tile == NULL)
        return NEW_ARRAY(machine->context, uint64_t, count);
    memcpy((void *)chain, tile, sizeof *chain);
    return tile;
}

void return_tile(Machine *machine, uint64_t *tile, size_t count)
{
    uint64_t **chain = &machine->unused[log2_of(count)];
    memcpy(tile, (void *)chain, sizeof *chain);
    *chain = tile;
}

static void make_room(Machine *machine, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        machine->tiles[values[i]->id] = borrow_tile(machine, count_of(machine, values[i]));
}

/* Passes over the values of other blocks, and any that is named twice. */
static void release(Machine *machine, const Block *block, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (value_block(values[i]) == block && tile_of(machine, values[i]) != NULL) {
            return_tile(machine, tile_of(machine, values[i]), count_of(machine, values[i]));
            machine->tiles[values[i]->id] = NULL;
        }
    }
}

void enter_block(Machine *machine, const Block *block)
{
    make_room(machine, block->arguments.items, block->arguments.count);
}

void run_steps(Machine *machine, const StepList *steps)
{
    for (int i = 0; i < steps->count; i++) {
        const Step *step = &steps->items[i];
        make_room(machine, step->op->results, step->op->result_count);
        step->action(machine, step);
        release(machine, step->op->parent, step->dying.items, step->dying.count);
    }
}

void leave_block(Machine *machine, const Block *block)
{
    release(machine, block, block->arguments.items, block->arguments.count);
    release(machine, block, block_yield(block)->operands, block_yield(block)->operand_count);
}

static void copy_values(Machine *machine, Value *const *to, Value *const *from, int count)
{
    for (int i = 0; i < count; i++)
        memcpy(tile_of(machine, to[i]), tile_of(machine, from[i]),
               count_of(machine, to[i]) * sizeof(uint64_t));
}

void interpret_if(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    int taken = *operand_of(machine, step, 0) != 0 ? 0 : 1;
    run_steps(machine, &step->blocks[taken]);
    copy_values(machine, op->results, block_yield(op->blocks[taken])->operands, op->result_count);
    leave_block(machine, op->blocks[taken]);
}

/* Between iterations, a loop keeps its carried values in its results. */
void interpret_for(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    const Block *body = op->blocks[0];
    copy_values(machine, op->results, op->operands + 1, op->result_count);
    for (uint64_t index = 0; index < *operand_of(machine, step, 0); index++) {
        enter_block(machine, body);
        *tile_of(machine, body->arguments.items[0]) = index;
        copy_values(machine, body->arguments.items + 1, op->results, op->result_count);
        run_steps(machine, &step->blocks[0]);
        copy_values(machine, op->results, block_yield(body)->operands, op->result_count);
        leave_block(machine, body);
    }
}

void interpret_repeat(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    const Block *body = op->blocks[0];
    copy_values(machine, op->results, op->operands, op->result_count);
    for (bool again = true; again;) {
        enter_block(machine, body);
        copy_values(machine, body->arguments.items, op->results, op->result_count);
        run_steps(machine, &step->blocks[0]);
        again = *tile_of(machine, block_yield(body)->operands[0]) != 0;
        copy_values(machine, op->results, block_yield(body)->operands + 1, op->result_count);
        leave_block(machine, body);
    }
}

void interpret_nothing(Machine *machine, const Step *step)
{
    (void)machine;
    (void)step;
}

void interpret_assert(Machine *machine, const Step *step)
{
    const Value *claim = step->op->operands[0];
    for (size_t i = 0; i < count_of(machine, claim); i++) {
        if (tile_of(machine, claim)[i] != 0)
            continue;
        Text lane = {.context = machine->context};
        print_coordinates(&lane, claim->type, i, false);
        const int *id = machine->program_id;
        fail_at(machine->context, TILEC_ERROR_KERNEL, step->op->span,
                "assertion failed in program (%d, %d, %d), lane (%s): %s", id[0], id[1], id[2],
                text_string(&lane), step->op->attributes.message);
    }
}

static Text *start_line(Machine *machine)
{
    const int *id = machine->program_id;
    machine->line.length = 0;
    text_printf(&machine->line, "pid (%d, %d, %d)", id[0], id[1], id[2]);
    return &machine->line;
}

static void print_element(Text *line, DType dtype, uint64_t bits, bool hexadecimal)
{
    if (hexadecimal || dtype == DTYPE_POINTER)
        text_printf(line, "0x%0*" PRIx64, hexadecimal ? dtype_bits(dtype) / 4 : 1, bits);
    else if (dtype_is_float(dtype))
        text_printf(line, "%f", bits_to_double(dtype, bits));
    else if (dtype_is_signed(dtype))
        text_printf(line, "%" PRId64, bits_to_integer(dtype, bits));
    else
        text_printf(line, "%" PRIu64, bits);
}

/* The lines are those that Triton prints. */
void interpret_print(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    const InterpLaunch *launch = machine->launch;
    if (launch->print == NULL)
        return;
    if (op->operand_count == 0) {
        text_append(start_line(machine), op->attributes.message);
        launch->print(launch->print_state, text_string(&machine->line));
    }
    for (int index = 0; index < op->operand_count; index++) {
        const Value *value = op->operands[index];
        for (size_t i = 0; i < count_of(machine, value); i++) {
            Text *line = start_line(machine);
            text_append(line, " idx (");
            print_coordinates(line, value->type, i, true);
            text_printf(line, ")%s", op->attributes.message);
            if (op->operand_count > 1)
                text_printf(line, "(operand %d) ", index);
            print_element(line, value->type->dtype, tile_of(machine, value)[i], op->attributes.hexadecimal);
            launch->print(launch->print_state, text_string(line));
        }
    }
}

void interp_run(Context *context, const InterpProgram *program, const InterpLaunch *launch)
{
    const Block *body = program->function->body;
    Machine machine = {.context = context, .program = program, .launch = launch, .line.context = context};
    machine.tiles = NEW_ARRAY(context, uint64_t *, program->function->value_count);
    machine.races = launch->watch_count > 0 ? races_create(context) : NULL;
    enter_block(&machine, body);
    for (int i = 0; i < body->arguments.count; i++) {
        const Value *parameter = body->arguments.items[i];
        *tile_of(&machine, parameter) = launch->arguments[i] & low_bits(dtype_bits(parameter->type->dtype));
    }
    int *id = machine.program_id;
    for (id[2] = 0; id[2] < launch->grid[2]; id[2]++)
        for (id[1] = 0; id[1] < launch->grid[1]; id[1]++)
            for (id[0] = 0; id[0] < launch->grid[0]; id[0]++, machine.program_number++)
                run_steps(&machine, &program->body);
}
