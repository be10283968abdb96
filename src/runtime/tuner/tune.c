/* Tuning is a race in rounds. Everyone runs in the first; after each, those who trail the leader by more than
 * that round's margin are dropped, and the margins narrow. So the time goes to telling the best few apart. A
 * GPU's first round overlaps the compiling; the CPU's cannot, since the compilers would take its cores. */
#include "runtime/decorators.h"
#include "runtime/report.h"
#include "runtime/settings.h"
#include "runtime/threads.h"
#include "runtime/tuner/tuner.h"

#include <math.h>
#include <string.h>

enum { MAX_CANDIDATES = 1 << 14, POLL_MILLISECONDS = 50 };

/* The first margin is for the CPU, where another process can make any one run several times too long. */
static const double margins[] = {8, 2, 1.3, 1.15, 1.08, 1.04, 1.02};
static const double turn_seconds = 1e-3; /* a candidate runs as often in a round as fits in this */
static const double race_seconds =
    0.5; /* for the rounds after the first; one that would not fit is left out */

typedef enum Mode {
    MODE_RACE,
    MODE_OFF,        /* a record, or else the first candidate that compiles */
    MODE_AGAIN,      /* race, whatever the records say */
    MODE_EXHAUSTIVE, /* the same, and nobody is dropped */
    MODE_COUNT,
} Mode;

typedef struct Tuning {
    Tuner tuner;
    Mode mode;
    int winner;
    Candidate *culprit; /* whose failure ended the tuning */
    size_t steps_done;
    void (*visit)(void *user, const tilec_measurement *measurement); /* for `tilec_measure` */
    void *user;
} Tuning;

static Mode chosen_mode(Context *context)
{
    static const char *const names[MODE_COUNT] = {"on", "off", "again", "exhaustive"};
    const char *name = setting("TILEC_TUNE");
    for (int mode = 0; mode < MODE_COUNT; mode++)
        if (name == NULL || strcmp(name, names[mode]) == 0)
            return (Mode)mode;
    fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
            "TILEC_TUNE is '%s', but must be on, off, again or exhaustive", name);
}

static noreturn void fail_for(Tuning *tuning, Candidate *culprit)
{
    tuning->culprit = culprit;
    fail_at(tuning->tuner.context, culprit->status, NO_SPAN, "a candidate failed");
}

/* Whether the candidate can run. A failure that a different configuration would not cure ends the tuning. */
static bool is_sound(Tuning *tuning, Candidate *candidate)
{
    tilec_status status = candidate->status;
    if (status == TILEC_OK)
        return true;
    if (!is_loss(status))
        fail_for(tuning, candidate);
    candidate->seconds = INFINITY;
    candidate->is_dropped = true;
    return false;
}

static void show_progress(Tuning *tuning, size_t steps)
{
    const tilec_tuning *request = &tuning->tuner.request;
    tuning->steps_done += steps;
    size_t done = tuning->steps_done / 2; /* each candidate is compiled, then timed */
    tilec_status status =
        request->progress ? request->progress(request->user, done, request->candidate_count) : TILEC_OK;
    if (status != TILEC_OK)
        fail_at(tuning->tuner.context, TILEC_ERROR_HOST, NO_SPAN, "tuning was stopped by a callback");
}

static void bind_candidates(Tuning *tuning)
{
    Tuner *tuner = &tuning->tuner;
    Candidate *candidates = NEW_ARRAY(tuner->context, Candidate, tuner->request.candidate_count);
    tuner->candidates = candidates;
    for (size_t i = 0; i < tuner->request.candidate_count; i++) {
        Binding *binding = NEW(tuner->context, Binding);
        Candidate *candidate = &candidates[tuner->count++];
        candidate->seconds = NAN;
        candidate->status =
            bind_call(binding, tuner->kernel, tuner->request.candidates[i], &candidate->report);
        if (candidate->status == TILEC_OK)
            candidate->status = prepare_launch(binding, &candidate->scope, &candidate->report);
        if (!is_sound(tuning, candidate))
            continue;
        candidate->binding = binding;
        tuner->model = tuner->model ? tuner->model : binding;
        if (binding->words[KEY_DEVICE] != tuner->model->words[KEY_DEVICE] ||
            binding->call.stream != tuner->model->call.stream)
            fail_at(tuner->context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "the candidates must share a device and a stream");
    }
    if (tuner->model == NULL)
        fail_for(tuning, &candidates[0]);
}

