/* The numbers of NVIDIA's hardware that the GPU back end and the simulator both go by. */
#ifndef TILEC_IR_HARDWARE_H
#define TILEC_IR_HARDWARE_H

/* The first chips with conversions of 8-bit floats; and with bf16 arithmetic, vector atomics, TMA and
 * wgmma. */
enum { ADA = 89, HOPPER = 90 };

/* The 32-bit registers of a multiprocessor. */
enum { REGISTER_FILE = 65536 };

/* One instruction of the tensor cores gives each warp 16 rows of a sum, over 32 bytes of K. mma.sync has the
 * least columns; wgmma has up to the most, and takes a warpgroup. */
enum { WARP_ROWS = 16, K_BYTES = 32, LEAST_COLUMNS = 8, MOST_COLUMNS = 256 };
enum { WARPGROUP_WARPS = 4, WARPGROUP_ROWS = WARPGROUP_WARPS * WARP_ROWS };

/* What cp.async moves at least, and TMA along one axis at most. */
enum { LEAST_COPY_BYTES = 4, LONGEST_BOX = 256 };

#endif
