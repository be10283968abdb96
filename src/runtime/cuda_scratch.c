#include "runtime/cuda_scratch.h"

#include "base/bits.h"
#include "runtime/lock.h"

#include <stdlib.h>

enum {
    LEAST_STREAM_BYTES = 1 << 20,
    MAX_IDLE = 32,
    CAPTURE_ACTIVE = 1,
    OBJECT_NEVER_WAITS = 1,
    MOVE_REFERENCE = 1
};

/* What no launch holds now, the last used first; under the runtime's lock. Streams end without notice, so the
 * list has a limit. A graph's scratch joins it, to be freed, when the graph is gone. */
static Scratch *idle;

void scratch_give_back(Scratch *scratch)
{
    if (scratch->is_for_graph)
        return;
    runtime_lock();
    scratch->next = idle;
    idle = scratch;
    runtime_unlock();
}

/* The driver calls this, and forbids calling it back. */
static void retire(void *state)
{
    Scratch *scratch = state;
    scratch->is_for_graph = false;
    scratch->size = 0;
    scratch_give_back(scratch);
}

/* Takes the stream's own scratch from the list, or with no stream some that should be freed. */
static Scratch *take_idle(uint64_t context, const uint64_t *stream)
{
    runtime_lock();
    Scratch **link = &idle, *found;
    for (int position = 0; (found = *link) != NULL; link = &found->next, position++)
        if (found->context == context &&
            (stream ? found->stream == *stream && found->size > 0 : found->size == 0 || position >= MAX_IDLE))
            break;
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
    void *object;
    CudaResult outcome = cuda.allocate(&scratch->memory, scratch->size);
    if (outcome == CUDA_OK && graph != NULL)
        outcome = cuda.object_create(&object, scratch, retire, 1, OBJECT_NEVER_WAITS);
    if (outcome != CUDA_OK) {
        destroy(scratch);
        return outcome;
    }
    *result = scratch;
    return graph ? cuda.graph_adopt(graph, object, 1, MOVE_REFERENCE) : CUDA_OK;
}

CudaResult scratch_take(uint64_t context, void *stream, size_t size, Scratch **scratch)
{
    int state = 0;
    void *graph = NULL;
    CudaResult result = cuda.capture_state(stream, &state, NULL, &graph, NULL, NULL);
    Scratch wanted = {.context = context, .size = MAX(size, 1), .is_for_graph = state == CAPTURE_ACTIVE};
    if (result != CUDA_OK ||
        (!wanted.is_for_graph && (result = cuda.stream_identity(stream, &wanted.stream))))
        return result;
    *scratch = wanted.is_for_graph ? NULL : take_idle(context, &wanted.stream);
    if (*scratch != NULL && (*scratch)->size >= size)
        return CUDA_OK;

    int mode = cuda_relax_capture();
    if (!wanted.is_for_graph) {
        wanted.size = MAX(size + (size / 2), LEAST_STREAM_BYTES);
        destroy(*scratch);
        for (Scratch *stale; (stale = take_idle(context, NULL)) != NULL;)
            destroy(stale);
    }
    result = create(wanted, wanted.is_for_graph ? graph : NULL, scratch);
    cuda_restore_capture(mode);
    return result;
}
