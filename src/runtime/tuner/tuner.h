/* What the tuner's parts share: tune.c holds the race, workshop.c compiles for it, trials.c runs and times,
 * and records.c remembers who won. */
#ifndef TILEC_RUNTIME_TUNER_TUNER_H
#define TILEC_RUNTIME_TUNER_TUNER_H

#include "runtime/compile.h"
#include "runtime/launch.h"

typedef struct Candidate {
    Binding *binding;
    CudaScope scope;
    const struct Candidate *twin; /* an earlier one that would be the same code; this one is then left out */
    Compilation compilation;
    const Variant *variant;
    tilec_status status;
    tilec_report *report; /* its own, since a loser's failure is nobody's concern */
    double seconds;       /* its best so far; NaN before it has run */
    bool is_dropped;
} Candidate;

typedef struct Tuner {
    Context *context;
    tilec_kernel *kernel;
    tilec_tuning request;
    Candidate *candidates;
    int count;
    const Binding *model; /* the first that is sound: all have its device and stream */
    Target target;
    struct Workshop *workshop;
    struct Track *track;
} Tuner;

/* ---- workshop.c ---- */

/* Runs the candidate's front end here, and leaves the rest to a worker thread. */
void workshop_submit(Tuner *tuner, Candidate *candidate);

/* Returns a candidate whose compilation is over, with its variant or its failure; or NULL, if none was within
 * the time given. */
Candidate *workshop_collect(Tuner *tuner, int milliseconds);

/* Waits for what is under way, and abandons the rest. */
void workshop_close(Tuner *tuner);

/* ---- trials.c ---- */

/* Finds the tensors to protect. If anything `will_run`, also saves them and gets what timing needs. */
void track_open(Tuner *tuner, bool will_run);

/* Runs the candidate `count` times, or has the caller's timer do so, and keeps its best time. A failure goes
 * to the candidate's status and report. */
void track_time(Tuner *tuner, Candidate *candidate, int count);

/* Leaves the tensors as the real launch must find them. */
tilec_status track_close(Tuner *tuner, tilec_report **report);

enum { MAX_RUNS_AT_ONCE = 4 };

/* ---- records.c ---- */

/* All that the choice depends on, as text; NULL if some of it has no name outside this process. */
const char *record_key(const Tuner *tuner);

/* The winner's index, or -1. */
int record_find(const Tuner *tuner, const char *key);

void record_save(const Tuner *tuner, const char *key, int winner);

/* What sets a candidate apart, for people. */
const char *configuration_text(const Tuner *tuner, const Binding *binding);

#endif
