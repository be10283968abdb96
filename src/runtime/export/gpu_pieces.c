/* A GPU's piece of a built file: PTX for the driver to assemble, and the launch plan as C. */
#include "base/bits.h"
#include "gpu/ptx.h"
#include "runtime/export/export.h"
#include "runtime/host_code.h"

#include <inttypes.h>
#include <string.h>

/* Kernels are loaded as libraries, which the driver then keeps in every context. */
static const char support[] =
#include "gpu.c.inc"
    ;

/* An operand as the number that it stands for. */
static const char *number_in(Context *context, Slot slot, DType dtype)
{
    return dtype_is_signed(dtype) ? string_printf(context, "widen(v[%d], %d)", slot, dtype_bits(dtype))
                                  : string_printf(context, "v[%d]", slot);
}

static const char *plain_operator(Opcode opcode)
{
    static const char *const operators[OP_COUNT] = {
        [OP_ADD] = "+", [OP_SUB] = "-", [OP_MUL] = "*", [OP_AND] = "&",
        [OP_OR] = "|",  [OP_XOR] = "^", [OP_EQ] = "==", [OP_NE] = "!="};
    return operators[opcode];
}

/* The result, but for the bits above its width. NULL for what no plan has needed. */
static const char *step_in_c(Context *context, const Step *step)
{
    Operation operation = step->operation;
    Slot a = step->operands[0], b = step->operands[1];
    const char *left = number_in(context, a, operation.operand),
               *right = number_in(context, b, operation.operand);
    if (operation.opcode == OP_SELECT)
        return string_printf(context, "v[%d] ? v[%d] : v[%d]", a, b, step->operands[2]);
    if (operation.opcode == OP_BITCAST)
        return string_printf(context, "v[%d]", a);
    if (dtype_is_float(operation.operand) || dtype_is_float(operation.result))
        return NULL;
    if (plain_operator(operation.opcode) != NULL)
        return string_printf(context, "v[%d] %s v[%d]", a, plain_operator(operation.opcode), b);
    switch (operation.opcode) {
    case OP_LT:
    case OP_LE:
        return string_printf(context, "%s %s %s", left, operation.opcode == OP_LT ? "<" : "<=", right);
    case OP_MIN:
    case OP_MAX:
        return string_printf(context, "%s %s %s ? v[%d] : v[%d]", left,
                             operation.opcode == OP_MIN ? "<" : ">", right, a, b);
    case OP_DIV:
    case OP_REM:
        return string_printf(context, "v[%d] == 0 ? 0 : %s %s %s", b, left,
                             operation.opcode == OP_DIV ? "/" : "%", right);
    case OP_NEG:
        return string_printf(context, "0 - v[%d]", a);
    case OP_ABS:
        return string_printf(context, "%s > 0 ? v[%d] : 0 - v[%d]", left, a, a);
    case OP_SHL:
        return string_printf(context, "v[%d] < 64 ? v[%d] << v[%d] : 0", b, a, b);
    case OP_SHR:
        return string_printf(context, "v[%d] < 64 ? %s >> v[%d] : %s >> 63 >> 1", b, left, b, left);
    case OP_CAST:
        return operation.result == DTYPE_BOOL ? string_printf(context, "v[%d] != 0", a) : left;
    case OP_OFFSET:
        return string_printf(context, "v[%d] + (uint64_t)%s * %d", a, right, operation.pointee_bytes);
    default:
        return NULL;
    }
}

static void append_steps(Text *source, const HostCode *code)
{
    for (const Step *step = code->steps; step < code->steps + code->step_count; step++) {
        Opcode opcode = step->operation.opcode;
        if (opcode == OP_CONSTANT || opcode == OP_PROGRAM_COUNT) {
            text_printf(source,
                        opcode == OP_CONSTANT ? "    v[%d] = UINT64_C(%" PRIu64 ");\n"
                                              : "    v[%d] = (uint64_t)grid[%" PRIu64 "];\n",
                        step->result, step->bits);
            continue;
        }
        const char *result = step_in_c(source->context, step);
        if (result == NULL)
            fail_at(source->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                    "the kernel's launch needs '%s' on %s, which a built function cannot compute",
                    op_info[opcode].text, dtype_info[step->operation.operand].text);
        text_printf(source, "    v[%d] = (uint64_t)(%s) & UINT64_C(%#" PRIx64 ");\n", step->result, result,
                    low_bits(dtype_bits(step->operation.result)));
    }
}

typedef struct Printing {
    const Function *kernel;
    int architecture;
    const char *ptx;
} Printing;

static void print_kernel(Context *context, void *argument)
{
    (void)context;
    Printing *printing = argument;
    printing->ptx = print_ptx(printing->kernel, printing->architecture);
}

/* Printing works in the kernel's context, whose failure must become the build's. */
static const char *ptx_of(Context *context, const Function *kernel, int architecture)
{
    Printing printing = {kernel, architecture};
    tilec_status status = context_run(kernel->context, print_kernel, &printing);
    if (status != TILEC_OK)
        fail_at(context, status, NO_SPAN, "%s", kernel->context->diagnostic.cause);
    return printing.ptx;
}

