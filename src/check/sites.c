/* The list of the checker's passes, and the code that records a fault. */
#include "check/sites.h"

#include "opt/opt.h"

int add_site(Checks *checks, Site site)
{
    LIST_PUSH(checks->function->context, &checks->sites, site);
    return checks->sites.count;
}

static Value *state_word(Builder *builder, size_t offset)
{
    const ValueList *parameters = &builder->function->body->arguments;
    return build_offset(builder, parameters->items[parameters->count - 1],
                        build_i32(builder, (int64_t)(offset / sizeof(uint64_t))));
}

Value *build_state_load(Builder *builder, size_t offset)
{
    return build_load(builder, state_word(builder, offset), NULL, NULL, (MemoryAttributes){0});
}

/* `mask`, if not NULL, picks one lane of the value. */
static void store_in_state(Builder *builder, size_t offset, Value *value, Value *mask)
{
    build_store(builder, build_broadcast(builder, state_word(builder, offset), value->type), mask,
                build_cast(builder, value, DTYPE_U64), (MemoryAttributes){0});
}

Value *build_whole_reduction(Builder *builder, Opcode combiner, Value *tile)
{
    while (tile->type->rank > 0)
        tile = build_combined(builder, OP_REDUCE, combiner, tile, tile->type->rank - 1);
    return tile;
}

/* Each element's place in row-major order. */
static Value *build_lane_numbers(Builder *builder, const Type *like)
{
    Value *numbers = build_i32(builder, 0);
    for (int axis = 0; axis < like->rank; axis++)
        numbers =
            build_binary(builder, OP_ADD, build_with_integer(builder, OP_MUL, numbers, like->shape[axis]),
                         build_along_axis(builder, build_arange(builder, like->shape[axis]), like, axis));
    return numbers;
}

static Block *empty_branch(Builder *builder)
{
    Block *block = build_block(builder, BLOCK_BRANCH);
    build_yield(builder, 0, NULL);
    return block;
}

Value *build_fault_test(Builder *builder, int site, Value *bad, Value *first_detail, Value *second_detail)
{
    const Type *word = scalar_type(builder->context, DTYPE_U64);
    Value *numbers = build_lane_numbers(builder, bad->type), *none = build_i32(builder, INT32_MAX);
    Value *lane = build_whole_reduction(builder, OP_MIN, build_select(builder, bad, numbers, none));
    Value *is_found = build_binary(builder, OP_NE, lane, none), *zero = build_integer(builder, word, 0);

    Block *claim = build_block(builder, BLOCK_BRANCH);
    Value *earlier = build_value(builder, OP_COMPARE_AND_SWAP, word,
                                 VALUES(state_word(builder, offsetof(CheckState, site)),
                                        build_bool(builder, true), build_integer(builder, word, site), zero),
                                 (Attributes){.memory.ordering = ORDER_RELAXED});
    Value *is_first = build_binary(builder, OP_EQ, earlier, zero);
    for (int axis = 0; axis < 3; axis++)
        store_in_state(builder, offsetof(CheckState, program) + (size_t)axis * sizeof(uint64_t),
                       build_program_id(builder, axis), is_first);
    store_in_state(builder, offsetof(CheckState, lane), lane, is_first);
    Value *picked = build_binary(builder, OP_EQ, numbers, build_select(builder, is_first, lane, none));
    if (first_detail != NULL)
        store_in_state(builder, offsetof(CheckState, details[0]), first_detail, picked);
    if (second_detail != NULL)
        store_in_state(builder, offsetof(CheckState, details[1]), second_detail, picked);
    build_yield(builder, 0, NULL);
    build_if(builder, is_found, claim, empty_branch(builder));
    return build_not(builder, is_found);
}

const Checks *add_checks(Function **function, bool follows_padding)
{
    Context *context = (*function)->context;
    Checks *checks = NEW(context, Checks);
    checks->function = *function;
    /* With inductions closed, an address is a formula of the loop's index, which can be bounded cheaply. */
    Function *checked = close_inductions(expand_block_accesses(*function, NULL));
    function_add_parameter(
        checked, pointer_type(context, scalar_type(context, DTYPE_U64)),
        (Parameter){.name = "check_state", .divisibility = sizeof(uint64_t), .overlap_group = INT32_MAX});
    checked = check_divisions(checked, checks);
    if (follows_padding)
        checked = check_padding(checked, checks);
    *function = check_addresses(check_claims(checked, checks), checks);
    return checks;
}
