/* The table of expanders, control flow, and what all expanders share. */
#include "gpu/expand/expand.h"

#include "base/bits.h"
#include "gpu/passes.h"

/* ---- Values ---- */

static bool is_distributed(const Type *type)
{
    return type->layout != NULL && !layout_is_shared(type->layout);
}

int register_count(const Type *type)
{
    return is_distributed(type) ? layout_register_count(type->layout) : 1;
}

Value **registers_of(const Expansion *expansion, const Value *old)
{
    return is_distributed(old->type) ? expansion->registers[old->id]
                                     : &expansion->rewriter.replacements[old->id];
}

Value **define_registers(Expansion *expansion, const Value *old)
{
    if (is_distributed(old->type))
        expansion->registers[old->id] = NEW_ARRAY(expansion->context, Value *, register_count(old->type));
    return registers_of(expansion, old);
}

const Layout *layout_in_team(const Expansion *expansion, const Type *type)
{
    if (type->layout != NULL)
        return type->layout;
    return layout_intern(expansion->context, layout_whole_in_thread(0, expansion->team.warp_count));
}

Fragment fragment_of(const Expansion *expansion, const Value *old)
{
    return (Fragment){layout_in_team(expansion, old->type), registers_of(expansion, old)};
}

Fragment new_fragment(const Expansion *expansion, const Layout *layout)
{
    return (Fragment){layout, NEW_ARRAY(expansion->context, Value *, layout_register_count(layout))};
}

void define_fragment(Expansion *expansion, const Value *old, Fragment fragment)
{
    fragment = exchange_in_warp(expansion, fragment, layout_in_team(expansion, old->type));
    deal_registers(expansion, 1, (Value *const *)&old, fragment.values);
}

int register_at(const Expansion *expansion, const Layout *layout, uint32_t position)
{
    uint32_t index = 0;
    ENSURE(expansion->context, bases_solve(&layout->registers, position, &index));
    return (int)index;
}

ValueList flatten_registers(const Expansion *expansion, int count, Value *const *old)
{
    ValueList all = {0};
    for (int i = 0; i < count; i++)
        for (int r = 0; r < register_count(old[i]->type); r++)
            LIST_PUSH(expansion->context, &all, registers_of(expansion, old[i])[r]);
    return all;
}

void deal_registers(Expansion *expansion, int count, Value *const *old, Value *const *registers)
{
    for (int i = 0; i < count; i++) {
        Value **own = define_registers(expansion, old[i]);
        for (int r = 0; r < register_count(old[i]->type); r++)
            own[r] = *registers++;
    }
}

/* ---- Threads ---- */

/* Bits that move by the same distance move together: one mask and one shift for each diagonal of the
 * matrix. */
Value *build_linear(Builder *builder, const Bases *map, Value *input)
{
    uint32_t diagonals[2 * BASES_MAX] = {0};
    for (int from = 0; from < map->count; from++)
        for (uint32_t rest = map->of[from]; rest != 0; rest &= rest - 1)
            diagonals[BASES_MAX + __builtin_ctz(rest) - from] |= 1U << from;

    Value *output = build_i32(builder, 0);
    for (int distance = -BASES_MAX; distance < BASES_MAX; distance++) {
        if (diagonals[BASES_MAX + distance] == 0)
            continue;
        Value *bits = build_with_integer(builder, OP_AND, input, diagonals[BASES_MAX + distance]);
        bits = build_with_integer(builder, distance < 0 ? OP_SHR : OP_SHL, bits, MAX(distance, -distance));
        output = build_binary(builder, OP_XOR, output, bits);
    }
    return output;
}

Value *build_thread_position(Expansion *expansion, const Layout *layout)
{
    Bases threads = layout_threads(layout);
    return build_linear(expansion->builder, &threads, expansion->team.thread);
}

Value *build_thread_test(Expansion *expansion, uint32_t mask, uint32_t bits)
{
    Builder *builder = expansion->builder;
    return build_with_integer(builder, OP_EQ,
                              build_with_integer(builder, OP_AND, expansion->team.thread, mask), bits);
}

Value *build_is_owner(Expansion *expansion, const Layout *layout)
{
    return build_thread_test(expansion, layout_copy_bits(layout), 0);
}

