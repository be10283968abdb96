/* Finds two programs that touch one element without atomics, one of them writing.
 *
 * Each element of a written tensor remembers a program that wrote it and one that read it. An earlier
 * program's access is taken to be ordered before this one's if that program used an atomic after it, and this
 * one has used one by now: that is how locks and flags look. A write that changes nothing harms nobody. */
#include "interp/machine.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PAGE_ELEMENTS = 1 << 14 };

/* Consecutive accesses by one op of one program, with no atomic between them. */
typedef struct Visit {
    const Op *op;
    int program_id[3];
    int64_t program;  /* its number */
    bool is_released; /* the program used an atomic afterwards */
} Visit;

/* Indices of visits, from 1. */
typedef struct History {
    uint32_t write, read;
} History;

struct Races {
    LIST(Visit) visits;
    int first_unreleased;
    int64_t acquirer; /* the last program to use an atomic */
    Map pages;        /* of History */
    uint64_t last_key;
    History *last_page;
};

Races *races_create(Context *context)
{
    Races *races = NEW(context, Races);
    races->acquirer = -1;
    return races;
}

void races_synchronize(Machine *machine)
{
    Races *races = machine->races;
    for (; races->first_unreleased < races->visits.count; races->first_unreleased++) {
        Visit *visit = &races->visits.items[races->first_unreleased];
        visit->is_released = visit->program == machine->program_number;
    }
    races->acquirer = machine->program_number;
}

/* Elements of different widths are kept apart. Pages come from the heap, as a tensor may dwarf a context. */
static History *history_of(Machine *machine, uint64_t address, int bytes)
{
    Races *races = machine->races;
    uint64_t element = address / (uint64_t)bytes, key = element / PAGE_ELEMENTS << 4 | (uint64_t)bytes;
    if (key != races->last_key) {
        void **page = map_slot(machine->context, &races->pages, &key, sizeof key);
        if (*page == NULL) {
            if ((*page = calloc(PAGE_ELEMENTS, sizeof(History))) == NULL)
                fail_at(machine->context, TILEC_ERROR_MEMORY, NO_SPAN, "out of memory");
            context_defer(machine->context, free, *page);
        }
        races->last_key = key;
        races->last_page = *page;
    }
    return &races->last_page[element % PAGE_ELEMENTS];
}

static const Visit *rival(const Machine *machine, uint32_t index)
{
    const Races *races = machine->races;
    const Visit *visit = index != 0 ? &races->visits.items[index - 1] : NULL;
    return visit == NULL || visit->program == machine->program_number ||
                   (visit->is_released && races->acquirer == machine->program_number)
               ? NULL
               : visit;
}

static uint32_t current_visit(Machine *machine, const Op *op)
{
    Races *races = machine->races;
    const Visit *last =
        races->visits.count > races->first_unreleased ? &races->visits.items[races->visits.count - 1] : NULL;
    const int *id = machine->program_id;
    if (last == NULL || last->op != op || last->program != machine->program_number)
        LIST_PUSH(machine->context, &races->visits,
                  (Visit){op, {id[0], id[1], id[2]}, machine->program_number});
    return (uint32_t)races->visits.count;
}

static bool writes(const Op *op)
{
    return op_has_trait(op, TRAIT_WRITES);
}

static noreturn void fail_for_race(Machine *machine, const Op *op, const Type *tile, size_t lane,
                                   int parameter, uint64_t address, const Visit *other)
{
    const int *id = machine->program_id;
    Text text = {.context = machine->context};
    text_printf(&text, "program (%d, %d, %d)%s", id[0], id[1], id[2], tile->rank > 0 ? ", lane (" : "");
    print_coordinates(&text, tile, lane, false);
    fail_at(machine->context, TILEC_ERROR_KERNEL, op->span,
            "%s%s %s element %" PRId64 " of '%s', which program (%d, %d, %d) %s on line %d: a race, since "
            "programs run in any order",
            text_string(&text), tile->rank > 0 ? ")," : "", writes(op) ? "writes" : "reads",
            (int64_t)(address - machine->launch->arguments[parameter]) / dtype_bytes(tile->dtype),
            machine->program->function->parameters.items[parameter].name, other->program_id[0],
            other->program_id[1], other->program_id[2], writes(other->op) ? "writes" : "reads",
            span_position(other->op->span).line);
}

void races_note(Machine *machine, const Op *op, const Type *tile, size_t lane, uint64_t address, bool changes)
{
    const InterpWatch *watch = machine->launch->watches, *end = watch + machine->launch->watch_count;
    while (watch < end && (address < watch->begin || address >= watch->end))
        watch++;
    if (watch == end)
        return;
    History *history = history_of(machine, address, dtype_bytes(tile->dtype));
    const Visit *writer = rival(machine, history->write), *reader = rival(machine, history->read);
    const Visit *other = !writes(op) ? writer : !changes ? NULL : writer != NULL ? writer : reader;
    if (other != NULL)
        fail_for_race(machine, op, tile, lane, watch->parameter, address, other);
    if (writes(op))
        history->write = current_visit(machine, op);
    else if (reader == NULL)
        history->read = current_visit(machine, op);
}