/* Warps, stages and registers mean nothing to a CPU. */
static bool are_twins(const Binding *a, const Binding *b)
{
    size_t words = (size_t)(a->word_count - KEY_HEAD_WORDS) * sizeof *a->words;
    return a->word_count == b->word_count && a->words[KEY_SWITCHES] == b->words[KEY_SWITCHES] &&
           a->words[KEY_SETTINGS] == b->words[KEY_SETTINGS] &&
           memcmp(a->words + KEY_HEAD_WORDS, b->words + KEY_HEAD_WORDS, words) == 0 &&
           memcmp(a->bits, b->bits, (size_t)a->leaf_count * sizeof *a->bits) == 0 &&
           memcmp(a->grid, b->grid, sizeof a->grid) == 0;
}

static void drop_twins(Tuner *tuner)
{
    for (Candidate *later = tuner->candidates; later < tuner->candidates + tuner->count; later++) {
        for (const Candidate *earlier = tuner->candidates; !later->is_dropped && earlier < later; earlier++) {
            later->is_dropped = !earlier->is_dropped && are_twins(earlier->binding, later->binding);
            later->twin = later->is_dropped ? earlier : NULL;
        }
    }
}

static bool compile_here(Tuning *tuning, Candidate *candidate)
{
    if (candidate->status == TILEC_OK)
        candidate->status = find_variant(candidate->binding, &candidate->variant, &candidate->report);
    return is_sound(tuning, candidate);
}

static int first_that_compiles(Tuning *tuning)
{
    for (int i = 0; i < tuning->tuner.count; i++)
        if (compile_here(tuning, &tuning->tuner.candidates[i]))
            return i;
    fail_for(tuning, &tuning->tuner.candidates[0]);
}

static bool is_emulated(const Tuner *tuner)
{
    return tuner->target.backend == BACKEND_INTERP || tuner->target.backend == BACKEND_SIM;
}

static void run_round(Tuning *tuning, Candidate *candidate)
{
    int count = (int)fmax(1, fmin(turn_seconds / candidate->seconds, MAX_RUNS_AT_ONCE));
    track_time(&tuning->tuner, candidate, count);
    is_sound(tuning, candidate);
}

/* A GPU's first run of a kernel includes loading it, so a second follows at once. */
static void run_first_round(Tuning *tuning, Candidate *candidate)
{
    Tuner *tuner = &tuning->tuner;
    track_time(tuner, candidate, 1);
    if (is_sound(tuning, candidate) && tuner->request.timer == NULL && tuner->target.backend == BACKEND_CUDA)
        run_round(tuning, candidate);
    show_progress(tuning, 1);
}

static void compile_all(Tuning *tuning)
{
    Tuner *tuner = &tuning->tuner;
    int pending = 0;
    for (Candidate *candidate = tuner->candidates; candidate < tuner->candidates + tuner->count;
         candidate++) {
        bool is_new =
            !candidate->is_dropped && kernel_find(tuner->kernel, binding_key(candidate->binding)) == NULL;
        if (is_new)
            workshop_submit(tuner, candidate);
        pending += is_new;
        show_progress(tuning, candidate->is_dropped ? 2 : !is_new);
    }
    while (pending > 0) {
        Candidate *candidate = workshop_collect(tuner, POLL_MILLISECONDS);
        pending -= candidate != NULL;
        show_progress(tuning, candidate != NULL);
        if (candidate != NULL && compile_here(tuning, candidate) && tuner->target.backend == BACKEND_CUDA &&
            tuner->request.timer == NULL)
            run_first_round(tuning, candidate);
    }
    workshop_close(tuner);
}

/* Drops those who trail by more than `margin`. Returns how long one run of all the rest would take, or 0 if
 * only the winner is left. Ties go to the earlier. */
