/* The memory of past accesses behind races.h, and the wording of its errors. */
#include "sim/races.h"

#include "base/bits.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

typedef struct Cell {
    Access write, reads[2];
} Cell;

RaceDetector race_detector_create(Context *context, int shared_bytes, int smallest_access)
{
    int count = (int)divide_up(shared_bytes, smallest_access);
    return (RaceDetector){context, NEW_ARRAY(context, Cell, count), count,
                          log2_of((uint64_t)smallest_access)};
}

void race_detector_reset(RaceDetector *detector)
{
    memset(detector->cells, 0, (size_t)detector->cell_count * sizeof(Cell));
}

noreturn void fail_with_other_side(Context *context, Span span, const char *cause, Span other,
                                   const char *remark)
{
    char note[768];
    span_describe(other, "note", remark, note, sizeof note);
    fail_at(context, TILEC_ERROR_KERNEL, span, "%s\n%s", cause, note);
}

static const char *name_of_actor(Context *context, Access access)
{
    int warp = access.agent / AGENTS_PER_WARP;
    switch (access.activity) {
    case BY_COPY:
        return "an asynchronous copy";
    case BY_PRODUCT:
        return "a warpgroup product";
    case BY_BULK_STORE:
        return "a TMA store";
    case BY_BULK_LOAD:
        return "a TMA load";
    default:
        return access.lane == SEVERAL_LANES ? string_printf(context, "warp %d", warp)
                                            : string_printf(context, "thread %d", warp * 32 + access.lane);
    }
}

static noreturn void report_race(const RaceDetector *detector, const Cell *cell, Access now, const char *verb,
                                 const Access *earlier)
{
    Context *context = detector->context;
    const char *other = name_of_actor(context, *earlier);
    const char *other_verb = earlier == &cell->write ? "writes" : "reads";
    const char *remedy =
        earlier->activity == BY_THREADS ? "no barrier orders the two" : "it has not been waited for";
    const char *cause = string_printf(
        context, "race in shared memory: %s %s byte %td while %s %s it, and %s", name_of_actor(context, now),
        verb, (cell - detector->cells) << detector->cell_shift, other, other_verb, remedy);
    fail_with_other_side(context, *now.span, cause, *earlier->span,
                         string_printf(context, "%s %s it here", other, other_verb));
}

static bool comes_before(const Access *earlier, const uint32_t *knowledge, Access now)
{
    if (earlier->clock <= knowledge[earlier->agent])
        return true;
    /* A thread's own loads and stores come before all that it does, or starts, later. */
    bool same_warp = now.activity != BY_BULK_LOAD && earlier->agent == now.agent - now.activity;
    return same_warp && earlier->lane == now.lane && now.lane != SEVERAL_LANES;
}

/* The tensor cores and TMA reach shared memory by a path of their own, which a barrier does not order. */
static void check_fence(const RaceDetector *detector, const Access *write, const uint32_t *knowledge,
                        Access now)
{
    if (write->activity != BY_THREADS || write->clock <= knowledge[write->agent + BY_FENCE])
        return;
    const char *cause = string_printf(
        detector->context,
        "missing fence: %s reads shared memory with no fence_async_shared() since it was stored",
        name_of_actor(detector->context, now));
    fail_with_other_side(detector->context, *now.span, cause, *write->span, "it was stored here");
}

/* Of three unordered readers, keeps the newest and the one least likely to synchronise along with it. */
static void remember_read(Cell *cell, const uint32_t *knowledge, Access now)
{
    Access *newest = &cell->reads[0], *other = &cell->reads[1];
    if (newest->clock > knowledge[newest->agent]) {
        if (newest->agent == now.agent) {
            now.lane = newest->lane == now.lane ? now.lane : SEVERAL_LANES;
        } else if (other->clock <= knowledge[other->agent] ||
                   abs(newest->agent - now.agent) >= abs(other->agent - now.agent)) {
            *other = *newest;
        }
    }
    *newest = now;
}

static Cell *end_of_cells(const RaceDetector *detector, uint32_t address, int size)
{
    return &detector->cells[((address + (uint32_t)size - 1) >> detector->cell_shift) + 1];
}

void note_read(RaceDetector *detector, const uint32_t *knowledge, Access access, uint32_t address, int size)
{
    const Cell *end = end_of_cells(detector, address, size);
    for (Cell *cell = &detector->cells[address >> detector->cell_shift]; cell < end; cell++) {
        if (!comes_before(&cell->write, knowledge, access))
            report_race(detector, cell, access, "reads", &cell->write);
        if (access.activity != BY_THREADS)
            check_fence(detector, &cell->write, knowledge, access);
        remember_read(cell, knowledge, access);
    }
}

void note_write(RaceDetector *detector, const uint32_t *knowledge, Access access, uint32_t address, int size,
                bool changes_nothing)
{
    const Cell *end = end_of_cells(detector, address, size);
    for (Cell *cell = &detector->cells[address >> detector->cell_shift]; cell < end; cell++) {
        bool harmless = (changes_nothing && cell->write.activity == access.activity) ||
                        (access.is_atomic && cell->write.is_atomic);
        if (!harmless && !comes_before(&cell->write, knowledge, access))
            report_race(detector, cell, access, "writes", &cell->write);
        for (int i = 0; i < COUNT_OF(cell->reads); i++)
            if (!comes_before(&cell->reads[i], knowledge, access))
                report_race(detector, cell, access, "writes", &cell->reads[i]);
        cell->write = access;
    }
}
