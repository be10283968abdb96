#include "ir/ops.h"

#include "ir/rules.h"

#define AS_INFO(id, ...) [OP_##id] = {__VA_ARGS__},
const OpInfo op_info[OP_COUNT] = {IR_OPS(AS_INFO)};
