/* Every element-wise op, cast and atomic, on every dtype, and the warp's ops, through instruction selection.
 *
 * The simulator must give what `evaluate` gives. Where `ptxas` exists it must take the PTX, and with
 * DEVICE=cuda the GPU must agree too: that is what ties the simulator's model to the hardware. */
#include "base/bits.h"
#include "check.h"
#include "gpu/ptx.h"
#include "ir/evaluate.h"
#include "ir/thread.h"
#include "sim/sim.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 128, BLOCKS = 8, CASES = THREADS * BLOCKS, INPUTS = 3, MOST_OUTPUTS = 160 };

/* Memory is a table of 64-bit cells, with a column for each thread: first the inputs' rows, then the
 * outputs'. */
typedef uint64_t Table[INPUTS + MOST_OUTPUTS][CASES];

typedef struct Output {
    const char *name;
    DType dtype;
    Operation operation; /* OP_COUNT where the simulator is the only reference */
    int first_input;
} Output;

typedef struct Kernel {
    Builder builder;
    DType dtype;
    Value *column, *inputs[INPUTS];
    LIST(Output) outputs;
} Kernel;

static Value *cell(Kernel *kernel, int row, DType dtype)
{
    Builder *builder = &kernel->builder;
    const Type *type = pointer_type(builder->context, scalar_type(builder->context, dtype));
    return build_bitcast(
        builder, build_offset(builder, kernel->column, build_i32(builder, (int64_t)row * CASES)), type);
}

static Kernel start_kernel(Context *context, DType dtype)
{
    Function *function = function_create(context, "add", NO_SPAN);
    function->level = LEVEL_THREADS;
    function->block = (ThreadBlock){{THREADS, 1, 1}, 8 * THREADS};
    Value *table = function_add_parameter(function, pointer_type(context, scalar_type(context, DTYPE_U64)),
                                          (Parameter){"table"});
    Kernel kernel = {builder_at_end(function), dtype};
    Builder *builder = &kernel.builder;
    Value *first = build_with_integer(builder, OP_MUL, build_program_id(builder, 0), THREADS);
    kernel.column =
        build_offset(builder, table, build_binary(builder, OP_ADD, first, build_thread_index(builder, 0)));
    for (int i = 0; i < INPUTS; i++)
        kernel.inputs[i] = build_load(builder, cell(&kernel, i, dtype), NULL, NULL, (MemoryAttributes){0});
    return kernel;
}

static Value *next_output(Kernel *kernel, Output output)
{
    ENSURE(kernel->builder.context, kernel->outputs.count < MOST_OUTPUTS);
    LIST_PUSH(kernel->builder.context, &kernel->outputs, output);
    return cell(kernel, INPUTS + kernel->outputs.count - 1, output.dtype);
}

static void give(Kernel *kernel, const char *name, Value *value, Operation operation, int first_input)
{
    Value *place = next_output(kernel, (Output){name, value->type->dtype, operation, first_input});
    build_store(&kernel->builder, place, NULL, value, (MemoryAttributes){0});
}

/* Once alone, and once as a pair with the same op on the next inputs, which selection may do at one go. */
static void give_op(Kernel *kernel, Opcode opcode, DType result, Rounding rounding)
{
    Builder *builder = &kernel->builder;
    const Type *type = scalar_type(builder->context, result);
    Value *values[2];
    for (int first = 0; first < 2; first++) {
        Value *operands[] = {kernel->inputs[first], kernel->inputs[first + 1],
                             kernel->inputs[(first + 2) % INPUTS]};
        values[first] =
            build_op(builder, (OpParts){opcode, op_info[opcode].operand_count, 1, .operands = operands,
                                        .result_types = &type, .attributes = {.rounding = rounding}})
                ->results[0];
    }
    Operation operation = operation_of(values[0]->op);
    give(kernel, op_info[opcode].text, values[0], operation, 0);
    if (!dtype_is_float(result) || dtype_bits(result) > 16 || rounding != ROUND_NEAREST_EVEN)
        return;
    Value *packed = build_value(builder, OP_HINT, build_pack(builder, 2, values)->type,
                                VALUES(build_pack(builder, 2, values)), NO_ATTRIBUTES);
    build_unpack(builder, packed, type, values);
    for (int first = 0; first < 2; first++)
        give(kernel, "paired", values[first], operation, first);
}

