#include "runtime/cuda_scratch.h"

#include "base/bits.h"
#include "runtime/lock.h"

#include <stdlib.h>

enum { LEAST_STREAM_BYTES = 1 << 20, MAX_IDLE = 32 };
enum { CAPTURE_ACTIVE = 1, OBJECT_NEVER_WAITS = 1, MOVE_REFERENCE = 1 };

/* What no launch holds now, the last used first; under the runtime's lock. Streams end without notice, so
 * only MAX_IDLE of theirs are kept. A graph's stays until the graph is gone, and then has a size of 0. */
static Scratch *idle;

void scratch_give_back(Scratch *scratch)
{
    runtime_lock();
    scratch->next = idle;
    idle = scratch;
    runtime_unlock();
}

/* The driver calls this, and forbids calling it back. */
static void retire(void *scratch)
{
    runtime_lock();
    ((Scratch *)scratch)->size = 0;
    runtime_unlock();
}

/* A stream's own is taken even if it is too small, to be replaced. */
static bool serves(const Scratch *scratch, const Scratch *wanted)
{
    return scratch->is_for_graph == wanted->is_for_graph && scratch->stream == wanted->stream &&
           (!wanted->is_for_graph || (scratch->capture == wanted->capture && scratch->size >= wanted->size));
}

/* Takes from the list one that serves, or if nothing is `wanted` one that should be freed. */
static Scratch *take_idle(uint64_t context, const Scratch *wanted)
{
    runtime_lock();
    Scratch **link = &idle, *found;
    for (int streams = 0; (found = *link) != NULL; link = &found->next) {
        if (found->context != context)
            continue;
        bool is_stale = found->is_for_graph ? found->size == 0 : ++streams > MAX_IDLE;
        if (wanted ? serves(found, wanted) : is_stale)
            break;
    }
    if (found != NULL)
        *link = found->next;
    runtime_unlock();
    return found;
}

/* Freeing waits for the work that is queued. */
static void destroy(Scratch *scratch)
{
    if (scratch != NULL && scratch->memory != 0)
        cuda.free(scratch->memory);
    free(scratch);
}

static CudaResult create(Scratch wanted, void *graph, Scratch **result)
{
    Scratch *scratch = malloc(sizeof *scratch);
    if (scratch == NULL)
        return CUDA_OUT_OF_MEMORY;
    *scratch = wanted;
    void *object = NULL;
    CudaResult outcome = cuda.allocate(&scratch->memory, scratch->size);
    if (outcome == CUDA_OK && wanted.is_for_graph)
        outcome = cuda.object_create(&object, scratch, retire, 1, OBJECT_NEVER_WAITS);
    if (outcome == CUDA_OK && wanted.is_for_graph)
        outcome = cuda.graph_adopt(graph, object, 1, MOVE_REFERENCE);
    if (outcome != CUDA_OK)
        destroy(scratch);
    *result = outcome == CUDA_OK ? scratch : NULL;
    return outcome;
}

CudaResult scratch_take(uint64_t context, void *stream, size_t size, Scratch **scratch)
{
    int state = 0;
    void *graph = NULL;
    Scratch wanted = {.context = context, .size = MAX(size, 1), .stream = (uintptr_t)stream};
    CudaResult result = cuda.capture_state(stream, &state, &wanted.capture, &graph, NULL, NULL);
    wanted.is_for_graph = state == CAPTURE_ACTIVE;
    if (result == CUDA_OK && !wanted.is_for_graph)
        result = cuda.stream_identity(stream, &wanted.stream);
    *scratch = result == CUDA_OK ? take_idle(context, &wanted) : NULL;
    if (result != CUDA_OK || (*scratch != NULL && (*scratch)->size >= size))
        return result;

    int mode = cuda_relax_capture();
    if (!wanted.is_for_graph) {
        wanted.size = MAX(size + (size / 2), LEAST_STREAM_BYTES);
        destroy(*scratch);
        for (Scratch *stale; (stale = take_idle(context, NULL)) != NULL;)
            destroy(stale);
    }
    result = create(wanted, graph, scratch);
    cuda_restore_capture(mode);
    return result;
}