static double judge(Tuning *tuning, double margin)
{
    Candidate *candidates = tuning->tuner.candidates;
    int best = -1, left = 0;
    double total = 0;
    for (int i = 0; i < tuning->tuner.count; i++)
        if (!candidates[i].is_dropped && (best < 0 || candidates[i].seconds < candidates[best].seconds))
            best = i;
    if (best < 0) {
        while (candidates->status == TILEC_OK)
            candidates++;
        fail_for(tuning, candidates);
    }
    for (int i = 0; i < tuning->tuner.count; i++) {
        candidates[i].is_dropped |= candidates[i].seconds > candidates[best].seconds * margin;
        left += !candidates[i].is_dropped;
        total += candidates[i].is_dropped ? 0 : candidates[i].seconds;
    }
    tuning->winner = best;
    return left > 1 ? total : 0;
}

static void run_later_rounds(Tuning *tuning)
{
    Tuner *tuner = &tuning->tuner;
    bool is_exhaustive = tuning->mode == MODE_EXHAUSTIVE;
    int64_t start = monotonic_nanoseconds();
    for (int round = tuner->target.backend == BACKEND_CUDA; round < COUNT_OF(margins); round++) {
        double cost = judge(tuning, is_exhaustive ? INFINITY : margins[round]);
        double spent = (double)(monotonic_nanoseconds() - start) * 1e-9;
        if (!is_exhaustive && (cost == 0 || spent + cost > race_seconds))
            continue;
        for (Candidate *candidate = tuner->candidates; candidate < tuner->candidates + tuner->count;
             candidate++) {
            if (!candidate->is_dropped)
                run_round(tuning, candidate);
            show_progress(tuning, 0);
        }
    }
}

static void race(Tuning *tuning)
{
    Tuner *tuner = &tuning->tuner;
    track_open(tuner, true);
    compile_all(tuning);
    Candidate *opener = NULL;
    for (Candidate *candidate = tuner->candidates; candidate < tuner->candidates + tuner->count;
         candidate++) {
        if (candidate->is_dropped || !isnan(candidate->seconds) || !compile_here(tuning, candidate))
            continue;
        opener = opener ? opener : candidate;
        run_first_round(tuning, candidate);
    }
    if (tuner->request.timer == NULL && !is_emulated(tuner)) {
        if (opener != NULL && !opener->is_dropped)
            run_round(tuning,
                      opener); /* its first run found the tensors cold, and warmed them for the others */
        run_later_rounds(tuning);
    }
    judge(tuning, INFINITY);
}

static bool is_being_captured(const Tuner *tuner)
{
    int state = 0;
    if (tuner->target.backend == BACKEND_CUDA)
        cuda.capture_state(tuner->model->call.stream, &state, NULL, NULL, NULL, NULL);
    if (state != 0)
        warn_at(
            tuner->context, NO_SPAN,
            "%s cannot be tuned while a CUDA graph is captured, and takes its first configuration; launch it "
            "once before the capture",
            tuner->kernel->definition.name);
    return state != 0;
}

/* An emulator's times say nothing, so it races only for the sake of the caller's callbacks. */
static void tune(Context *context, void *argument)
{
    Tuning *tuning = argument;
    Tuner *tuner = &tuning->tuner;
    const tilec_tuning *request = &tuner->request;
    if (request->candidate_count == 0 || request->candidate_count > MAX_CANDIDATES)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "tuning needs its struct_size, and from 1 to %d candidates", MAX_CANDIDATES);
    if (request->candidate_count == 1)
        return;
    tuning->mode = chosen_mode(context);
    bind_candidates(tuning);
    tuner->target = target_choose(context, tuner->model->call.target, tuner->model->device, false);

    const char *key = is_emulated(tuner) || request->timer ? NULL : record_key(tuner);
    tuning->winner = key && tuning->mode <= MODE_OFF ? record_find(tuner, key) : -1;
    bool is_recorded = tuning->winner >= 0 && compile_here(tuning, &tuner->candidates[tuning->winner]);
    bool has_callbacks = request->timer || request->before_run || request->after_run;
    if (is_recorded || tuning->mode == MODE_OFF || (is_emulated(tuner) && !has_callbacks) ||
        is_being_captured(tuner)) {
        tuning->winner = is_recorded ? tuning->winner : first_that_compiles(tuning);
        track_open(tuner, false); /* a first launch finds the same zeros, whether or not there was a race */
        return;
    }
    if (tuner->target.backend == BACKEND_CPU && !has_callbacks)
        drop_twins(tuner);
    race(tuning);
    if (key != NULL)
        record_save(tuner, key, tuning->winner);
}

