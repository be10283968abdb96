/* TILEC_RECORD: a list of a program's launches, from which `tilec build --recorded` makes C functions. */
#ifndef TILEC_RUNTIME_RECORDING_H
#define TILEC_RUNTIME_RECORDING_H

#include "runtime/binding.h"

/* Appends the launch to the file, unless the kernel has had one like it. A failure is only a warning. */
void record_launch(const Binding *binding, tilec_report **report);

#endif
