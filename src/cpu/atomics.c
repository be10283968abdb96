/* Atomics that only accumulate. A locked instruction costs as much as dozens of others, and far more when
 * cores contend for its line, yet neighbouring programs mostly update the same few addresses. So updates
 * gather in a small table in the thread's scratch, a vector of adjacent addresses or a single one to an entry, and reach
 * memory when their entry is needed for other addresses or the thread's run of programs ends. */
#include "base/bits.h"
#include "cpu/lowering.h"
#include "ir/evaluate.h"

enum { MIN_ENTRIES = 16, MAX_ENTRIES = 4096 };

typedef struct UpdateTable {
    const Op *op;
    int entry_count, width; /* elements in an entry */
    Value *addresses;       /* 0 in a free entry */
    Value *updates;
    Opcode combiner;
    Value *identity;
    bool by_rank; /* floats are kept as integers that order them as the atomic does */
} UpdateTable;

void note_observers(Op *op, void *state)
{
    Lowering *lowering = state;
    bool accumulates = op->opcode == OP_ATOMIC && op->attributes.memory.atomic != ATOMIC_EXCHANGE &&
                       lowering->uses[op->results[0]->id] == 0;
    Footprint footprint =
        op->block_count == 0 && !accumulates ? footprint_of(lowering->aliases, op) : (Footprint){0};
    lowering->observed |= footprint.reads | footprint.writes;
    for (AtomicKind kind = 0; kind < ATOMIC_EXCHANGE && accumulates; kind++)
        if (kind != op->attributes.memory.atomic)
            lowering->updated_otherwise[kind] |= accesses_of(lowering->aliases, op).writes;
}

/* Nothing in the kernel can tell when such an update happens, nor in what order with others of its kind. */
bool can_defer(Lowering *lowering, const Op *op)
{
    if (op->opcode != OP_ATOMIC || op->attributes.memory.atomic == ATOMIC_EXCHANGE ||
        op->results[0]->type->dtype == DTYPE_BOOL)
        return false;
    Origins others = lowering->observed | lowering->updated_otherwise[op->attributes.memory.atomic];
    return !may_overlap(lowering->aliases, origins_of(lowering->aliases, op->operands[0]), others);
}

/* Its own inverse: it flips all but the sign of a negative number. */
static Value *flip_negative(Builder *builder, Value *bits)
{
    int width = dtype_bits(bits->type->dtype);
    Value *flips = build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, bits, width - 1),
                                      (int64_t)low_bits(width - 1));
    return build_binary(builder, OP_XOR, bits, flips);
}

static void apply_update(Lowering *lowering, const UpdateTable *table, Value *pointer, Value *update)
{
    Builder *builder = lowering->builder;
    const Type *bits = scalar_type(lowering->context, integer_dtype(dtype_bits(update->type->dtype), true));
    Value *changes = build_binary(builder, OP_NE, build_bitcast(builder, update, bits),
                                  build_bitcast(builder, table->identity, bits));
    if (table->by_rank)
        update = build_bitcast(builder, flip_negative(builder, update), pointer->type->pointee);
    build_atomic(builder, pointer, changes, update, table->op->attributes.memory);
}

static Value *updates_of(Lowering *lowering, const UpdateTable *table, Value *entry)
{
    return build_offset(lowering->builder, table->updates,
                        build_with_integer(lowering->builder, OP_MUL, entry, table->width));
}

/* Gives whether it could. */
static Value *apply_by_vector(Lowering *lowering, const UpdateTable *table, Value *address, Value *updates)
{
    enum { ALIGNMENT = 16 };
    Builder *builder = lowering->builder;
    if (table->width == 1 || table->combiner != OP_ADD || table->identity->type->dtype != DTYPE_F32 ||
        lowering->target.vectors == CPU_PORTABLE)
        return build_bool(builder, false);
    Value *is_aligned =
        build_with_integer(builder, OP_EQ, build_with_integer(builder, OP_AND, address, ALIGNMENT - 1), 0);
    Guard guard = begin_guard(lowering, is_aligned);
    build_effect(
        builder, OP_VECTOR_ADD_TO,
        VALUES(build_bitcast(builder, address, updates->type), load_vector(lowering, updates, NULL, NULL)),
        NO_ATTRIBUTES);
    end_guard(lowering, guard);
    return is_aligned;
}

/* Applies what an entry holds, if anything, and hands it to other addresses. */
static void reassign_entry(Lowering *lowering, const UpdateTable *table, Value *entry, Value *address)
{
    Builder *builder = lowering->builder;
    Value *old = load_word(builder, table->addresses, entry), *updates = updates_of(lowering, table, entry);
    Guard if_in_use = begin_guard(lowering, build_with_integer(builder, OP_NE, old, 0));
    Guard if_left = begin_guard(lowering, build_not(builder, apply_by_vector(lowering, table, old, updates)));
    Loop loop = begin_loop(lowering, build_i64(builder, table->width), 0, NULL);
    Value *pointer = build_bitcast(builder, old, table->op->operands[0]->type);
    apply_update(lowering, table, build_offset(builder, pointer, loop.index),
                 load_word(builder, updates, loop.index));
    end_loop(lowering, &loop);
    end_guard(lowering, if_left);
    end_guard(lowering, if_in_use);
    store_word(builder, table->addresses, entry, address);
    if (table->width > 1)
        store_vector(lowering, updates, NULL, table->identity, false);
    else
        build_store(builder, updates, NULL, table->identity, (MemoryAttributes){0});
}

