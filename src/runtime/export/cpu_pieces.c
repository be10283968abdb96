/* The CPU's piece of a built file: the back end's text, under names and a target of its own. */
#include "runtime/export/export.h"

const Exporter cpu_exporter = {0};
