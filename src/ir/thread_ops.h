/* The rows of the op table that only GPU code has. thread.h builds them.
 *
 * At the thread level every value is a scalar, and a function is what one thread does. Besides these ops it
 * may have the element-wise ones, control flow, `program_id`, `program_count`, `barrier`, `assert`,
 * `assembly`, and the tile level's loads, stores and atomics on single pointers.
 *
 * A global address is a pointer. A shared or local address is a 32-bit integer that counts bytes from the
 * start of the block's, or the thread's, memory; shared memory starts on a multiple of 1024. A *word* is a
 * u32. */
#ifndef TILEC_IR_THREAD_OPS_H
#define TILEC_IR_THREAD_OPS_H

#define WARP_WIDE TRAIT_CONVERGENT
#define WARP_EFFECT (READS_AND_WRITES | TRAIT_CONVERGENT)

/* clang-format off */

#define THREAD_OPS(X) \
    /* i32, along the block's `.axis`. */ \
    X(THREAD_INDEX, "thread_index", 0, TRAIT_PURE, check_scalar_source, describe_axis) \
    /* The u32 at which the chip puts `.access.space`. Instruction selection adds it to each address. */ \
    X(SPACE_BASE,   "space_base",   0, TRAIT_PURE, check_scalar_source, describe_access) \
    /* Two or four values of one width to an integer of 16, 32 or 64 bits, the first lowest; and back. */ \
    X(PACK,         "pack",         VARIADIC, TRAIT_PURE, check_pack, NULL) \
    X(UNPACK,       "unpack",       1,        TRAIT_PURE, check_unpack, NULL) \
    /* The element-wise op `.paired` on both halves of packed operands. A cast from f32 takes two scalars. */ \
    X(PAIRED,       "paired",       VARIADIC, TRAIT_PURE, NULL, describe_paired) \
    /* (address, predicate, 1, 2 or 4 values), aligned to their whole size, with `.access`. A read gives its \
     * values where the predicate fails. An update may have more; it is atomic for each, and gives the old \
     * ones or zeros. */ \
    X(READ,         "read",         VARIADIC, TRAIT_READS, check_thread_access, describe_access) \
    X(WRITE,        "write",        VARIADIC, TRAIT_WRITES, check_thread_access, describe_access) \
    X(UPDATE,       "update",       VARIADIC, READS_AND_WRITES, check_thread_access, describe_access) \
    /* (address, predicate, value, expected) */ \
    X(SWAP,         "swap",         4,        READS_AND_WRITES, NULL, describe_access) \
    /* (32-bit value, i32): the value of the lane that `.shuffle` picks, or its own if there is none. */ \
    X(SHUFFLE,      "shuffle",      2,        WARP_WIDE, check_shuffle, describe_shuffle) \
    /* (bool) gives a word with a bit for each lane. */ \
    X(BALLOT,       "ballot",       1,        WARP_WIDE, NULL, NULL) \
    /* (32-bit integer) combined over the warp by `.paired.opcode`: add, min, max, and, or, xor. */ \
    X(WARP_REDUCE,  "warp_reduce",  1,        WARP_WIDE, NULL, describe_paired) \
    /* True in one lane, always the same. */ \
    X(ELECT,        "elect",        0,        WARP_WIDE, NULL, NULL) \
    X(WARP_BARRIER, "warp_barrier", 0,        WARP_EFFECT, NULL, NULL) \
    /* (i32 from 0 to 15): `.sync.count` threads meet, in whole warps. With `.sync.only_arrives` these go on. */ \
    X(NAMED_BARRIER, "named_barrier", 1,      WARP_EFFECT, NULL, describe_sync) \
    /* Changes the warpgroup's registers for each thread to `.sync.count`: fewer, with `.sync.gives_back`. */ \
    X(SET_REGISTERS, "set_registers", 0,      WARP_EFFECT, NULL, describe_sync) \
    /* Prints `.message` as one line, with the next operand for each `%_` (`%3_` pads it to 3), and a percent \
     * sign for `%%`. With `.hexadecimal`, the last operand is printed so. */ \
    X(PRINT_LINE,   "print_line",   VARIADIC, TRAIT_WRITES, NULL, describe_message) \
    /* What instruction selection makes of that: `.message` is C's format, and every operand has 64 bits. */ \
    X(PRINTF,       "printf",       VARIADIC, TRAIT_WRITES, NULL, describe_message) \
    /* cp.async (shared address, pointer, how much) writes `.access.bytes` (4, 8 or 16). It reads all or none by \
     * a bool, or as many as an i32 says; the rest are zeros. */ \
    X(COPY,         "copy",         3,        READS_AND_WRITES, NULL, describe_access) \
    /* ldmatrix (address) gives, and stmatrix (address, words...) takes, a word for each of 1, 2 or 4 matrices \
     * of 8 x 8 halves. Lane 8i + r names row r of matrix i; lane 4r + c holds its halves 2c and 2c + 1, or \
     * with `.access.transposed` those of column r. */ \
    X(READ_MATRIX,  "read_matrix",  1,        TRAIT_READS | WARP_WIDE, NULL, describe_access) \
    X(WRITE_MATRIX, "write_matrix", VARIADIC, TRAIT_WRITES | WARP_WIDE, NULL, describe_access) \
    /* mma.sync (4 words of a, 2 of b, 4 sums) gives the sums, f32 or i32: 16 x 8, over 32 bytes of K. */ \
    X(MMA,          "mma",          10,       WARP_WIDE, NULL, describe_product) \
    /* wgmma (N / 2 sums, whether to add to them, b's u64 descriptor, a's or 4 words of a) starts 64 x N, over \
     * 32 bytes of K. Until they have passed through `wait`, its sums may go only to another wgmma. */ \
    X(WGMMA,        "wgmma",        VARIADIC, WARP_EFFECT, NULL, describe_product) \
    /* Gives its operands: the registers that the following wgmmas take from other instructions. */ \
    X(WGMMA_FENCE,  "wgmma_fence",  VARIADIC, WARP_EFFECT, check_passes_through, NULL)

