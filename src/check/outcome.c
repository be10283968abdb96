/* Puts a recorded fault into words. */
#include "check/sites.h"

#include <inttypes.h>

static const char *verb_for(const Op *op)
{
    return op->opcode == OP_LOAD ? "reads" : op->opcode == OP_STORE ? "writes" : "updates";
}

/* Elements from the address that the launch passed, rounded down. */
static int64_t element_index(uint64_t address, uint64_t base, int bytes)
{
    return (int64_t)(address - base) >> __builtin_ctz((unsigned)bytes);
}

static void describe_address(Text *text, const Checks *checks, const Site *site, const CheckState *state,
                             uint64_t base)
{
    const char *name = checks->function->parameters.items[site->parameter].name;
    int bytes = dtype_bytes(site->lanes->pointee->dtype);
    TensorBounds bounds = state->bounds[site->parameter];
    int64_t index = element_index(state->details[0], base, bytes),
            first = element_index(bounds.begin, base, bytes);
    int64_t count = element_index(bounds.end, base, bytes) - first;
    text_printf(text, " %s element %" PRId64 " of '%s'", verb_for(site->op), index, name);
    if (bounds.begin != 0 || bounds.end == 0)
        text_printf(text, ", which has %" PRId64 " element%s", count, count == 1 ? "" : "s");
    if (bounds.begin != 0 && first != 0)
        text_printf(text, " from %" PRId64, first);
    if (state->details[0] != state->details[1])
        text_printf(text,
                    ": the offset %" PRId64
                    " overflowed int32; convert an index with .to(tl.int64) before multiplying",
                    element_index(state->details[1], base, bytes));
}

static void describe_false_hint(Text *text, Hint hint, const CheckState *state)
{
    static const char *const names[] = {[HINT_MULTIPLE_OF] = "multiple_of",
                                        [HINT_CONTIGUOUS] = "max_contiguous",
                                        [HINT_CONSTANT] = "max_constancy"};
    text_printf(text, " holds %" PRId64, (int64_t)state->details[0]);
    if (hint.kind != HINT_MULTIPLE_OF)
        text_printf(text, " after %" PRId64, (int64_t)state->details[1]);
    text_printf(text, ", so the hint %s(..., %" PRId64 ") is false", names[hint.kind], hint.amount);
}

/* The line of the kernel's own source where a shadow began. */
static int origin_line(const Checks *checks, const CheckState *state)
{
    uint64_t site = state->details[0];
    return site - 1 < (uint64_t)checks->sites.count
               ? span_position(checks->sites.items[site - 1].op->span).line
               : 0;
}

void check_outcome(Context *context, const Checks *checks, const CheckState *state, const uint64_t *arguments)
{
    if (state->site == 0)
        return;
    ENSURE(context, state->site <= (uint64_t)checks->sites.count);
    const Site *site = &checks->sites.items[state->site - 1];
    Text text = {.context = context};
    text_printf(&text, "program (%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")", state->program[0],
                state->program[1], state->program[2]);
    if (site->lanes->rank > 0) {
        text_append(&text, ", lane (");
        print_coordinates(&text, site->lanes, state->lane, false);
        text_append(&text, "),");
    }
    switch (site->kind) {
    case FAULT_ADDRESS:
        describe_address(&text, checks, site, state, arguments[site->parameter]);
        break;
    case FAULT_HINT:
        describe_false_hint(&text, site->op->attributes.hint, state);
        break;
    case FAULT_ASSUMPTION:
        text_append(&text, " finds this assumption false");
        break;
    case FAULT_DIVISION:
        text_printf(&text, " uses the result of an integer division by zero on line %d",
                    origin_line(checks, state));
        break;
    case FAULT_PADDING:
        text_printf(
            &text,
            " stores a maximum or minimum that was won by the zero in a masked lane of the load on line %d; "
            "give that load an `other` that cannot win",
            origin_line(checks, state));
        break;
    }
    fail_at(context, TILEC_ERROR_KERNEL, site->op->span, "%s", text_string(&text));
}