static void give_arithmetic(Kernel *kernel)
{
    static const Opcode for_all[] = {OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_REM, OP_NEG, OP_ABS, OP_MIN, OP_MAX};
    static const Opcode for_integers[] = {OP_AND, OP_OR,       OP_XOR,           OP_SHL,
                                          OP_SHR, OP_MUL_HIGH, OP_LEADING_ZEROS, OP_COUNT_ONES};
    static const Opcode for_floats[] = {OP_MIN_OR_NAN, OP_MAX_OR_NAN, OP_FMA,        OP_SQRT, OP_FLOOR,
                                        OP_CEIL,       OP_TRUNCATE,   OP_ROUND_EVEN, OP_SCALE};
    DType dtype = kernel->dtype;
    for (int i = 0; i < COUNT_OF(for_all); i++)
        give_op(kernel, for_all[i], dtype, 0);
    for (int i = 0; i < (dtype_is_float(dtype) ? COUNT_OF(for_floats) : COUNT_OF(for_integers)); i++)
        give_op(kernel, dtype_is_float(dtype) ? for_floats[i] : for_integers[i], dtype, 0);
    for (Opcode opcode = OP_EQ; opcode <= OP_LE; opcode++)
        give_op(kernel, opcode, DTYPE_BOOL, 0);
    for (DType to = 0; to < DTYPE_POINTER; to++) {
        bool narrows = dtype_is_float(dtype) && dtype_is_float(to) && dtype_bits(to) < dtype_bits(dtype);
        for (Rounding rounding = 0; to != dtype && rounding <= (narrows ? ROUND_UP : ROUND_NEAREST_EVEN);
             rounding++)
            give_op(kernel, OP_CAST, to, rounding);
    }
}

static void give_unchecked(Kernel *kernel, const char *name, Value *value)
{
    give(kernel, name, value, (Operation){OP_COUNT}, 0);
}

