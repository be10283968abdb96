/* Partitions, mbarriers, TMA and tensor cores. Each built-in is one builder of ir/async.h. */
#include "front/gluon/gluon.h"
#include "ir/async.h"

#include <string.h>

enum { WARPGROUP_WARPS = 4, MAX_WARPS = 32, MAX_MBARRIER_COUNT = (1 << 20) - 1 };

static int bounded_argument(Front *front, const Call *call, int index, int low, int high)
{
    int64_t number = integer_argument(front, call, index);
    if (number < low || number > high)
        reject_argument(front, call, index, string_printf(front->context, "from %d to %d", low, high));
    return (int)number;
}

static Value *scalar_of(Front *front, const Call *call, int index, const Object *object, DType dtype)
{
    const Object *tensor = tensor_from(front, object);
    if (tensor->value->type->rank != 0 || !language_type_is_integer(tensor->element))
        reject_argument(front, call, index, "made of integer scalars");
    return build_cast(&front->builder, tensor->value, dtype);
}

static Value *scalar_argument(Front *front, const Call *call, int index, DType dtype)
{
    return scalar_of(front, call, index, call->arguments[index], dtype);
}

static void scalars_argument(Front *front, const Call *call, int index, int rank, DType dtype,
                             Value *scalars[MAX_RANK])
{
    Items items = sequence_argument(call, index);
    if (items.count != rank)
        reject_argument(front, call, index,
                        string_printf(front->context, "%d integers, one for each dimension", rank));
    for (int axis = 0; axis < rank; axis++)
        scalars[axis] = scalar_of(front, call, index, items.at[axis], dtype);
}

/* ---- Partitions ---- */

static Partitions partitions_arguments(Front *front, const Call *call, int worker_count)
{
    Numbers warps = numbers_argument(front, call, 1), registers = numbers_argument(front, call, 2);
    if (worker_count >= MAX_PARTITIONS)
        front_refuse(front, "there may be at most %d workers", MAX_PARTITIONS - 1);
    for (int index = 1; index <= 2; index++)
        if ((index == 1 ? warps : registers).count != worker_count && (index == 1 || is_given(call, index)))
            reject_argument(front, call, index,
                            string_printf(front->context, "a list of %d, one for each worker", worker_count));
    Partitions partitions = {0};
    for (int i = 0; i < worker_count; i++) {
        if (warps.of[i] < 1 || warps.of[i] > MAX_WARPS || !is_power_of_two((uint64_t)warps.of[i]))
            reject_argument(front, call, 1, "powers of two, up to 32");
        partitions.warps[i + 1] = (uint8_t)warps.of[i];
        partitions.registers[i + 1] = (uint16_t)MIN(MAX(registers.of[i], 0), 256);
    }
    return partitions;
}

static void refuse_tiles(Front *front, const Object *arguments)
{
    ValueList values = {0};
    object_flatten(front, arguments, &values);
    for (int i = 0; i < values.count; i++)
        if (values.items[i]->type->kind == TYPE_TILE && values.items[i]->type->rank > 0)
            front_reject(
                front,
                "a worker cannot take a tensor, which lies in other warps' registers; use shared memory");
}

/* Calls one (function, arguments) in a new block. Only the first partition gives a result. */
static const Object *build_partition(Front *front, const Object *pair, int worker_warps, Block **block)
{
    if (pair->kind != OBJECT_TUPLE || pair->items.count != 2 || pair->items.at[1]->kind != OBJECT_TUPLE)
        front_reject(front, "each partition must be a function and a tuple of its arguments, but one is %s",
                     object_repr(front, pair));
    const FrontOptions *outer = front->options;
    FrontOptions options = *outer;
    if (worker_warps > 0) {
        refuse_tiles(front, pair->items.at[1]);
        options.warp_count = worker_warps;
    }
    front->options = COPY_ARRAY(front->context, FrontOptions, &options, 1);
    *block = build_block(&front->builder, worker_warps > 0 ? BLOCK_WORKER : BLOCK_ONCE);
    Items arguments = {.at = pair->items.at[1]->items.at, .count = pair->items.at[1]->items.count};
    const Object *result = front_call(front, pair->items.at[0], arguments);
    ValueList values = {0};
    if (worker_warps == 0)
        object_flatten(front, result, &values);
    build_yield(&front->builder, values.count, values.items);
    front->options = outer;
    return result;
}

