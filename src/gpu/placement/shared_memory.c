/* Places shared memory by liveness: the largest claims first, each in the lowest gap that is free for its
 * life. */
#include "gpu/placement/shared_memory.h"

#include "base/bits.h"
#include "gpu/expand/expand.h"
#include "ir/lifetime.h"
#include "layout/shared.h"

#include <limits.h>
#include <stdlib.h>

/* Reusing memory takes a barrier. Small claims therefore keep theirs to the end, while a budget lasts. */
enum { SMALL_CLAIM_BYTES = 1024, UNSHARED_BUDGET_BYTES = 4096, SWIZZLE_PERIOD_BYTES = 1024 };

/* Memory for one op's scratch, or for all the buffers that some value cannot tell apart. */
typedef struct Claim {
    Region region;
    int64_t bytes, alignment;
    int first, last; /* in the time of lifetime.h */
    int number;
    struct Claim *merged_into;
} Claim;

typedef struct Placement {
    Claim *claim;
    int64_t offset;
} Placement;

struct SharedMemory {
    const Function *function;
    Claim **claims_of_values; /* by id */
    Map scratch, placements;  /* by op */
    LIST(Claim *) claims;
    LIST(const Op *) allocations;
    int64_t bytes;

    const int *uses, *last_uses;
    int time;
};

static bool is_buffer(const Value *value)
{
    return value->type->kind == TYPE_BUFFER;
}

static Claim *claim_of(const SharedMemory *shared, const Value *buffer)
{
    Claim *claim = shared->claims_of_values[buffer->id];
    while (claim != NULL && claim->merged_into != NULL)
        claim = claim->merged_into;
    return claim;
}

static Claim *add_claim(SharedMemory *shared, int64_t bytes, int64_t alignment)
{
    Claim *claim = NEW(shared->function->context, Claim);
    *claim = (Claim){.bytes = bytes,
                     .alignment = alignment,
                     .first = shared->time,
                     .last = shared->time,
                     .number = shared->claims.count};
    LIST_PUSH(shared->function->context, &shared->claims, claim);
    return claim;
}

/* A swizzle is a function of the address, for the tensor cores and for windows alike. */
static int64_t alignment_of(const Type *buffer)
{
    int64_t alignment = buffer_bytes(buffer) >= BANK_ROW_BYTES ? BANK_ROW_BYTES : VECTOR_BYTES;
    for (int i = 0; i < buffer->layout->offsets.count; i++) {
        uint64_t offset = (uint64_t)buffer->layout->offsets.of[i] * (uint64_t)dtype_bytes(buffer->dtype);
        if (offset == 0 || is_power_of_two(offset))
            continue;
        uint64_t row = (uint64_t)1 << log2_of(offset);
        alignment = MAX(alignment, (int64_t)MIN(2 * row, SWIZZLE_PERIOD_BYTES));
        alignment = MAX(alignment, (int64_t)2 << log2_of(offset - row));
    }
    return alignment;
}

/* Records that `buffer` may be a view of what `source` is. */
static void note_view(SharedMemory *shared, const Value *buffer, const Value *source)
{
    if (!is_buffer(buffer) || !is_buffer(source))
        return;
    Claim *claim = claim_of(shared, source), *other = claim_of(shared, buffer);
    if (other != NULL && other != claim) {
        other->merged_into = claim;
        claim->first = MIN(claim->first, other->first);
        claim->last = MAX(claim->last, other->last);
        claim->alignment = MAX(claim->alignment, other->alignment);
    }
    shared->claims_of_values[buffer->id] = claim;
    claim->last = MAX(claim->last, shared->last_uses[buffer->id]);
    claim->alignment = MAX(claim->alignment, alignment_of(buffer->type));
}

static void note_allocation(SharedMemory *shared, const Op *op)
{
    const Value *buffer = op->results[0];
    shared->claims_of_values[buffer->id] = add_claim(shared, 0, MAX(op->attributes.allocation.alignment, 1));
    note_view(shared, buffer, buffer);
    LIST_PUSH(shared->function->context, &shared->allocations, op);
}

/* A result that is a buffer is a view of the operand in its own place, if the op passes them through; else of
 * any. */
static void note_results(SharedMemory *shared, const Op *op)
{
    for (int i = 0; i < op->result_count; i++)
        for (int k = 0; is_buffer(op->results[i]) && k < op->operand_count; k++)
            if (k == i || op->result_count == 1)
                note_view(shared, op->results[i], op->operands[k]);
}

static void survey_block(SharedMemory *shared, const Block *block);

