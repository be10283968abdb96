/* The calls that won, as exported tuning records tell them. Unlike a record's key, they hold no trace of the
 * host that tuned or of the device's model, so a build can use them anywhere. */
#ifndef TILEC_RUNTIME_TUNER_RECORDS_H
#define TILEC_RUNTIME_TUNER_RECORDS_H

#include "runtime/binding.h"

/* Refuses any other text. */
void check_tuning_records(Context *context, const char *records);

typedef LIST(const char *) TunedCalls;

/* Those of the kernel of that name, on any GPU or on any CPU. */
TunedCalls tuned_calls(Context *context, const char *records, const char *kernel, bool is_for_gpu);

/* Whether it has the binding's options, constants and types of tensors. */
bool tuned_call_fits(Context *context, const char *tuned, const Binding *binding);

/* Reads an argument that is an integer, or tuples of `count` in all. Returns false if it is not that. */
bool tuned_integers(Context *context, const char *tuned, const char *name, int count, int64_t *integers);

#endif
