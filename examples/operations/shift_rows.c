/* Takes the largest value off each row of a block-sparse matrix, and prints two of the rows' sums. */
#include "operations.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 64, BLOCKS = 3, BLOCK_ROWS = 2, SCRATCH_BYTES = 1 << 20 };

static void check(int status)
{
    if (status != TILEC_RUN_OK) {
        fprintf(stderr, "a kernel failed with status %d\n", status);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    /* Of 2 x 2 blocks, the one at the top right is absent. */
    static const int64_t places[BLOCKS] = {0, 2, 3}, block_rows[BLOCKS] = {0, 1, 1},
                         ends[BLOCK_ROWS] = {1, 3};
    static float dense[2 * SIDE][2 * SIDE], blocks[BLOCKS * SIDE * SIDE], by_row[BLOCK_ROWS * SIDE];
    static char scratch[SCRATCH_BYTES];
    for (int row = 0; row < 2 * SIDE; row++)
        for (int column = 0; column < 2 * SIDE; column++)
            dense[row][column] = (float)(row + column);

    tilec_run run = {.scratch = scratch, .scratch_size = sizeof scratch};
    check(to_sparse(&run, blocks, dense[0], places, 2, BLOCKS));
    check(row_wise_max(&run, by_row, blocks, ends, BLOCK_ROWS));
    check(row_wise_sub(&run, blocks, blocks, by_row, block_rows, 1, BLOCKS));
    check(row_wise_sum(&run, by_row, blocks, ends, BLOCK_ROWS));
    printf("%g %g\n", by_row[0], by_row[SIDE]);
    return EXIT_SUCCESS;
}
