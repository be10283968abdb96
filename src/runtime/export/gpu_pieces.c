/* A GPU's piece of a built file: PTX for the driver to assemble, and the launch plan as C. */
#include "base/bits.h"
#include "gpu/ptx.h"
#include "runtime/export/export.h"
#include "runtime/host_code.h"

#include <inttypes.h>
#include <string.h>

/* Kernels are loaded as libraries, which the driver then keeps in every context. */
static const char support[] =
    "#include <dlfcn.h>\n"
    "\n"
    "enum { GET_DEVICE, GET_ATTRIBUTE, LOAD, GET_KERNEL, SET_ATTRIBUTE, LAUNCH, FILL, ENCODE, "
    "DRIVER_FUNCTIONS };\n"
    "static void *driver[DRIVER_FUNCTIONS];\n"
    "#define DRIVER(function, parameters) \\\n"
    "    (__extension__(int(*) parameters) __atomic_load_n(&driver[function], __ATOMIC_RELAXED))\n"
    "\n"
    "typedef struct Machine {\n"
    "    int device, capability, processors, shared_bytes;\n"
    "} Machine;\n"
    "\n"
    "static int open_driver(void)\n"
    "{\n"
    "    static const char *const names[DRIVER_FUNCTIONS] = {\n"
    "        \"cuCtxGetDevice\", \"cuDeviceGetAttribute\", \"cuLibraryLoadData\", \"cuLibraryGetKernel\",\n"
    "        \"cuKernelSetAttribute\", \"cuLaunchKernelEx\", \"cuMemsetD8Async\", "
    "\"cuTensorMapEncodeTiled\"};\n"
    "    if (__atomic_load_n(&driver[DRIVER_FUNCTIONS - 1], __ATOMIC_ACQUIRE) != NULL)\n"
    "        return 1;\n"
    "    void *library = dlopen(\"libcuda.so.1\", RTLD_NOW);\n"
    "    for (int i = 0; i < DRIVER_FUNCTIONS; i++) {\n"
    "        void *function = library ? dlsym(library, names[i]) : NULL;\n"
    "        if (function == NULL)\n"
    "            return 0;\n"
    "        __atomic_store_n(&driver[i], function, __ATOMIC_RELEASE);\n"
    "    }\n"
    "    return 1;\n"
    "}\n"
    "\n"
    "static int device_attribute(const Machine *machine, int attribute)\n"
    "{\n"
    "    int value = 0;\n"
    "    DRIVER(GET_ATTRIBUTE, (int *, int, int))(&value, attribute, machine->device);\n"
    "    return value;\n"
    "}\n"
    "\n"
    "static int examine_machine(Machine *machine)\n"
    "{\n"
    "    if (!open_driver() || DRIVER(GET_DEVICE, (int *))(&machine->device) != 0)\n"
    "        return TILEC_RUN_NO_DEVICE;\n"
    "    machine->capability = 10 * device_attribute(machine, 75) + device_attribute(machine, 76);\n"
    "    machine->processors = device_attribute(machine, 16);\n"
    "    machine->shared_bytes = device_attribute(machine, 97);\n"
    "    return TILEC_RUN_OK;\n"
    "}\n"
    "\n"
    "HELPER int status_of(int result) { return result == 0 ? TILEC_RUN_OK : TILEC_RUN_DRIVER + result; }\n"
    "HELPER int64_t widen(uint64_t bits, int width) { return (int64_t)(bits << (64 - width)) >> (64 - "
    "width); }\n"
    "\n"
    "typedef struct Kernel {\n"
    "    const char *name, *ptx;\n"
    "    unsigned threads[3], shared_bytes;\n"
    "    int is_cooperative;\n"
    "    void *handle;\n"
    "    uint64_t ready_devices;\n"
    "} Kernel;\n"
    "\n"
    "static int prepare_kernel(Kernel *kernel, const Machine *machine, void **handle)\n"
    "{\n"
    "    int result = 0;\n"
    "    if ((*handle = __atomic_load_n(&kernel->handle, __ATOMIC_ACQUIRE)) == NULL) {\n"
    "        void *library, *earlier = NULL;\n"
    "        result = DRIVER(LOAD, (void **, const void *, int *, void **, unsigned, int *, void **, "
    "unsigned))(\n"
    "            &library, kernel->ptx, NULL, NULL, 0, NULL, NULL, 0);\n"
    "        if (result == 0)\n"
    "            result = DRIVER(GET_KERNEL, (void **, void *, const char *))(handle, library, "
    "kernel->name);\n"
    "        if (result == 0 &&\n"
    "            !__atomic_compare_exchange_n(&kernel->handle, &earlier, *handle, 0, __ATOMIC_ACQ_REL, "
    "__ATOMIC_ACQUIRE))\n"
    "            *handle = earlier;\n"
    "    }\n"
    "    uint64_t bit = machine->device < 64 ? (uint64_t)1 << machine->device : 0;\n"
    "    if (result == 0 && (__atomic_load_n(&kernel->ready_devices, __ATOMIC_ACQUIRE) & bit) == 0) {\n"
    "        result = DRIVER(SET_ATTRIBUTE, (int, int, void *, int))(8, (int)kernel->shared_bytes, *handle, "
    "machine->device);\n"
    "        __atomic_fetch_or(&kernel->ready_devices, result == 0 ? bit : 0, __ATOMIC_RELEASE);\n"
    "    }\n"
    "    return result;\n"
    "}\n"
    "\n"
    "HELPER int launch_kernel(const tilec_run *run, const Machine *machine, Kernel *kernel, uint64_t x, "
    "uint64_t y,\n"
    "                         uint64_t z, void **arguments)\n"
    "{\n"
    "    if (x > INT32_MAX || y > UINT16_MAX || z > UINT16_MAX)\n"
    "        return TILEC_RUN_BAD_GRID;\n"
    "    if (x == 0 || y == 0 || z == 0)\n"
    "        return TILEC_RUN_OK;\n"
    "    const uint64_t cooperative[9] = {2, 1};\n"
    "    const struct {\n"
    "        unsigned grid[3], threads[3], shared_bytes;\n"
    "        const void *stream, *attributes;\n"
    "        unsigned attribute_count;\n"
    "    } config = {{(unsigned)x, (unsigned)y, (unsigned)z}, {kernel->threads[0], kernel->threads[1], "
    "kernel->threads[2]},\n"
    "                kernel->shared_bytes, run->stream, cooperative, (unsigned)kernel->is_cooperative};\n"
    "    void *handle;\n"
    "    int result = prepare_kernel(kernel, machine, &handle);\n"
    "    if (result == 0)\n"
    "        result = DRIVER(LAUNCH, (const void *, void *, void **, void **))(&config, handle, arguments, "
    "NULL);\n"
    "    return status_of(result);\n"
    "}\n"
    "\n"
    "HELPER int clear_memory(const tilec_run *run, uint64_t memory, uint64_t size)\n"
    "{\n"
    "    return size ? status_of(DRIVER(FILL, (uint64_t, unsigned char, size_t, void *))(memory, 0, size, "
    "run->stream)) : 0;\n"
    "}\n"
    "\n"
    "typedef struct __attribute__((aligned(128))) TensorMap {\n"
    "    char bytes[128];\n"
    "} TensorMap;\n"
    "\n"
    "/* Axes go from the innermost. */\n"
    "HELPER int encode_map(TensorMap *map, int dtype, unsigned rank, uint64_t base, const uint64_t "
    "*extents,\n"
    "                      const uint64_t *strides, const unsigned *box, int swizzle, int pads_with_nan)\n"
    "{\n"
    "    static const unsigned steps[5] = {1, 1, 1, 1, 1};\n"
    "    return status_of(DRIVER(ENCODE, (void *, int, unsigned, uint64_t, const uint64_t *, const uint64_t "
    "*,\n"
    "                                     const unsigned *, const unsigned *, int, int, int, int))(\n"
    "        map, dtype, rank, base, extents, strides + 1, box, steps, 0, swizzle, 2, pads_with_nan));\n"
    "}\n";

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

static void append_kernel(Text *source, const char *name, const Compilation *compilation, int index)
{
    const Function *kernel = compilation->plan->launches.items[index]->kernel;
    const char *ptx = print_ptx(kernel, compilation->target.architecture);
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