static void survey_structure(SharedMemory *shared, const Op *op)
{

    int start = shared->time;
    for (int i = 0; is_loop(op) && i < op->result_count; i++) {
        note_view(shared, loop_carried(op, i), loop_initial(op, i));
        note_view(shared, op->results[i], loop_initial(op, i));
    }
    for (int k = 0; k < op->block_count; k++) {
        survey_block(shared, op->blocks[k]);
        const Op *yield = block_yield(op->blocks[k]);
        for (int i = 0; i < op->result_count && yield->operand_count > 0; i++)
            note_view(shared, op->results[i], yield->operands[i + (op->opcode == OP_REPEAT)]);
    }
    /* Partitions run at the same time, so whatever one of them uses lives as long as they all do. */
    for (int i = 0; op->opcode == OP_SPECIALIZE && i < shared->claims.count; i++) {
        Claim *claim = shared->claims.items[i];
        if (claim->last >= start) {
            claim->first = MIN(claim->first, start);
            claim->last = MAX(claim->last, shared->time);
        }
    }
}

static void survey_block(SharedMemory *shared, const Block *block)
{
    FOR_EACH_OP (op, block) {
        shared->time++;
        int bytes = in_combiner(block) ? 0 : scratch_bytes(shared->function, op, shared->uses);
        if (bytes > 0)
            map_put_pointer(
                shared->function->context, &shared->scratch, op,
                add_claim(shared, bytes, bytes >= BANK_ROW_BYTES ? BANK_ROW_BYTES : VECTOR_BYTES));
        if (op->opcode == OP_ALLOCATE)
            note_allocation(shared, op);
        else if (op->block_count > 0)
            survey_structure(shared, op);
        else
            note_results(shared, op);
    }
}

static void add_to_claim(SharedMemory *shared, const Op *allocation)
{
    Context *context = shared->function->context;
    Claim *claim = claim_of(shared, allocation->results[0]);
    Placement placement = {claim, round_up(claim->bytes, claim->alignment)};
    claim->region.synchronised_by_hand = allocation->attributes.allocation.synchronised_by_hand &&
                                         (claim->bytes == 0 || claim->region.synchronised_by_hand);
    claim->bytes = placement.offset + buffer_bytes(allocation->results[0]->type);
    map_put_pointer(context, &shared->placements, allocation, COPY_ARRAY(context, Placement, &placement, 1));
}

static int larger_first(const void *left, const void *right)
{
    const Claim *a = *(Claim *const *)left, *b = *(Claim *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : a->number - b->number;
}

static void place(SharedMemory *shared, int index)
{
    Claim *claim = shared->claims.items[index];
    int64_t begin = 0;
    for (int i = 0; i < index; i++) {
        const Claim *other = shared->claims.items[i];
        bool is_live = other->first <= claim->last && claim->first <= other->last;
        if (is_live && other->region.begin < begin + claim->bytes && begin < other->region.end) {
            begin = round_up(other->region.end, claim->alignment);
            i = -1;
        }
    }
    claim->region.begin = begin;
    claim->region.end = begin + claim->bytes;
    shared->bytes = MAX(shared->bytes, claim->region.end);
}

const SharedMemory *place_shared_memory(const Function *function, bool is_tight)
{
    Context *context = function->context;
    SharedMemory *shared = NEW(context, SharedMemory);
    *shared = (SharedMemory){function, NEW_ARRAY(context, Claim *, function->value_count),
                             .uses = count_uses(function), .last_uses = find_last_uses(function)};
    survey_block(shared, function->body);
    for (int i = 0; i < shared->allocations.count; i++)
        add_to_claim(shared, shared->allocations.items[i]);

    int64_t budget = is_tight ? 0 : UNSHARED_BUDGET_BYTES;
    for (int i = 0; i < shared->claims.count; i++) {
        Claim *claim = shared->claims.items[i];
        if (claim->bytes <= MIN(SMALL_CLAIM_BYTES, budget)) {
            budget -= claim->bytes;
            claim->first = 0;
            claim->last = INT_MAX;
        }
    }
    if (shared->claims.count > 0)
        qsort((void *)shared->claims.items, (size_t)shared->claims.count, sizeof(Claim *), larger_first);
    for (int i = 0; i < shared->claims.count; i++)
        place(shared, i);
    return shared;
}

int64_t shared_memory_bytes(const SharedMemory *shared)
{
    return shared->bytes;
}

const Region *buffer_region(const SharedMemory *shared, const Value *buffer)
{
    return &claim_of(shared, buffer)->region;
}

const Region *scratch_region(const SharedMemory *shared, const Op *op)
{
    const Claim *claim = map_get_pointer(&shared->scratch, op);
    return claim != NULL ? &claim->region : NULL;
}

int64_t allocation_address(const SharedMemory *shared, const Op *op)
{
    const Placement *placement = map_get_pointer(&shared->placements, op);
    return placement->claim->region.begin + placement->offset;
}
