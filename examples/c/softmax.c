/* Compiles a kernel at run time and launches it, with no Python.
 *
 *     cc softmax.c $(pkg-config --cflags --libs tilec) -o softmax && ./softmax */
#include <stdio.h>
#include <stdlib.h>
#include <tilec.h>

static const char source[] = "import triton\n"
                             "import triton.language as tl\n"
                             "\n"
                             "@triton.jit\n"
                             "def softmax(x, columns, BLOCK: tl.constexpr):\n"
                             "    lanes = tl.arange(0, BLOCK)\n"
                             "    row = x + tl.program_id(0) * columns + lanes\n"
                             "    values = tl.load(row, lanes < columns, other=-float('inf'))\n"
                             "    powers = tl.exp(values - tl.max(values))\n"
                             "    tl.store(row, powers / tl.sum(powers), lanes < columns)\n";

/* Shows the warnings and the error, if there are any, and goes on only after success. */
static void check(tilec_status status, tilec_report **report)
{
    for (const tilec_report *entry = *report; entry != NULL; entry = entry->next)
        fprintf(stderr, "%s\n", entry->text);
    tilec_report_free(*report);
    if (status != TILEC_OK)
        exit(EXIT_FAILURE);
}

int main(void)
{
    enum { ROWS = 2, COLUMNS = 3 };
    float x[ROWS][COLUMNS] = {{1, 2, 3}, {5, 5, 5}};

    tilec_kernel *kernel;
    tilec_report *report;
    check(tilec_kernel_load("softmax.py", source, "softmax", &kernel, &report), &report);

    tilec_value arguments[] = {
        {.kind = TILEC_VALUE_TENSOR, .dtype = TILEC_FLOAT32, .as.tensor = {.data = x, .size = sizeof x}},
        {.kind = TILEC_VALUE_INT, .as.integer = COLUMNS},
        {.name = "BLOCK", .kind = TILEC_VALUE_INT, .as.integer = 4},
    };
    tilec_call call = {
        .struct_size = sizeof call, .arguments = arguments, .argument_count = 3, .grid = {ROWS, 1, 1}};
    check(tilec_launch(kernel, &call, NULL, &report), &report);

    for (int row = 0; row < ROWS; row++)
        printf("%.3f %.3f %.3f\n", x[row][0], x[row][1], x[row][2]);
    tilec_kernel_destroy(kernel);
    return EXIT_SUCCESS;
}