static void measure(Context *context, void *argument)
{
    Tuning *tuning = argument;
    Tuner *tuner = &tuning->tuner;
    tuning->mode = MODE_EXHAUSTIVE;
    bind_candidates(tuning);
    tuner->target = target_choose(context, tuner->model->call.target, tuner->model->device, false);
    race(tuning);
    for (const Candidate *candidate = tuner->candidates; candidate < tuner->candidates + tuner->count;
         candidate++)
        tuning->visit(
            tuning->user,
            &(tilec_measurement){candidate->binding ? configuration_text(tuner, candidate->binding) : "",
                                 candidate->status == TILEC_OK ? &candidate->variant->public : NULL,
                                 candidate->seconds});
}

static void give_times(const Tuner *tuner)
{
    for (size_t i = 0; tuner->request.seconds != NULL && i < tuner->request.candidate_count; i++) {
        const Candidate *candidate = i < (size_t)tuner->count ? &tuner->candidates[i] : NULL;
        tuner->request.seconds[i] = !candidate        ? NAN
                                    : candidate->twin ? candidate->twin->seconds
                                                      : candidate->seconds;
    }
}

/* Runs `body`, and clears up after it however it ends. */
static tilec_status conduct(Tuning *tuning, void (*body)(Context *, void *), tilec_report **report)
{
    Tuner *tuner = &tuning->tuner;
    if ((tuner->context = context_create()) == NULL)
        return report_no_memory(report);
    tilec_status status = context_run(tuner->context, body, tuning);
    workshop_close(tuner);

    report_context(report, tuner->context, tuning->culprit ? TILEC_OK : status);
    if (tuning->culprit != NULL || (status == TILEC_OK && tuner->count > 0))
        report_move(report,
                    tuning->culprit ? &tuning->culprit->report : &tuner->candidates[tuning->winner].report);
    tilec_status closed = track_close(tuner, status == TILEC_OK ? report : NULL);
    give_times(tuner);
    for (int i = tuner->count - 1; i >= 0; i--) {
        tilec_report_free(tuner->candidates[i].report);
        cuda_leave(&tuner->candidates[i].scope);
    }
    context_destroy(tuner->context);
    return status != TILEC_OK ? status : closed;
}

static tilec_status refuse_tensorir(const tilec_kernel *kernel, tilec_report **report)
{
    return report_printf(report, TILEC_ERROR_UNSUPPORTED,
                         "%s is TensorIR, whose launches tune themselves, and cannot be timed as one",
                         kernel->definition.name);
}

tilec_status tilec_tune(tilec_kernel *kernel, const tilec_tuning *request, size_t *best,
                        tilec_report **report)
{
    report_begin(report);
    Tuning tuning = {.tuner = {.kernel = kernel}};
    copy_sized_in(&tuning.tuner.request, sizeof tuning.tuner.request, request);
    tilec_status status = kernel->tensorir ? refuse_tensorir(kernel, report) : conduct(&tuning, tune, report);
    *best = status == TILEC_OK ? (size_t)tuning.winner : 0;
    return status;
}

tilec_status tilec_measure(tilec_kernel *kernel, const tilec_call *call,
                           void (*visit)(void *user, const tilec_measurement *measurement), void *user,
                           tilec_report **report)
{
    report_begin(report);
    if (kernel->tensorir != NULL)
        return refuse_tensorir(kernel, report);
    Tuning tuning = {.tuner = {.kernel = kernel, .request = {.candidates = &call, .candidate_count = 1}},
                     .visit = visit,
                     .user = user};
    Context *context = kernel->is_decorated ? context_create() : NULL;
    tilec_status status = kernel->is_decorated
                              ? list_candidates(context, kernel, call, &tuning.tuner.request, report)
                              : TILEC_OK;
    status = status == TILEC_OK ? conduct(&tuning, measure, report) : status;
    context_destroy(context);
    return status;
}