static const Object *specialize(Front *front, const Call *call)
{
    Builder *builder = &front->builder;
    Items pairs = call->arguments[0]->kind == OBJECT_TUPLE ? call->arguments[0]->items : (Items){0};
    if (pairs.count == 0)
        reject_argument(front, call, 0, "a list of at least one function with its arguments");
    for (int i = 1; i < builder->cursors.count; i++)
        if (builder->cursors.items[i].block->kind == BLOCK_WORKER ||
            builder->cursors.items[i].block->kind == BLOCK_ONCE)
            front_reject(front, "a partition cannot be specialized again");
    if (front->options->warp_count % WARPGROUP_WARPS != 0)
        front_reject(front, "num_warps must be a multiple of 4, but is %d", front->options->warp_count);
    Partitions partitions = partitions_arguments(front, call, pairs.count - 1);

    Block *blocks[MAX_PARTITIONS];
    const Object *result = build_partition(front, pairs.at[0], 0, &blocks[0]);
    for (int i = 1; i < pairs.count; i++)
        build_partition(front, pairs.at[i], partitions.warps[i], &blocks[i]);
    const Op *yield = block_yield(blocks[0]);
    const Type **types = NEW_ARRAY(front->context, const Type *, yield->operand_count);
    for (int i = 0; i < yield->operand_count; i++)
        types[i] = yield->operands[i]->type;
    OpParts parts = {OP_SPECIALIZE, 0,      yield->operand_count,      pairs.count, NULL,
                     types,         blocks, {.partitions = partitions}};
    Value *const *results = build_op(builder, parts)->results;
    return object_rebuild(front, result, &results);
}

static const Object *count_threads(Front *front, const Call *call)
{
    return object_int(front, call->builtin->variant ? MAX(front->options->cluster_size, 1)
                                                    : front->options->warp_count);
}

/* ---- Queues ---- */

static Queue queue_argument(Front *front, const Call *call)
{
    return (Queue)choice_argument(front, call, 0, "copies products bulk_stores");
}

static const Object *commit(Front *front, const Call *call)
{
    build_commit(&front->builder, queue_argument(front, call));
    return &none_object;
}

/* Gives `deps` as they are afterwards. */
static const Object *wait(Front *front, const Call *call)
{
    ValueList values = {0};
    object_flatten(front, call->arguments[2], &values);
    build_wait(&front->builder, queue_argument(front, call), bounded_argument(front, call, 1, 0, 63),
               values.count, values.items);
    Value *const *results = values.items;
    return object_rebuild(front, call->arguments[2], &results);
}

static const Object *fence(Front *front, const Call *call)
{
    (void)call;
    build_async_fence(&front->builder);
    return &none_object;
}

/* ---- mbarriers ---- */

static Value *mbarrier_argument(Front *front, const Call *call, int index)
{
    Value *mbarrier = buffer_argument(front, call, index);
    if (dtype_bits(mbarrier->type->dtype) != 64 || mbarrier->type->rank != 1 ||
        mbarrier->type->shape[0] > MAX(front->options->cluster_size, 1))
        reject_argument(front, call, index, "one int64 of shared memory");
    return mbarrier;
}

static const Object *use_mbarrier(Front *front, const Call *call)
{
    Builder *builder = &front->builder;
    Value *mbarrier = mbarrier_argument(front, call, 0);
    switch ((Opcode)call->builtin->variant) {
    case OP_MBARRIER_INIT:
        build_mbarrier_init(builder, mbarrier, bounded_argument(front, call, 1, 1, MAX_MBARRIER_COUNT));
        break;
    case OP_MBARRIER_ARRIVE: {
        SyncAttributes sync = {.count = bounded_argument(front, call, 1, 1, MAX_MBARRIER_COUNT),
                               .bytes = bounded_argument(front, call, 2, 0, MAX_MBARRIER_COUNT)};
        build_mbarrier_arrive(builder, mbarrier, scalar_argument(front, call, 3, DTYPE_BOOL), sync);
        break;
    }
    case OP_MBARRIER_ARRIVE_AFTER_COPIES:
        build_mbarrier_arrive_after_copies(builder, mbarrier, !flag_argument(front, call, 1));
        break;
    case OP_MBARRIER_WAIT:
        build_mbarrier_wait(builder, mbarrier, scalar_argument(front, call, 1, DTYPE_I32),
                            scalar_argument(front, call, 2, DTYPE_BOOL));
        break;
    default:
        build_mbarrier_invalidate(builder, mbarrier);
    }
    return &none_object;
}

