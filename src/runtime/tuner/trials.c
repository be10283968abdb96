/* Runs candidates for their time alone, so that the caller's tensors do not suffer from it.
 *
 * On a GPU a run is timed between two events, after a fill that is larger than the L2 cache. That makes each
 * run start cold, and keeps the GPU busy while the host queues the launch, whose own cost thus stays out. A
 * run may be asked for by the caller's timer, so nothing on that path fails by a jump. */
#include "base/list.h"
#include "runtime/dtypes.h"
#include "runtime/report.h"
#include "runtime/threads.h"
#include "runtime/tuner/tuner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FLUSH_BYTES = 128 << 20 };

typedef struct Protected {
    const tilec_value *tensor;
    char *begin;
    size_t size;
    void *saved; /* NULL if the tensor is only to be zeroed */
} Protected;

typedef struct Track {
    bool is_gpu, will_run;
    tilec_device device;
    void *stream;
    LIST(Protected) tensors;
    void *flush;
    void *events[MAX_RUNS_AT_ONCE][2];
} Track;

struct tilec_trial {
    Tuner *tuner;
    Candidate *candidate;
};

static CudaResult copy(const Track *track, void *to, const void *from, size_t size)
{
    if (track->is_gpu)
        return cuda.copy((uintptr_t)to, (uintptr_t)from, size, track->stream);
    memcpy(to, from, size);
    return CUDA_OK;
}

static CudaResult fill(const Track *track, void *memory, size_t size)
{
    if (track->is_gpu)
        return cuda.fill((uintptr_t)memory, 0, size, track->stream);
    memset(memory, 0, size);
    return CUDA_OK;
}

/* Zeroes the elements from `axis` inwards, and none of the bytes that lie between those of a strided view. */
static CudaResult zero_view(const Track *track, const tilec_value *tensor, char *first, int axis)
{
    const int64_t *shape = tensor->as.tensor.shape, *strides = tensor->as.tensor.strides;
    int64_t bytes = dtype_bytes(public_dtypes[tensor->dtype].dtype), dense = 1;
    int outer = tensor->as.tensor.rank;
    for (; outer > axis && (strides[outer - 1] == dense || shape[outer - 1] == 1); outer--)
        dense *= shape[outer - 1];
    if (outer == axis)
        return fill(track, first, (size_t)(dense * bytes));
    CudaResult result = CUDA_OK;
    for (int64_t i = 0; result == CUDA_OK && i < shape[axis]; i++)
        result = zero_view(track, tensor, first + (i * strides[axis] * bytes), axis + 1);
    return result;
}

static CudaResult zero(const Track *track, const Protected *protected)
{
    const tilec_value *tensor = protected->tensor;
    if (tensor->as.tensor.shape == NULL || tensor->as.tensor.strides == NULL)
        return fill(track, protected->begin, protected->size);
    uint64_t bytes = (uint64_t)dtype_bytes(public_dtypes[tensor->dtype].dtype);
    for (int axis = 0; axis < tensor->as.tensor.rank; axis++)
        bytes *= tensor->as.tensor.strides[axis] != 0 ? (uint64_t)tensor->as.tensor.shape[axis] : 1;
    return bytes == protected->size ? fill(track, protected->begin, protected->size)
                                    : zero_view(track, tensor, tensor->as.tensor.data, 0);
}

static tilec_status zero_tensors(const Track *track, tilec_report **report)
{
    CudaResult result = CUDA_OK;
    for (int i = 0; result == CUDA_OK && i < track->tensors.count; i++)
        if (track->tensors.items[i].tensor->flags & TILEC_TUNE_ZERO)
            result = zero(track, &track->tensors.items[i]);
    return cuda_report(report, result, "zero a tensor while tuning");
}

static tilec_status restore_tensors(const Track *track, tilec_report **report)
{
    CudaResult result = CUDA_OK;
    for (int i = 0; result == CUDA_OK && i < track->tensors.count; i++) {
        const Protected *protected = &track->tensors.items[i];
        if (protected->saved != NULL)
            result = copy(track, protected->begin, protected->saved, protected->size);
    }
    return cuda_report(report, result, "restore a tensor while tuning");
}

static void protect(Tuner *tuner, const Binding *binding, const Leaf *leaf)
{
    Track *track = tuner->track;
    const tilec_value *tensor = leaf->tensor;
    if (tensor == NULL || !(tensor->flags & (TILEC_TUNE_ZERO | TILEC_TUNE_RESTORE)))
        return;
    uint64_t begin, end;
    if (!tensor_span(tensor, &begin, &end) || (tensor->flags & TILEC_READ_ONLY))
        fail_at(tuner->context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "tuning cannot reset or restore argument '%s': it is read-only, or its size is unknown",
                binding->kernel->definition.parameters[leaf->parameter].name);
    Protected wanted = {tensor, (char *)tensor->as.tensor.data - tensor->as.tensor.size_before, end - begin};
    for (int i = 0; i < track->tensors.count; i++) {
        const Protected *known = &track->tensors.items[i];
        if (known->begin == wanted.begin && known->size == wanted.size &&
            known->tensor->flags == tensor->flags)
            return;
    }
    if (wanted.size == 0)
        return;
    LIST_PUSH(tuner->context, &track->tensors, wanted);
    if (!track->will_run || !(tensor->flags & TILEC_TUNE_RESTORE))
        return;
    void **saved = &track->tensors.items[track->tensors.count - 1].saved;
    if (tilec_device_allocate(track->device, wanted.size, saved, NULL) != TILEC_OK)
        fail_at(tuner->context, TILEC_ERROR_MEMORY, NO_SPAN, "there is no memory for a copy of argument '%s'",
                binding->kernel->definition.parameters[leaf->parameter].name);
    cuda_check(tuner->context, copy(track, *saved, wanted.begin, wanted.size), "save a tensor for tuning");
}