void build_team_barrier(Expansion *expansion)
{
    Team team = expansion->team;
    if (team.warp_count == 1)
        build_warp_barrier(expansion->builder);
    else if (team.barrier < 0)
        build_effect(expansion->builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
    else
        build_named_barrier(expansion->builder, team.barrier, team.warp_count * WARP_SIZE);
}

/* ---- Control flow ---- */

ValueList expand_block(Expansion *expansion, const Block *old)
{
    FOR_EACH_OP (op, old) {
        if (op->opcode == OP_YIELD)
            return flatten_registers(expansion, op->operand_count, op->operands);
        rewrite_op(&expansion->rewriter, op);
    }
    return (ValueList){0};
}

static void expand_with_yield(Expansion *expansion, const Block *old)
{
    ValueList yielded = expand_block(expansion, old);
    build_yield(expansion->builder, yielded.count, yielded.items);
}

static void expand_if(Expansion *expansion, const Op *op)
{
    Block *arms[2];
    for (int i = 0; i < 2; i++) {
        arms[i] = build_block(expansion->builder, BLOCK_BRANCH);
        expand_with_yield(expansion, op->blocks[i]);
    }
    expansion->builder->span = op->span;
    Op *branch = build_if(expansion->builder, registers_of(expansion, op->operands[0])[0], arms[0], arms[1]);
    deal_registers(expansion, op->result_count, op->results, branch->results);
}

/* Narrow floats go round a loop in words, as the instructions that make and take them have them. */
static int registers_per_word(const Type *type)
{
    bool is_narrow = is_distributed(type) && dtype_is_float(type->dtype) && dtype_bits(type->dtype) < 32;
    return is_narrow ? MIN(4 / dtype_bytes(type->dtype), register_count(type)) : 1;
}

static ValueList pack_registers(Expansion *expansion, int count, Value *const *old)
{
    ValueList words = {0};
    for (int i = 0; i < count; i++) {
        Value **own = registers_of(expansion, old[i]);
        for (int r = 0, step = registers_per_word(old[i]->type); r < register_count(old[i]->type); r += step)
            LIST_PUSH(expansion->context, &words,
                      step == 1 ? own[r] : build_pack(expansion->builder, step, own + r));
    }
    return words;
}

static void unpack_registers(Expansion *expansion, int count, Value *const *old, Value *const *words)
{
    for (int i = 0; i < count; i++) {
        Value **own = define_registers(expansion, old[i]);
        for (int r = 0, step = registers_per_word(old[i]->type); r < register_count(old[i]->type);
             r += step) {
            own[r] = *words++;
            if (step > 1)
                build_unpack(expansion->builder, own[r], element_type(expansion->context, old[i]->type),
                             own + r);
        }
    }
}

static void expand_loop(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    bool counts = op->opcode == OP_FOR;
    const Op *yield = block_yield(op->blocks[0]);
    Value *count = counts ? registers_of(expansion, op->operands[0])[0] : NULL;
    ValueList initial = pack_registers(expansion, op->result_count, op->operands + counts);
    Block *body = build_loop_body(builder, count, initial.count, initial.items);
    unpack_registers(expansion, op->operand_count, op->blocks[0]->arguments.items, body->arguments.items);
    expand_block(expansion, op->blocks[0]);
    ValueList next = pack_registers(expansion, yield->operand_count, yield->operands);
    build_yield(builder, next.count, next.items);
    builder->span = op->span;
    Op *loop = counts ? build_for(builder, count, initial.items, body, op->attributes)
                      : build_repeat(builder, initial.items, body);
    unpack_registers(expansion, op->result_count, op->results, loop->results);
}

static void expand_barrier(Expansion *expansion, const Op *op)
{
    (void)op;
    build_team_barrier(expansion);
}

static void expand_to_nothing(Expansion *expansion, const Op *op)
{
    (void)expansion;
    (void)op;
}

static void expand_unchanged(Expansion *expansion, const Op *op)
{
    rewrite_copy(&expansion->rewriter, op);
}

/* ---- The table ---- */

typedef struct ExpansionRule {
    Expander *expand;
    ScratchNeed *scratch;
} ExpansionRule;

#define AS_ELEMENTWISE_RULE(id, ...) [OP_##id] = {expand_elementwise},

/* clang-format off */
static const ExpansionRule rules[OP_COUNT] = {
    ELEMENTWISE_OPS(AS_ELEMENTWISE_RULE)
    [OP_CONSTANT] =          {expand_unchanged},
    [OP_PROGRAM_ID] =        {expand_unchanged},
    [OP_PROGRAM_COUNT] =     {expand_unchanged},
    [OP_SCRATCH] =           {expand_unchanged},
    [OP_ARANGE] =            {expand_arange},
    [OP_BROADCAST] =         {expand_broadcast},
    [OP_RESHAPE] =           {expand_reshape},
    [OP_PERMUTE] =           {expand_permute},
    [OP_JOIN] =              {expand_join},
    [OP_SPLIT] =             {expand_split},
    [OP_MAP] =               {expand_map},
    [OP_GATHER] =            {expand_gather, gather_scratch},
    [OP_HISTOGRAM] =         {expand_histogram, histogram_scratch},
    [OP_REDUCE] =            {expand_reduce, reduce_scratch},
    [OP_SCAN] =              {expand_scan, scan_scratch},
    [OP_DOT] =               {expand_dot, dot_scratch},
    [OP_LOAD] =              {expand_load, access_scratch},
    [OP_STORE] =             {expand_store},
    [OP_ATOMIC] =            {expand_atomic, access_scratch},
    [OP_COMPARE_AND_SWAP] =  {expand_atomic, access_scratch},
    [OP_CONVERT] =           {expand_convert, convert_scratch},
    [OP_ALLOCATE] =          {expand_allocate},
    [OP_INDEX_BUFFER] =      {expand_index_buffer},
    [OP_VIEW_BUFFER] =       {expand_view_buffer},
    [OP_READ_BUFFER] =       {expand_read_buffer},
    [OP_WRITE_BUFFER] =      {expand_write_buffer},
    [OP_GATHER_BUFFER] =     {expand_gather_buffer},
    [OP_SCATTER_BUFFER] =    {expand_scatter_buffer},
    [OP_COPY_TO_BUFFER] =    {expand_copy_to_buffer},
    [OP_KEEP_BUFFER] =       {expand_to_nothing},
    [OP_WARP_DOT] =          {expand_warp_dot},
    [OP_WARPGROUP_DOT] =     {expand_warpgroup_dot},
    [OP_COMMIT] =            {expand_commit},
    [OP_WAIT] =              {expand_wait},
    [OP_ASYNC_FENCE] =       {expand_unchanged},
    [OP_MBARRIER_INIT] =     {expand_mbarrier_change},
    [OP_MBARRIER_INVALIDATE] = {expand_mbarrier_change},
    [OP_MBARRIER_ARRIVE] =   {expand_mbarrier_change},
    [OP_MBARRIER_ARRIVE_AFTER_COPIES] = {expand_arrival_after_copies},
    [OP_MBARRIER_WAIT] =     {expand_unchanged},
    [OP_TENSOR_MAP] =        {expand_tensor_map},
    [OP_WRITE_TENSOR_MAP] =  {expand_tensor_map},
    [OP_TENSOR_LOAD] =       {expand_tensor_copy},
    [OP_TENSOR_STORE] =      {expand_tensor_copy},
    [OP_SPECIALIZE] =        {expand_specialize},
    [OP_IF] =                {expand_if},
    [OP_FOR] =               {expand_loop},
    [OP_REPEAT] =            {expand_loop},
    [OP_BARRIER] =           {expand_barrier},
    [OP_ASSUME] =            {expand_to_nothing},
    [OP_ASSERT] =            {expand_assert},
    [OP_PRINT] =             {expand_print},
    [OP_ASSEMBLY] =          {expand_assembly},
    [OP_VOLATILE_ASSEMBLY] = {expand_assembly},
};
/* clang-format on */

int scratch_bytes(const Function *function, const Op *op, const int *uses)
{
    bool is_used = false;
    for (int i = 0; i < op->result_count; i++)
        is_used |= uses[op->results[i]->id] > 0;
    return is_used && rules[op->opcode].scratch != NULL ? rules[op->opcode].scratch(function, op) : 0;
}

/* Inside a combiner each thread is on its own, so its scalar code is copied as it is. */
static bool expand_op(Rewriter *rewriter, const Op *op)
{
    Expansion *expansion = rewriter->state;
    if (in_combiner(op->parent) && op->opcode != OP_PRINT && op->opcode != OP_HINT)
        return false;
    if (rules[op->opcode].expand == NULL)
        fail_at(expansion->context, TILEC_ERROR_UNSUPPORTED, op->span, "the GPU back end has no '%s'",
                op_info[op->opcode].text);
    rules[op->opcode].expand(expansion, op);
    return true;
}

Function *expand_tiles(const Function *function, const SharedMemory *shared, GpuTarget target)
{
    Expansion expansion = {
        .context = function->context,
        .target = target,
        .facts = find_facts(function),
        .shared = shared,
        .uses = count_uses(function),
        .registers = NEW_ARRAY(function->context, Value **, function->value_count),
    };
    expansion.rewriter = rewriter_start(function, expand_op, &expansion);
    expansion.builder = &expansion.rewriter.builder;

    int warp_count = function->options.warp_count;
    Function *expanded = expansion.builder->function;
    expanded->level = LEVEL_THREADS;
    expanded->block = (ThreadBlock){{warp_count * WARP_SIZE, 1, 1}, (int)shared_memory_bytes(shared)};
    Value *thread = build_thread_index(expansion.builder, 0);
    Value *warp = build_shuffle(expansion.builder, SHUFFLE_INDEX,
                                build_with_integer(expansion.builder, OP_SHR, thread, LANE_BITS),
                                build_i32(expansion.builder, 0));
    expansion.team = (Team){warp_count, -1, thread, warp};
    if (!expand_with_workers(&expansion))
        expand_block(&expansion, function->body);
    return expanded;
}
