/* Expansion: from tiles with layouts to what one thread does. Each op has one expander, in expand.c's table.
 *
 * A tile becomes the scalars that the thread holds, in the order of its layout's registers. A buffer becomes
 * its address in shared memory, and a descriptor the address of its tensor map. */
#ifndef TILEC_GPU_EXPAND_EXPAND_H
#define TILEC_GPU_EXPAND_EXPAND_H

#include "gpu/gpu.h"
#include "gpu/placement/shared_memory.h"
#include "ir/layouts.h"
#include "ir/rewriter.h"
#include "ir/thread.h"
#include "opt/facts.h"

/* The warps that run the ops being expanded: all of the block's, or one partition's. */
typedef struct Team {
    int warp_count;
    int barrier;   /* the number of its named barrier, or -1 if it is the whole block */
    Value *thread; /* i32: this thread's index in the team */
    Value *warp;   /* i32: its warp's, in a form that the assembler knows to be the same in every lane */
} Team;

typedef struct Expansion {
    Rewriter rewriter; /* maps scalars, buffers and descriptors */
    Builder *builder;
    Context *context;
    GpuTarget target;
    Team team;
    FactTable *facts; /* these three are about the old function */
    const SharedMemory *shared;
    const int *uses;
    Value ***registers; /* by old id, for tiles */
    struct Workers *workers;
    bool has_stored_copy; /* one that was too narrow for the copy engine */
} Expansion;

typedef void Expander(Expansion *expansion, const Op *op);

/* ---- Values ---- */

int register_count(const Type *type);
Value **registers_of(const Expansion *expansion, const Value *old);

/* Makes room for what `old` becomes, for the expander to fill. */
Value **define_registers(Expansion *expansion, const Value *old);

/* A thread's part of a tile, which need not be a value of the IR. */
typedef struct Fragment {
    const Layout *layout;
    Value **values; /* one for each register */
} Fragment;

/* These give a scalar the layout in which every thread has a copy. */
const Layout *layout_in_team(const Expansion *expansion, const Type *type);
Fragment fragment_of(const Expansion *expansion, const Value *old);

Fragment new_fragment(const Expansion *expansion, const Layout *layout);

/* Says what `old` becomes, from a fragment whose elements are all within the warp already. */
void define_fragment(Expansion *expansion, const Value *old, Fragment fragment);

/* The register that holds the position at that distance from the thread's first. There must be one. */
int register_at(const Expansion *expansion, const Layout *layout, uint32_t position);

/* The bits of a register's index along which, by the facts, a tile keeps its value. */
uint32_t repeating_registers(Expansion *expansion, const Value *old);

/* Expands a block's ops at the builder's place. Returns the registers of all that it yields, in a row. */
ValueList expand_block(Expansion *expansion, const Block *old);

/* The registers of several values in a row, and the reverse. */
ValueList flatten_registers(const Expansion *expansion, int count, Value *const *old);
void deal_registers(Expansion *expansion, int count, Value *const *old, Value *const *registers);

/* ---- Threads ---- */

/* Applies a map over GF(2) to an i32. */
Value *build_linear(Builder *builder, const Bases *map, Value *input);

/* The position in the thread's first register. */
Value *build_thread_position(Expansion *expansion, const Layout *layout);

/* The bits `mask` of the position in register `index`, packed: for the bits of an axis, the coordinate. */
Value *build_position_part(Expansion *expansion, const Layout *layout, int index, uint32_t mask);

/* Whether the bits `mask` of the thread's index equal those of `bits`. */
Value *build_thread_test(Expansion *expansion, uint32_t mask, uint32_t bits);

/* Whether this thread is the first of those that hold the same elements. */
Value *build_is_owner(Expansion *expansion, const Layout *layout);

void build_team_barrier(Expansion *expansion);

/* ---- Shared memory ---- */

/* A buffer as a thread sees it. */
typedef struct SharedView {
    const Layout *layout;
    const Type *element;
    Value *address; /* i32 */
    Value *origin;  /* an i32 whose low bits are XORed into the `origin_bits` of every position, or NULL */
    uint32_t origin_bits;
} SharedView;

SharedView view_of(const Expansion *expansion, const Value *old_buffer);

/* The scratch memory that `scratch_bytes` asked for, from `offset` on. */
Value *scratch_address(Expansion *expansion, const Op *op, int offset);

/* Where a thread's elements of a distributed layout lie in a view. The fields are `shared_address`'s own. */
typedef struct SharedAddresses {
    Builder *builder;
    SharedView view;
    Value *base, *varying;
    uint32_t varying_bits;
    Bases registers;
} SharedAddresses;

SharedAddresses start_shared_addresses(Expansion *expansion, SharedView view, const Layout *layout);

/* Of the element in register `index`. */
Value *shared_address(const SharedAddresses *addresses, int index);

Fragment read_shared(Expansion *expansion, SharedView view, const Layout *layout);
void write_shared(Expansion *expansion, SharedView view, Fragment fragment);

/* The same by ldmatrix and stmatrix. They return false, and do nothing, unless the layouts suit those. */
bool read_as_matrices(Expansion *expansion, SharedView view, Fragment fragment);
bool write_as_matrices(Expansion *expansion, SharedView view, Fragment fragment);

/* ---- Moving elements between threads (exchange.c) ---- */

/* As `build_convert`, at the middle level, but in steps that each fit in shared memory. */
Value *build_conversion(Builder *builder, Value *tile, const Layout *to);

/* Whether shuffles would beat a trip through shared memory. */
bool stays_in_warp(const Layout *from, const Layout *to);

/* For layouts that differ by no more than REACH_WARP. */
Fragment exchange_in_warp(Expansion *expansion, Fragment from, const Layout *to);

/* Takes `count` fragments of one layout to another through `op`'s scratch memory, with one barrier. Only the
 * owners' values are read. */
void exchange_in_block(Expansion *expansion, const Op *op, int count, Fragment *fragments, const Layout *to);

/* The scratch memory which that needs for tiles of `elements` like each of `values`. */
int exchange_bytes(int count, Value *const *values, int64_t elements);

/* ---- The expanders, and what scratch memory they need ---- */

Expander expand_elementwise, expand_arange, expand_broadcast, expand_reshape, expand_permute, expand_join,
    expand_split, expand_map, expand_assembly, expand_assert, expand_print, expand_gather, expand_histogram,
    expand_convert, expand_reduce, expand_scan, expand_dot, expand_load, expand_store, expand_atomic,
    expand_allocate, expand_index_buffer, expand_view_buffer, expand_read_buffer, expand_write_buffer,
    expand_gather_buffer, expand_scatter_buffer, expand_copy_to_buffer, expand_wait, expand_mbarrier_change,
    expand_commit, expand_arrival_after_copies, expand_tensor_map, expand_tensor_copy, expand_warp_dot,
    expand_warpgroup_dot, expand_specialize;

/* Expands the whole function if it has a `specialize`, and says whether it has. */
bool expand_with_workers(Expansion *expansion);

/* An op with scratch memory writes it, passes a barrier, and reads it. */
typedef int ScratchNeed(const Function *function, const Op *op);

/* From the table, given the result of `count_uses`. */
int scratch_bytes(const Function *function, const Op *op, const int *uses);

ScratchNeed convert_scratch, reduce_scratch, scan_scratch, dot_scratch, gather_scratch, histogram_scratch,
    access_scratch;

#endif