/* ---- TMA ---- */

static const Object *tensor_map(Front *front, const Call *call)
{
    const Type *block = buffer_type_arguments(front, call, 0);
    Value *extents[MAX_RANK], *strides[MAX_RANK];
    scalars_argument(front, call, 4, block->rank, DTYPE_I64, extents);
    scalars_argument(front, call, 5, block->rank, DTYPE_I64, strides);
    Value *map = build_tensor_map(&front->builder, descriptor_type(front->context, block, block->layout),
                                  call->arguments[3]->value, extents, strides, flag_argument(front, call, 6));
    return tensor_typed(front, map, dtype_argument(front, call, 0));
}

/* A load, which an mbarrier counts, or a store. */
static const Object *copy_block(Front *front, const Call *call)
{
    Value *map = call->arguments[0]->value, *buffer = buffer_argument(front, call, 2), *corner[MAX_RANK];
    scalars_argument(front, call, 1, map->type->rank, DTYPE_I32, corner);
    if (dtype_bits(buffer->type->dtype) != dtype_bits(map->type->dtype) ||
        element_count(buffer->type) != element_count(map->type))
        reject_argument(front, call, 2,
                        "shared memory of the size and element width of the descriptor's block");
    if (call->builtin->variant == OP_TENSOR_LOAD) {
        build_tensor_load(&front->builder, buffer, scalar_argument(front, call, 4, DTYPE_BOOL), map, corner,
                          mbarrier_argument(front, call, 3));
        return &none_object;
    }
    build_tensor_store(&front->builder, buffer, NULL, map, corner, (SyncAttributes){0});
    build_commit(&front->builder, QUEUE_BULK_STORES);
    return &none_object;
}

/* ---- Products. The prelude has checked their operands. ---- */

static const Object *product(Front *front, const Call *call)
{
    Value *a = call->arguments[0]->value, *b = call->arguments[1]->value, *c = call->arguments[2]->value;
    return tensor_new(front, call->builtin->variant == OP_WARP_DOT
                                 ? build_warp_dot(&front->builder, a, b, c)
                                 : build_warpgroup_dot(&front->builder, a, b, c,
                                                       scalar_argument(front, call, 3, DTYPE_BOOL)));
}

const Builtin hardware_builtins[] = {
    {"warp_specialize", "functions_and_args, worker_num_warps, worker_num_regs=None", specialize},
    {"num_warps", "", count_threads, false},
    {"num_ctas", "", count_threads, true},
    {"commit", "queue", commit},
    {"wait", "queue, num_outstanding, deps=()", wait},
    {"fence_async_shared", "cluster=False", fence},
    {"init", "mbarrier, count", use_mbarrier, OP_MBARRIER_INIT},
    {"invalidate", "mbarrier", use_mbarrier, OP_MBARRIER_INVALIDATE},
    {"arrive", "mbarrier, count, bytes, pred", use_mbarrier, OP_MBARRIER_ARRIVE},
    {"mbarrier_arrive", "mbarrier, increment_count=True", use_mbarrier, OP_MBARRIER_ARRIVE_AFTER_COPIES},
    {"await_phase", "mbarrier, phase, pred", use_mbarrier, OP_MBARRIER_WAIT},
    {"tensor_map", "dtype, block_shape, layout, base, shape, strides, pads_with_nan", tensor_map},
    {"load_block", "map, coord, result, barrier, pred", copy_block, OP_TENSOR_LOAD},
    {"store_block", "map, coord, src", copy_block, OP_TENSOR_STORE},
    {"warp_dot", "a, b, acc", product, OP_WARP_DOT},
    {"warpgroup_dot", "a, b, acc, use_acc", product, OP_WARPGROUP_DOT},
    {0},
};

static bool is_row_of(const Builtin *table, const Builtin *builtin)
{
    while (table->name != NULL && table != builtin)
        table++;
    return table == builtin;
}

bool needs_gluon(const Builtin *builtin)
{
    bool only_counts = strncmp(builtin->name, "num_", 4) == 0;
    return is_row_of(buffer_builtins, builtin) || (is_row_of(hardware_builtins, builtin) && !only_counts);
}
