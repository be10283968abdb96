/* Lets several threads share one program's long loop, when it only accumulates and there are too few programs
 * to go round. The kernel gains the parameters that cpu.h describes:
 *
 *     total = start                               total = start if finishing else identity
 *     for i in range(n):                ->        for i in this slice's share of range(n):
 *         total += term(i)                            total += term(i)
 *     rest(total)                                 if finishing: rest(total + the slices' totals, in order)
 *                                                 else: keep total
 */
#include "base/bits.h"
#include "base/remarks.h"
#include "cpu/passes.h"
#include "ir/evaluate.h"
#include "ir/rewriter.h"
#include "opt/accumulators.h"
#include "opt/alias.h"

typedef struct Slicer {
    Rewriter rewriter;
    Accumulation accumulation;
    Value *partials, *slice, *slice_count;
} Slicer;

/* The bytes of one slice's totals before that of carried value `index`. */
static int64_t total_offset(const Op *loop, int index)
{
    int64_t bytes = 0;
    for (int i = 0; i < index; i++)
        bytes +=
            round_up(element_count(loop->results[i]->type) * dtype_bytes(loop->results[i]->type->dtype), 64);
    return bytes;
}

static Value *total_pointers(Slicer *slicer, Value *slice, int index)
{
    Builder *builder = &slicer->rewriter.builder;
    const Op *loop = slicer->accumulation.loop;
    const Type *type = loop->results[index]->type;
    Value *bytes = build_with_integer(builder, OP_MUL, slice, total_offset(loop, loop->result_count));
    Value *first = build_offset(builder, slicer->partials,
                                build_with_integer(builder, OP_ADD, bytes, total_offset(loop, index)));
    first =
        build_bitcast(builder, first, pointer_type(builder->context, element_type(builder->context, type)));
    return build_offset(builder, first, build_arange(builder, (int)element_count(type)));
}

static Value **run_share(Slicer *slicer, Value *finishes)
{
    Builder *builder = &slicer->rewriter.builder;
    const Op *loop = slicer->accumulation.loop;
    Value **operands = rewritten_operands(&slicer->rewriter, loop), **initial = operands + 1;
    DType dtype = operands[0]->type->dtype;
    Value *trips = build_cast(
        builder, build_cast(builder, operands[0], integer_dtype(dtype_bits(dtype), false)), DTYPE_I64);
    Value *share =
        build_with_integer(builder, OP_ADD, build_binary(builder, OP_DIV, trips, slicer->slice_count), 1);
    Value *begin = build_binary(builder, OP_MIN, build_binary(builder, OP_MUL, share, slicer->slice), trips);
    share = build_select(builder, build_with_integer(builder, OP_EQ, slicer->slice_count, 0), trips,
                         build_binary(builder, OP_MIN, share, build_binary(builder, OP_SUB, trips, begin)));
    for (int i = 0; i < loop->result_count; i++) {
        uint64_t identity = identity_bits(slicer->accumulation.opcodes[i], initial[i]->type->dtype);
        initial[i] =
            build_select(builder, finishes, initial[i], build_bits(builder, initial[i]->type, identity));
    }

    Value *count = build_cast(builder, share, dtype);
    Block *body = build_loop_body(builder, count, loop->result_count, initial);
    Value **arguments = COPY_ARRAY(builder->context, Value *, body->arguments.items, body->arguments.count);
    arguments[0] = build_binary(builder, OP_ADD, arguments[0], build_cast(builder, begin, dtype));
    build_yield(builder, loop->result_count, rewrite_inline(&slicer->rewriter, loop->blocks[0], arguments));
    return build_for(builder, count, initial, body, loop->attributes)->results;
}

static Block *finish(Slicer *slicer, Value **totals)
{
    Builder *builder = &slicer->rewriter.builder;
    const Op *loop = slicer->accumulation.loop;
    Block *block = build_block(builder, BLOCK_BRANCH);
    for (int i = 0; i < loop->result_count; i++) {
        const Type *type = totals[i]->type;
        Block *body = build_loop_body(builder, slicer->slice_count, 1, &totals[i]);
        Value *part = build_load(builder, total_pointers(slicer, body->arguments.items[0], i), NULL, NULL,
                                 (MemoryAttributes){0});
        part = build_reshape(builder, part, type->rank, type->shape);
        build_yield(builder, VALUES(build_binary(builder, slicer->accumulation.opcodes[i],
                                                 body->arguments.items[1], part)));
        rewrite_as(&slicer->rewriter, loop->results[i],
                   build_for(builder, slicer->slice_count, &totals[i], body, NO_ATTRIBUTES)->results[0]);
    }
    for (const Op *op = loop->next; op != NULL; op = op->next)
        rewrite_op(&slicer->rewriter, op);
    build_yield(builder, 0, NULL);
    return block;
}

static Block *keep(Slicer *slicer, Value **totals)
{
    Builder *builder = &slicer->rewriter.builder;
    Block *block = build_block(builder, BLOCK_BRANCH);
    for (int i = 0; i < slicer->accumulation.loop->result_count; i++) {
        Value *pointers = total_pointers(slicer, slicer->slice, i);
        build_store(builder, pointers, NULL, build_reshape(builder, totals[i], 1, pointers->type->shape),
                    (MemoryAttributes){0});
    }
    build_yield(builder, 0, NULL);
    return block;
}

/* Only a loop over a tensor too large for the caches is surely long enough to pay for a second round. */
static bool reads_large_tensor(const Function *function, const Op *loop)
{
    return (accesses_of(find_origins(function), loop).reads & large_origins(function)) != 0;
}

Function *slice_loop(Function *function, size_t *partial_bytes)
{
    Context *context = function->context;
    Slicer slicer = {.accumulation = find_accumulation(function)};
    const Op *loop = slicer.accumulation.loop;
    if (loop == NULL || slicer.accumulation.multiplies || !reads_large_tensor(function, loop))
        return function;
    remark(context, loop->span, "threads share this loop if the grid is too small to keep them busy");
    slicer.rewriter = rewriter_start(function, NULL, NULL);
    Builder *builder = &slicer.rewriter.builder;
    const Type *count = scalar_type(context, DTYPE_I64),
               *bytes = pointer_type(context, scalar_type(context, DTYPE_U8));
    slicer.partials =
        function_add_parameter(builder->function, bytes, (Parameter){"partials", .overlap_group = INT32_MAX});
    slicer.slice =
        function_add_parameter(builder->function, count, (Parameter){"slice", .is_nonnegative = true});
    slicer.slice_count =
        function_add_parameter(builder->function, count, (Parameter){"slice_count", .is_nonnegative = true});

    for (const Op *op = function->body->first; op != loop; op = op->next)
        rewrite_op(&slicer.rewriter, op);
    Value *finishes = build_binary(builder, OP_EQ, slicer.slice, slicer.slice_count);
    Value **totals = run_share(&slicer, finishes);
    Block *finishing = finish(&slicer, totals);
    build_if(builder, finishes, finishing, keep(&slicer, totals));
    *partial_bytes = (size_t)total_offset(loop, loop->result_count);
    return builder->function;
}