static void gather_update(Lowering *lowering, const UpdateTable *table, Value *pointer, Value *update)
{
    Builder *builder = lowering->builder;
    Value *address = build_bitcast(builder, pointer, scalar_type(lowering->context, DTYPE_I64));
    int run =
        table->width == 1
            ? 1
            : MIN(table->width,
                  table->op->results[0]->type->shape[adjacent_axis(lowering->facts, table->op->operands[0])]);
    Value *entry = build_with_integer(builder, OP_SHR, address,
                                      log2_of((uint64_t)run * (uint64_t)dtype_bytes(update->type->dtype)));
    entry = build_with_integer(builder, OP_AND, entry, table->entry_count - 1);
    Value *is_taken = build_binary(builder, OP_NE, load_word(builder, table->addresses, entry), address);
    Guard if_taken = begin_guard(lowering, is_taken);
    reassign_entry(lowering, table, entry, address);
    end_guard(lowering, if_taken);

    Value *updates = updates_of(lowering, table, entry);
    if (table->width > 1)
        store_vector(
            lowering, updates, NULL,
            build_binary(builder, table->combiner, load_vector(lowering, updates, NULL, NULL), update),
            false);
    else
        build_store(builder, updates, NULL,
                    build_binary(builder, table->combiner, load_word(builder, updates, build_i64(builder, 0)),
                                 update),
                    (MemoryAttributes){0});
}

/* For a run whose addresses turn out not to be adjacent. */
static void apply_each(Scope *scope, const UpdateTable *table, const Run *run, Value *updates)
{
    Lowering *lowering = scope->lowering;
    Builder *builder = lowering->builder;
    Value *spilled = allocate_scratch(lowering, updates->type, lowering->lanes, lowering->position);
    store_vector(lowering, spilled, NULL, updates, false);
    Loop loop = begin_loop(lowering, build_i64(builder, run->length), 0, NULL);
    Run single = *run;
    single.axis = NO_AXIS;
    single.index[run->axis] = build_binary(builder, OP_ADD, run->index[run->axis], loop.index);
    Value *pointer = elements_at(scope, table->op->operands[0], &single);
    apply_update(lowering, table, pointer, load_word(builder, spilled, loop.index));
    end_loop(lowering, &loop);
}

static void visit_update(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    const UpdateTable *table = nest->task;
    Value *const *operands = table->op->operands;
    Value *mask = elements_at(scope, operands[1], run), *updates = elements_at(scope, operands[2], run);
    if (scope->active != NULL)
        mask = build_binary(builder, OP_AND, mask, scope->active);
    if (table->by_rank)
        updates = flip_negative(builder, build_bitcast(builder, updates, table->identity->type));
    updates = build_select(builder, mask, updates, table->identity);

    Line line = trace_line(&scope->tracer, operands[0], run);
    bool may_be_adjacent = line.first != NULL && (run->axis == NO_AXIS || is_constant(line.step, 1));
    if (may_be_adjacent && is_constant(line.holds, 1)) {
        gather_update(lowering, table, line.first, updates);
        return;
    }
    Block *adjacent = build_block(builder, BLOCK_BRANCH);
    if (may_be_adjacent)
        gather_update(lowering, table, line.first, updates);
    build_yield(builder, 0, NULL);
    Block *scattered = build_block(builder, BLOCK_ONCE);
    apply_each(scope, table, run, updates);
    build_yield(builder, 0, NULL);
    build_if(builder, may_be_adjacent ? line.holds : build_bool(builder, false), adjacent, scattered);
}

void lower_deferred_atomic(Lowering *lowering, const Op *op)
{
    static const Opcode combiners[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                                       [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    const Type *type = op->results[0]->type;
    int axis = adjacent_axis(lowering->facts, op->operands[0]);
    UpdateTable *table = NEW(lowering->context, UpdateTable);
    *table = (UpdateTable){op, .width = axis != NO_AXIS ? lowering->lanes : 1,
                           .combiner = combiners[op->attributes.memory.atomic]};
    table->entry_count = (int)MAX(MIN(4 * element_count(type) / table->width, MAX_ENTRIES), MIN_ENTRIES);
    table->by_rank = dtype_is_float(type->dtype) && table->combiner != OP_ADD;
    const Type *kept = scalar_type(
        lowering->context, table->by_rank ? integer_dtype(dtype_bits(type->dtype), true) : type->dtype);
    table->identity = build_bits(lowering->builder, kept, identity_bits(table->combiner, kept->dtype));
    table->addresses =
        allocate_lasting(lowering, scalar_type(lowering->context, DTYPE_I64), table->entry_count);
    table->updates = allocate_lasting(lowering, kept, (int64_t)table->entry_count * table->width);
    LIST_PUSH(lowering->context, &lowering->update_tables, table);
    remark(lowering->context, op->span, "each thread gathers these updates, and applies them later");
    emit_nest(&(Nest){lowering, type, axis, 3, op->operands, .is_aligned = true, .is_bulky = true,
                      .visit = visit_update, .task = table});
}

void sweep_update_tables(Lowering *lowering, bool applies)
{
    Builder *builder = lowering->builder;
    for (int i = 0; i < lowering->update_tables.count; i++) {
        const UpdateTable *table = lowering->update_tables.items[i];
        Loop loop = begin_loop(lowering, build_i64(builder, table->entry_count), 0, NULL);
        if (applies)
            reassign_entry(lowering, table, loop.index, build_i64(builder, 0));
        else
            build_store(builder, build_offset(builder, table->addresses, loop.index), NULL,
                        build_i64(builder, 0), (MemoryAttributes){0});
        end_loop(lowering, &loop);
    }
}