static void append_kernel(Text *source, const char *name, const Compilation *compilation, int index)
{
    const Function *kernel = compilation->plan->launches.items[index]->kernel;
    const char *ptx = ptx_of(source->context, kernel, compilation->target.architecture);
    text_printf(source, "static Kernel %s_%d = {\n    ", name, index);
    text_append_quoted(source, ptx_entry_name(source->context, ptx));
    text_append(source, ",");
    for (const char *line = ptx; *line != '\0';) {
        size_t length = strcspn(line, "\n");
        length += line[length] == '\n';
        text_append(source, "\n    ");
        text_append_quoted(source, string_copy(source->context, line, length));
        line += length;
    }
    const ThreadBlock *block = &kernel->block;
    text_printf(source, ",\n    {%d, %d, %d}, %d, %d, NULL, 0};\n\n", block->threads[0], block->threads[1],
                block->threads[2], block->shared_bytes,
                (compilation->binding->call.switches & TILEC_COOPERATIVE) != 0);
}

static void append_map(Text *source, const MapSlots *map, int index)
{
    const TensorMapFormat *format = &map->format;
    Text extents = {.context = source->context}, strides = extents, box = extents;
    for (int axis = format->rank - 1; axis >= 0; axis--) {
        text_printf(&extents, "(uint64_t)call_max((int64_t)v[%d], 1), ", map->operands[1 + axis]);
        text_printf(&strides, "v[%d] * %d, ", map->operands[1 + format->rank + axis],
                    dtype_bytes(format->dtype));
        text_printf(&box, "%d, ", format->box[axis]);
    }
    text_printf(source,
                "        status = status ? status : encode_map(&maps[%d], %d, %d, v[%d],\n"
                "            (const uint64_t[]){%s},\n"
                "            (const uint64_t[]){%s0}, (const unsigned[]){%s}, %d, %d);\n",
                index, map_dtype_code(format), format->rank, map->operands[0], text_string(&extents),
                text_string(&strides), text_string(&box), map_swizzle_code(format), format->pads_with_nan);
}

static void append_launch(Text *source, const char *name, const LaunchSlots *launch, int index)
{
    text_append(source, "    {\n");
    if (launch->map_count > 0)
        text_printf(source, "        TensorMap maps[%d];\n", launch->map_count);
    for (int i = 0; i < launch->map_count; i++)
        append_map(source, &launch->maps[i], i);
    text_append(source, "        void *parameters[] = {");
    for (int i = 0; i < launch->argument_count; i++)
        text_printf(source, "&v[%d], ", launch->arguments[i]);
    for (int i = 0; i < launch->map_count; i++)
        text_printf(source, "&maps[%d], ", i);
    text_printf(source,
                "NULL};\n"
                "        status = status ? status : launch_kernel(run, machine, &%s_%d, v[%d], v[%d], v[%d], "
                "parameters);\n"
                "    }\n",
                name, index, launch->grid[0], launch->grid[1], launch->grid[2]);
}

static void append_piece(Text *source, const char *name, const Compilation *compilation)
{
    enum { HOPPER = 90 };
    const HostCode *code = compilation->variant->host_code;
    int leaf_count = compilation->binding->leaf_count, architecture = compilation->target.architecture,
        shared_bytes = 0;
    for (int i = 0; i < code->launch_count; i++) {
        append_kernel(source, name, compilation, i);
        shared_bytes = MAX(shared_bytes, code->launches[i].block.shared_bytes);
    }
    text_printf(source,
                "static int %s(" PIECE_PARAMETERS ")\n{\n"
                "    if (machine->capability %s %d || machine->shared_bytes < %d)\n"
                "        return NOT_THIS_ONE;\n"
                "    uint64_t v[%d];\n"
                "    __builtin_memcpy(v, arguments, %d * sizeof *v);\n"
                "    v[%d] = ((uintptr_t)run->scratch + 255) / 256 * 256;\n"
                "    v[%d] = (uint64_t)machine->processors;\n"
                "    (void)grid;\n",
                name, architecture == HOPPER ? "!=" : "<", architecture, shared_bytes,
                compilation->plan->host.function->value_count, leaf_count, leaf_count, leaf_count + 1);
    append_steps(source, code);
    if (code->guard != NO_SLOT)
        text_printf(source, "    if (!v[%d])\n        return NOT_THIS_ONE;\n", code->guard);
    Slot size = code->scratch_bytes;
    text_printf(source,
                "    size_t size = %s;\n"
                "    if (needed != NULL) {\n        *needed = size;\n        return TILEC_RUN_OK;\n    }\n"
                "    int status = run->scratch_size < size ? TILEC_RUN_SMALL_SCRATCH : TILEC_RUN_OK;\n",
                size == NO_SLOT ? "0"
                                : string_printf(source->context, "v[%d] ? v[%d] + 255 : 0", size, size));
    if (size != NO_SLOT && code->zeroed_bytes != NO_SLOT)
        text_printf(source, "    status = status ? status : clear_memory(run, v[%d], v[%d]);\n", leaf_count,
                    code->zeroed_bytes);
    for (int i = 0; i < code->launch_count; i++)
        append_launch(source, name, &code->launches[i], i);
    text_append(source, "    return status;\n}\n");
}

const Exporter gpu_exporter = {.support = support, .append_piece = append_piece};
