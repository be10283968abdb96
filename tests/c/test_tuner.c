/* The tuner, through the public API. No test here depends on how long anything really takes. */
#include "api_support.h"

#include <math.h>

enum { COUNT = 3, N = 100 };

typedef struct Contest {
    tilec_kernel *kernel;
    int32_t x[N], out[N];
    tilec_value values[COUNT][5];
    tilec_call calls[COUNT];
    const tilec_call *candidates[COUNT];
    double seconds[COUNT];
    tilec_tuning tuning;
    int runs, run_limit;
    size_t best;
    tilec_report *report;
} Contest;

static tilec_status count_run(void *user, size_t candidate)
{
    Contest *contest = user;
    (void)candidate;
    return ++contest->runs == contest->run_limit ? TILEC_ERROR_HOST : TILEC_OK;
}

/* Each run adds to `x` in place. The last candidate fails a static assertion. */
static Contest *make_contest(Context *context, const char *identity)
{
    static const int blocks[COUNT] = {16, 64, 512};
    Contest *contest = NEW(context, Contest);
    contest->kernel = load_kernel(context, ADD_SOURCE);
    tilec_value x = flagged(integers(contest->x, N), TILEC_TUNE_RESTORE);
    for (int i = 0; i < COUNT; i++) {
        tilec_call call = CALL(x, x, INTEGER(N), INTEGER(7), INTEGER(blocks[i]));
        call.arguments = memcpy(contest->values[i], call.arguments, sizeof contest->values[i]);
        call.grid_text = "cdiv(n, B)";
        contest->calls[i] = call;
        contest->candidates[i] = &contest->calls[i];
    }
    for (int i = 0; i < N; i++)
        contest->x[i] = contest->out[i] = i;
    contest->tuning = (tilec_tuning){.struct_size = sizeof(tilec_tuning),
                                     .candidates = contest->candidates,
                                     .candidate_count = COUNT,
                                     .identity = identity,
                                     .key = &contest->values[0][2],
                                     .key_count = 1,
                                     .user = contest,
                                     .after_run = count_run,
                                     .seconds = contest->seconds};
    return contest;
}

static tilec_status tune(Contest *contest)
{
    contest->runs = 0;
    return tilec_tune(contest->kernel, &contest->tuning, &contest->best, &contest->report);
}

static bool is_untouched(const Contest *contest)
{
    bool is_same = true;
    for (int i = 0; i < N; i++)
        is_same &= contest->x[i] == i;
    return is_same;
}

static void test_failed_candidates_lose_and_tensors_are_restored(Context *context)
{
    Contest *contest = make_contest(context, NULL);
    CHECK(tune(contest) == TILEC_OK && contest->report == NULL && contest->best < 2);
    CHECK(isfinite(contest->seconds[0]) && isfinite(contest->seconds[1]) && isinf(contest->seconds[2]));
    CHECK(contest->runs >= 2 && is_untouched(contest));
}

static tilec_status prefer_second(void *user, size_t candidate, tilec_trial *trial, double *seconds)
{
    (void)user;
    *seconds = candidate == 1 ? 1 : 2;
    return tilec_trial_run(trial);
}

static void test_a_callers_timer_decides(Context *context)
{
    Contest *contest = make_contest(context, NULL);
    contest->tuning.timer = prefer_second;
    CHECK(tune(contest) == TILEC_OK && contest->best == 1 && contest->runs == 2);
    CHECK(contest->seconds[0] == 2 && contest->seconds[1] == 1 && is_untouched(contest));
}

static void test_stopping_leaves_the_tensors_restored(Context *context)
{
    Contest *contest = make_contest(context, NULL);
    contest->run_limit = 2;
    CHECK(tune(contest) == TILEC_ERROR_HOST && says(&contest->report, TILEC_ERROR_HOST, "stopped"));
    CHECK(contest->runs == 2 && is_untouched(contest));
}

