/* The list of the checker's passes, and the code that records a fault. */
#include "check/sites.h"

#include "check/sampling.h"
#include "opt/opt.h"

#include <string.h>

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

enum { NO_LANE = INT32_MAX, FINDING_PARTS = 3 };

/* Tiles of one shape: the numbers of bad lanes or NO_LANE, then their two details. */
typedef struct Findings {
    Value *parts[FINDING_PARTS];
} Findings;

/* Goes through the lanes a sample at a time, keeping the first bad one for each place in the sample. Leaves
 * the findings as they are if the tiles cannot be sampled. */
static void search_in_samples(Builder *builder, Value *bad, Findings *findings)
{
    Value *first_places = build_arange(builder, SAMPLE_LENGTH);
    Value *count = build_i32(builder, element_count(bad->type) / SAMPLE_LENGTH), *initial[FINDING_PARTS];
    for (int i = 0; i < FINDING_PARTS; i++)
        initial[i] = build_integer(
            builder, type_with_dtype(builder->context, first_places->type, findings->parts[i]->type->dtype),
            NO_LANE);
    Block *body = build_loop_body(builder, count, FINDING_PARTS, initial);
    Value **kept = body->arguments.items + 1;
    Value *places = build_binary(builder, OP_ADD,
                                 build_with_integer(builder, OP_MUL, body->arguments.items[0], SAMPLE_LENGTH),
                                 first_places);
    Sampler sampler = {builder};
    Value *is_bad = build_sample(&sampler, bad, places);
    Value *next[] = {places, build_sample(&sampler, findings->parts[1], places),
                     build_sample(&sampler, findings->parts[2], places)};
    if (is_bad == NULL || next[1] == NULL || next[2] == NULL) {
        builder_leave(builder);
        return;
    }
    Value *is_first =
        build_binary(builder, OP_AND, is_bad, build_with_integer(builder, OP_EQ, kept[0], NO_LANE));
    for (int i = 0; i < FINDING_PARTS; i++)
        next[i] = build_select(builder, is_first, next[i], kept[i]);
    build_yield(builder, FINDING_PARTS, next);
    const Op *loop = build_for(builder, count, initial, body,
                               (Attributes){.loop = {.stage_count = 1, .unroll_factor = 1}});
    memcpy((void *)findings->parts, (const void *)loop->results, sizeof findings->parts);
}

Value *build_fault_test(Builder *builder, int site, Value *bad, Value *first_detail, Value *second_detail)
{
    const Type *word = scalar_type(builder->context, DTYPE_U64);
    Value *none = build_i32(builder, NO_LANE), *zero = build_integer(builder, word, 0);
    Findings findings = {{build_select(builder, bad, build_lane_numbers(builder, bad->type), none),
                          first_detail != NULL ? first_detail : zero,
                          second_detail != NULL ? second_detail : zero}};
    if (element_count(bad->type) > SAMPLE_LENGTH)
        search_in_samples(builder, bad, &findings);
    Value *lane = build_whole_reduction(builder, OP_MIN, findings.parts[0]);
    Value *is_found = build_binary(builder, OP_NE, lane, none);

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
    Value *picked = build_binary(builder, OP_EQ, findings.parts[0],
                                 build_select(builder, is_first, lane, build_i32(builder, -1)));
    for (size_t i = 0; i < 2; i++)
        if ((i == 0 ? first_detail : second_detail) != NULL)
            store_in_state(builder, offsetof(CheckState, details) + i * sizeof(uint64_t),
                           findings.parts[1 + i], picked);
    build_only_if(builder, is_found, claim);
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
