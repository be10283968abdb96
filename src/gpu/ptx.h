/* The last two steps of the GPU back end, for any thread-level function. */
#ifndef TILEC_GPU_PTX_H
#define TILEC_GPU_PTX_H

#include "ir/ir.h"

/* `architecture` is the compute capability times ten: 80 or more. */

/* Rewrites what the chip has no instruction for, pairs 16-bit operations, and drops dead code. The simulator
 * should run the result, so that it tests this step too. */
Function *select_instructions(const Function *function, int architecture);

/* The function's name, as far as PTX can spell it. */
const char *ptx_kernel_name(const Function *function);

/* A module with one kernel, from the result of `select_instructions`. Its shared memory is dynamic: the
 * launch asks for `function->block.shared_bytes`. */
const char *print_ptx(const Function *function, int architecture);

#endif