static void test_zeroing_spares_the_gaps_of_a_view(Context *context)
{
    static const int64_t shape[] = {5, 3}, strides[] = {20, 2};
    Contest *contest = make_contest(context, NULL);
    tilec_value view = flagged(integers(contest->out, 85), TILEC_TUNE_ZERO);
    view.as.tensor.shape = shape;
    view.as.tensor.strides = strides;
    view.as.tensor.rank = 2;
    for (int i = 0; i < COUNT; i++) {
        contest->values[i][0] = view;
        contest->values[i][2] = INTEGER(0);
    }
    CHECK(tune(contest) == TILEC_OK);
    for (int i = 0; i < N; i++)
        CHECK(contest->out[i] == (i % 20 < 6 && i % 2 == 0 ? 0 : i));
}

static void test_when_all_fail_the_first_failure_is_reported(Context *context)
{
    Contest *contest = make_contest(context, NULL);
    contest->values[0][4] = contest->values[1][4] = INTEGER(1024);
    CHECK(tune(contest) == TILEC_ERROR_STATIC_ASSERT &&
          says(&contest->report, TILEC_ERROR_STATIC_ASSERT, "too wide"));
}

static void test_a_mistake_in_one_candidate_is_not_hidden(Context *context)
{
    Contest *contest = make_contest(context, NULL);
    contest->values[1][4] = INTEGER(24);
    CHECK(tune(contest) == TILEC_ERROR_COMPILE && says(&contest->report, TILEC_ERROR_COMPILE, "power of"));
}

static void test_a_record_spares_the_next_tuning(Context *context)
{
    Contest *first = make_contest(context, "source 1"), *second = make_contest(context, "source 1");
    CHECK(tune(first) == TILEC_OK && first->runs > 0);
    CHECK(tune(second) == TILEC_OK && second->runs == 0 && second->best == first->best &&
          isnan(second->seconds[0]));
    second->tuning.identity = "source 2";
    CHECK(tune(second) == TILEC_OK && second->runs > 0);
    second->tuning.key = &second->values[0][3];
    CHECK(tune(second) == TILEC_OK && second->runs > 0);
    setenv("TILEC_TUNE", "again", true);
    CHECK(tune(first) == TILEC_OK && first->runs > 0);
    unsetenv("TILEC_TUNE");
}

static void test_records_can_be_shipped(Context *context)
{
    Contest *contest = make_contest(context, "shipped");
    char *text, path[] = "/tmp/tilec-records-XXXXXX";
    CHECK(tilec_cache_clear(NULL) == TILEC_OK && tune(contest) == TILEC_OK);
    ENSURE(context, tilec_tuning_export(&text, NULL) == TILEC_OK);
    CHECK(strstr(text, contest->best == 0 ? " B=16 num_warps=4" : " B=64 num_warps=4") != NULL);
    int file = mkstemp(path);
    CHECK(write(file, text, strlen(text)) > 0 && close(file) == 0 && tilec_cache_clear(NULL) == TILEC_OK);
    tilec_free(text);

    size_t winner = contest->best;
    setenv("TILEC_TUNING_FILE", path, true);
    CHECK(tune(contest) == TILEC_OK && contest->runs == 0 && contest->best == winner);
    unlink(path);
    CHECK(tune(contest) == TILEC_OK && contest->runs > 0 && says(&contest->report, TILEC_OK, "is ignored"));
    unsetenv("TILEC_TUNING_FILE");
}

static void test_tuning_can_be_skipped(Context *context)
{
    Contest *contest = make_contest(context, NULL);
    contest->values[0][4] = INTEGER(1024);
    setenv("TILEC_TUNE", "off", true);
    CHECK(tune(contest) == TILEC_OK && contest->runs == 0 && contest->best == 1);
    unsetenv("TILEC_TUNE");
}

int main(void)
{
    begin_api_tests();
    RUN(test_failed_candidates_lose_and_tensors_are_restored);
    RUN(test_a_callers_timer_decides);
    RUN(test_stopping_leaves_the_tensors_restored);
    RUN(test_zeroing_spares_the_gaps_of_a_view);
    RUN(test_when_all_fail_the_first_failure_is_reported);
    RUN(test_a_mistake_in_one_candidate_is_not_hidden);
    RUN(test_a_record_spares_the_next_tuning);
    RUN(test_records_can_be_shipped);
    RUN(test_tuning_can_be_skipped);
    return end_api_tests();
}
