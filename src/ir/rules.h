/* The functions that the op table names, and what they are written with. */
#ifndef TILEC_IR_RULES_H
#define TILEC_IR_RULES_H

#include "ir/ir.h"

typedef void TypeRule(Context *context, const Op *op);
typedef void Describer(Text *text, const Op *op);

/* In a type rule: fails with an internal error that names the op, unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : fail_rule(context, op, #condition))

noreturn void fail_rule(Context *context, const Op *op, const char *condition);

TypeRule check_numbers, check_floats, check_integers, check_comparison, check_select, check_cast,
    check_bitcast, check_offset, check_hint, check_scalar_source, check_arange, check_broadcast,
    check_reshape, check_permute, check_join, check_split, check_gather, check_histogram, check_reduce,
    check_scan, check_map, check_dot, check_load, check_store, check_atomic, check_block_access, check_if,
    check_for, check_repeat, check_claim;

/* Each appends its attributes, every one after a space. */
Describer describe_fusion, describe_rounding, describe_hint, describe_constant, describe_axis, describe_order,
    describe_lanes, describe_scan, describe_dot, describe_memory, describe_atomic, describe_loop,
    describe_bytes, describe_message, describe_assembly;

/* Those of layout_ops.h. */
TypeRule check_convert, check_allocate, check_view, check_buffer_access, check_buffer_indices,
    check_copy_to_buffer;
Describer describe_allocation, describe_position, describe_partitions;

/* Those of thread_ops.h. */
TypeRule check_pack, check_unpack, check_thread_access, check_shuffle, check_passes_through,
    check_tensor_core_dot;
Describer describe_paired, describe_access, describe_shuffle, describe_sync, describe_product,
    describe_tensor_map;

#endif
