/* Interval arithmetic on the IR's wrapping integers. */
#ifndef TILEC_OPT_RANGE_H
#define TILEC_OPT_RANGE_H

#include "ir/ir.h"

/* Inclusive. A u64 that may not fit, a pointer and a float have the whole of int64_t. */
typedef struct Range {
    int64_t low, high;
} Range;

Range whole_range(DType dtype);
Range join_ranges(Range a, Range b);

/* The range of an element-wise op's result, given its operands'. `wraps` is cleared if the result is certain
 * to be the mathematical one, and set otherwise. */
Range range_of_operation(const Op *op, const Range *operands, bool *wraps);

#endif