void track_open(Tuner *tuner, bool will_run)
{
    Track *track = tuner->track = NEW(tuner->context, Track);
    track->will_run = will_run;
    track->device = tuner->model->device;
    track->is_gpu = track->device.kind == TILEC_DEVICE_CUDA;
    track->stream = tuner->model->call.stream;
    for (int i = 0; i < tuner->count; i++) {
        const Binding *binding = tuner->candidates[i].binding;
        for (int leaf = 0; tuner->candidates[i].status == TILEC_OK && leaf < binding->leaf_count; leaf++)
            protect(tuner, binding, &binding->leaves[leaf]);
    }
    if (!will_run || !track->is_gpu || tuner->request.timer != NULL)
        return;
    tilec_device_allocate(track->device, FLUSH_BYTES, &track->flush, NULL); /* without it, runs are warm */
    for (int i = 0; i < 2 * MAX_RUNS_AT_ONCE; i++)
        cuda_check(tuner->context, cuda.event_create(&track->events[i / 2][i % 2], 0), "make an event");
}

tilec_status track_close(Tuner *tuner, tilec_report **report)
{
    Track *track = tuner->track;
    if (track == NULL)
        return TILEC_OK;
    tilec_status status = zero_tensors(track, report);
    if (track->is_gpu && track->will_run)
        cuda.stream_wait(track->stream);
    for (int i = 0; i < track->tensors.count; i++)
        tilec_device_free(track->device, track->tensors.items[i].saved);
    tilec_device_free(track->device, track->flush);
    for (int i = 0; i < 2 * MAX_RUNS_AT_ONCE; i++)
        if (track->events[i / 2][i % 2] != NULL)
            cuda.event_destroy(track->events[i / 2][i % 2]);
    tuner->track = NULL;
    return status;
}

static void note_time(Candidate *candidate, double seconds)
{
    candidate->seconds = fmin(candidate->seconds, seconds);
}

static tilec_status run_between_events(const Track *track, Candidate *candidate, void *const *events)
{
    CudaResult result = track->flush ? fill(track, track->flush, FLUSH_BYTES) : CUDA_OK;
    result = result ? result : cuda.event_record(events[0], track->stream);
    tilec_status status =
        result ? TILEC_OK : run_variant(candidate->variant, candidate->binding, &candidate->report);
    result = result || status ? result : cuda.event_record(events[1], track->stream);
    return status ? status : cuda_report(&candidate->report, result, "time the kernel");
}

static tilec_status run_protected(const Tuner *tuner, Candidate *candidate, int run)
{
    const Track *track = tuner->track;
    tilec_status status = zero_tensors(track, &candidate->report);
    if (status != TILEC_OK)
        return status;
    int64_t start = monotonic_nanoseconds();
    status = track->events[run][0] ? run_between_events(track, candidate, track->events[run])
                                   : run_variant(candidate->variant, candidate->binding, &candidate->report);
    if (!track->is_gpu && tuner->request.timer == NULL)
        note_time(candidate, (double)(monotonic_nanoseconds() - start) * 1e-9);
    tilec_status restored = restore_tensors(track, status ? NULL : &candidate->report);
    return status ? status : restored;
}

static void note_callback(Candidate *candidate, tilec_status status)
{
    if (status != TILEC_OK && candidate->status == TILEC_OK)
        candidate->status = report_printf(&candidate->report, status, "tuning was stopped by a callback");
}

static tilec_status run_once(Tuner *tuner, Candidate *candidate, int run)
{
    const tilec_tuning *request = &tuner->request;
    size_t index = (size_t)(candidate - tuner->candidates);
    if (candidate->status == TILEC_OK && request->before_run != NULL)
        note_callback(candidate, request->before_run(request->user, index));
    if (candidate->status != TILEC_OK)
        return candidate->status;
    void *suspended = kernel_suspend_host(tuner->kernel);
    candidate->status = run_protected(tuner, candidate, run);
    kernel_resume_host(tuner->kernel, suspended);
    if (request->after_run != NULL)
        note_callback(candidate, request->after_run(request->user, index));
    return candidate->status;
}

tilec_status tilec_trial_run(tilec_trial *trial)
{
    return run_once(trial->tuner, trial->candidate, 0);
}

static void read_events(const Tuner *tuner, Candidate *candidate, int count)
{
    const Track *track = tuner->track;
    void *suspended = kernel_suspend_host(tuner->kernel);
    CudaResult result = cuda.stream_wait(track->stream);
    kernel_resume_host(tuner->kernel, suspended);
    for (int run = 0; result == CUDA_OK && run < count; run++) {
        float milliseconds = INFINITY;
        result = cuda.event_interval(&milliseconds, track->events[run][0], track->events[run][1]);
        note_time(candidate, milliseconds * 1e-3);
    }
    candidate->status = cuda_report(&candidate->report, result, "run the kernel while tuning");
}

void track_time(Tuner *tuner, Candidate *candidate, int count)
{
    const tilec_tuning *request = &tuner->request;
    if (request->timer != NULL) {
        double seconds = INFINITY;
        size_t index = (size_t)(candidate - tuner->candidates);
        note_callback(candidate,
                      request->timer(request->user, index, &(tilec_trial){tuner, candidate}, &seconds));
        note_time(candidate, isnan(seconds) ? INFINITY : seconds);
        return;
    }
    for (int run = 0; run < count; run++)
        if (run_once(tuner, candidate, run) != TILEC_OK)
            return;
    if (tuner->track->is_gpu)
        read_events(tuner, candidate, count);
}