/* These serve the middle level too. There a shared address is a buffer, and an op with a predicate happens
 * once for all the warps that reach it. async.h builds them. */
#define ASYNC_OPS(X) \
    /* Only at the middle level, with every layout given. (a, b, c) gives a @ b + c by mma.sync, c being f32 \
     * or i32. (a, b, c, whether to add c) starts the same by wgmma, as one group on the queue of products: b is \
     * a buffer, and a may be. Until it has passed through `wait`, the result may only be another one's c. */ \
    X(WARP_DOT,     "warp_dot",     3,        WARP_WIDE, check_tensor_core_dot, NULL) \
    X(WARPGROUP_DOT, "warpgroup_dot", 4,      TRAIT_READS | TRAIT_WRITES | WARP_WIDE, check_tensor_core_dot, NULL) \
    /* Only on the way to the middle level. (a pointer into the tensor, map, coordinates...) gives the block. */ \
    X(BOX_LOAD,     "box_load",     VARIADIC, TRAIT_READS, NULL, NULL) \
    /* Closes a group of the work on `.sync.queue`. */ \
    X(COMMIT,       "commit",       0,        READS_AND_WRITES, NULL, describe_sync) \
    /* Waits until at most `.sync.count` groups are unfinished, and gives its operands. A bulk store has \
     * finished when it has read shared memory, unless `.sync.until_written`. */ \
    X(WAIT,         "wait",         VARIADIC, READS_AND_WRITES, check_passes_through, describe_sync) \
    /* Orders earlier accesses to shared memory, or with `.sync.is_global` to any, with those of TMA and wgmma. */ \
    X(ASYNC_FENCE,  "async_fence",  0,        READS_AND_WRITES, NULL, NULL) \
    /* (address, predicate). A phase ends after `.sync.count` arrivals, when no bytes are pending. */ \
    X(MBARRIER_INIT, "mbarrier_init", 2,      READS_AND_WRITES, NULL, describe_sync) \
    X(MBARRIER_INVALIDATE, "mbarrier_invalidate", 2, READS_AND_WRITES, NULL, NULL) \
    /* (address, predicate): adds `.sync.bytes` pending bytes, then arrives `.sync.count` times. */ \
    X(MBARRIER_ARRIVE, "mbarrier_arrive", 2,  READS_AND_WRITES, NULL, describe_sync) \
    /* (address): each thread arrives once its copies so far are done. Unless `.sync.only_arrives`, it first \
     * raises the pending count to match. */ \
    X(MBARRIER_ARRIVE_AFTER_COPIES, "mbarrier_arrive_after_copies", 1, READS_AND_WRITES, NULL, describe_sync) \
    /* (address, i32): blocks while the current phase has that parity. */ \
    X(MBARRIER_WAIT, "mbarrier_wait", 2,      READS_AND_WRITES, NULL, NULL) \
    /* (base, i64 extents..., i64 strides in elements...), outermost first, gives a map of `.tensor_map`: at the \
     * thread level its u64 address. The operands must be known at launch, where the host encodes it. */ \
    X(TENSOR_MAP,   "tensor_map",   VARIADIC, TRAIT_PURE, NULL, describe_tensor_map) \
    /* The same from any operands, after a pointer to 128 aligned bytes of global memory and a predicate. */ \
    X(WRITE_TENSOR_MAP, "write_tensor_map", VARIADIC, READS_AND_WRITES, NULL, describe_tensor_map) \
    /* TMA (shared address, predicate, map, i32 coordinates outermost first...). A load also takes an mbarrier, \
     * last, from which it subtracts the box's bytes. A store joins the bulk queue, and with `.sync.reduces` \
     * combines by `.sync.atomic`. */ \
    X(TENSOR_LOAD,  "tensor_load",  VARIADIC, READS_AND_WRITES, NULL, NULL) \
    X(TENSOR_STORE, "tensor_store", VARIADIC, READS_AND_WRITES, NULL, describe_sync)

/* clang-format on */

#endif