/* Each thread updates a place of its own, but narrow ones share their word with the neighbours'. */
static void give_atomics(Kernel *kernel)
{
    static const Opcode opcodes[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                                     [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    Builder *builder = &kernel->builder;
    Value *address =
        build_with_integer(builder, OP_MUL, build_thread_index(builder, 0), dtype_bytes(kernel->dtype));
    for (AtomicKind kind = 0; kind <= ATOMIC_EXCHANGE + 1; kind++) {
        if (dtype_is_float(kernel->dtype) && kind >= ATOMIC_AND && kind <= ATOMIC_XOR)
            continue;
        ThreadAccess access = {SPACE_SHARED, address, NULL, 1, {.atomic = MIN(kind, ATOMIC_EXCHANGE)}};
        Value *old, *updated;
        build_write(builder, access, &kernel->inputs[0]);
        build_warp_barrier(builder);
        if (kind > ATOMIC_EXCHANGE)
            old = build_swap(builder, access, kernel->inputs[1], kernel->inputs[2]);
        else
            build_update(builder, access, &kernel->inputs[1], &old);
        build_warp_barrier(builder);
        build_read(builder, access, old->type, NULL, &updated);
        build_warp_barrier(builder);
        give(kernel, "atomic's old value", old, (Operation){OP_BITCAST, kernel->dtype, kernel->dtype}, 0);
        give(kernel, "atomic", updated,
             (Operation){kind < ATOMIC_EXCHANGE ? opcodes[kind] : OP_COUNT, kernel->dtype, kernel->dtype}, 0);
    }
}

static void give_warp_ops(Kernel *kernel)
{
    static const Opcode combiners[] = {OP_ADD, OP_MIN, OP_MAX, OP_AND, OP_OR, OP_XOR};
    Builder *builder = &kernel->builder;
    Value *is_less = build_binary(builder, OP_LT, kernel->inputs[0], kernel->inputs[1]);
    give_unchecked(kernel, "select", build_select(builder, is_less, kernel->inputs[1], kernel->inputs[2]));
    give_unchecked(kernel, "ballot", build_ballot(builder, is_less));
    for (ShuffleKind kind = 0; kind <= SHUFFLE_DOWN; kind++)
        give_unchecked(kernel, "shuffle",
                       build_shuffle(builder, kind, kernel->inputs[0], build_i32(builder, 5)));
    for (int i = 0;
         i < COUNT_OF(combiners) && dtype_is_integer(kernel->dtype) && dtype_bits(kernel->dtype) == 32; i++)
        give_unchecked(kernel, "warp_reduce", build_warp_reduce(builder, combiners[i], kernel->inputs[0]));
}

/* ---- Inputs and expectations ---- */

static uint64_t draw(uint64_t *seed, DType dtype)
{
    static const double edges[] = {0,     -0.0,  1,    -1,     0.5,     2.5,      448,       464, 57344,
                                   65520, 1e-40, 6e-8, 0x1p31, -0x1p63, INFINITY, -INFINITY, NAN};
    switch (random_below(seed, 4)) {
    case 0:
        return double_to_bits(dtype, edges[random_below(seed, COUNT_OF(edges))]);
    case 1:
        return integer_to_bits(dtype, random_below(seed, 300) - 150);
    case 2:
        return double_to_bits(dtype, (random_below(seed, 1 << 20) - (1 << 19)) / 4096.0);
    default:
        return random_next(seed) & low_bits(dtype_bits(dtype));
    }
}

static bool is_nan(DType dtype, uint64_t bits)
{
    return dtype_is_float(dtype) && isnan(bits_to_double(dtype, bits));
}

/* The cases that the IR leaves open. */
static bool is_specified(Output output, const uint64_t *operands)
{
    DType dtype = output.operation.operand;
    double first = bits_to_double(dtype, operands[0]), second = bits_to_double(dtype, operands[1]);
    switch (output.operation.opcode) {
    case OP_DIV:
    case OP_REM:
        return dtype_is_float(dtype) || second != 0;
    case OP_SCALE:
        return isfinite(second) && second == floor(second);
    case OP_MIN:
    case OP_MAX:
        return (first != 0 || second != 0) &&
               (strcmp(output.name, "atomic") != 0 || !(isnan(first) || isnan(second)));
    case OP_MIN_OR_NAN:
    case OP_MAX_OR_NAN:
        return first != 0 || second != 0;
    default:
        return true;
    }
}

static void compare(const Kernel *kernel, Table *got, Table *simulated, const char *where)
{
    for (int i = 0; i < kernel->outputs.count; i++) {
        Output output = kernel->outputs.items[i];
        for (int column = 0; column < CASES; column++) {
            uint64_t operands[INPUTS], bits = (*got)[INPUTS + i][column];
            for (int k = 0; k < INPUTS; k++)
                operands[k] = (*got)[(output.first_input + k) % INPUTS][column];
            bool is_evaluated = output.operation.opcode != OP_COUNT;
            uint64_t wanted =
                is_evaluated ? evaluate(output.operation, operands) : (*simulated)[INPUTS + i][column];
            if (bits == wanted || (is_nan(output.dtype, bits) && is_nan(output.dtype, wanted)) ||
                !is_specified(output, operands))
                continue;
            fprintf(stderr,
                    "%s: %s (%s, rounding %d) of %s %" PRIx64 " %" PRIx64 " %" PRIx64 " is %s %" PRIx64
                    ", not %" PRIx64 "\n",
                    where, output.name, is_evaluated ? op_info[output.operation.opcode].text : "",
                    output.operation.rounding, dtype_info[kernel->dtype].text, operands[0], operands[1],
                    operands[2], dtype_info[output.dtype].text, bits, wanted);
            CHECK(bits == wanted);
            break;
        }
    }
}

/* ---- Running ---- */

static void assemble(const char *ptx, int architecture)
{
    const char *command =
        architecture == 90
            ? "! command -v ptxas >/dev/null && cat >/dev/null || ptxas -arch=sm_90a -O0 -o /dev/null -"
            : "! command -v ptxas >/dev/null && cat >/dev/null || ptxas -arch=sm_80 -O0 -o /dev/null -";
    FILE *assembler = popen(command, "w"); /* NOLINT(cert-env33-c): a fixed command */
    CHECK(assembler != NULL && fputs(ptx, assembler) >= 0 && pclose(assembler) == 0);
}

/* Every argument of these calls fits a register, and each gives 0 if it succeeds. */
static bool call_driver(const char *name, const uintptr_t *words)
{
    typedef uintptr_t Word;
    int (*function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    memcpy((void *)&function, (void *)&symbol, sizeof symbol);
    return check_that(symbol != NULL && function(words[0], words[1], words[2], words[3], words[4], words[5],
                                                 words[6], words[7], words[8], words[9], words[10]) == 0,
                      __FILE__, __LINE__, name);
}

#define DRIVER(name, ...) call_driver(name, (uintptr_t[11]){__VA_ARGS__})
#define AT(object) ((uintptr_t) & (object))

static bool run_on_gpu(const Function *function, const char *ptx, Table *table)
{
    uintptr_t context = 0, module = 0, kernel = 0, memory = 0, arguments[] = {AT(memory)};
    return DRIVER("cuInit", 0) && DRIVER("cuDevicePrimaryCtxRetain", AT(context), 0) &&
           DRIVER("cuCtxSetCurrent", context) && DRIVER("cuModuleLoadData", AT(module), AT(*ptx)) &&
           DRIVER("cuModuleGetFunction", AT(kernel), module, AT(*ptx_kernel_name(function))) &&
           DRIVER("cuMemAlloc_v2", AT(memory), sizeof *table) &&
           DRIVER("cuMemcpyHtoD_v2", memory, AT(*table), sizeof *table) &&
           DRIVER("cuLaunchKernel", kernel, BLOCKS, 1, 1, THREADS, 1, 1,
                  (uintptr_t)function->block.shared_bytes, 0, AT(arguments)) &&
           DRIVER("cuMemcpyDtoH_v2", AT(*table), memory, sizeof *table) && DRIVER("cuMemFree_v2", memory);
}

static void check_dtype(Context *context, DType dtype, int architecture)
{
    Kernel kernel = start_kernel(context, dtype);
    give_arithmetic(&kernel);
    give_atomics(&kernel);
    give_warp_ops(&kernel);
    const Function *function = select_instructions(kernel.builder.function, architecture);
    verify_function(function);

    Table *simulated = NEW(context, Table), *real = NEW(context, Table);
    uint64_t seed = dtype;
    for (int row = 0; row < INPUTS; row++)
        for (int column = 0; column < CASES; column++)
            (*simulated)[row][column] = (*real)[row][column] = draw(&seed, dtype);
    sim_run(context, sim_prepare(function), &(SimLaunch){{BLOCKS, 1, 1}, (uint64_t[]){(uintptr_t)simulated}});
    compare(&kernel, simulated, simulated, string_printf(context, "simulated sm_%d", architecture));

    const char *ptx = print_ptx(function, architecture), *device = getenv("DEVICE");
    if (device == NULL || strcmp(device, "cuda") != 0)
        assemble(ptx, architecture);
    else if (run_on_gpu(function, ptx, real))
        compare(&kernel, real, simulated, string_printf(context, "GPU as sm_%d", architecture));
}

static void test_hopper(Context *context)
{
    for (DType dtype = 0; dtype < DTYPE_POINTER; dtype++)
        check_dtype(context, dtype, 90);
}

/* Ampere differs in its small floats, and in the casts to them. */
static void test_ampere(Context *context)
{
    for (DType dtype = 0; dtype < DTYPE_POINTER; dtype++)
        if (dtype_is_float(dtype) || dtype == DTYPE_I32)
            check_dtype(context, dtype, 80);
}

int main(void)
{
    RUN(test_hopper);
    RUN(test_ampere);
    return check_summary();
}
