/* 4000 rows that each hold 0, 1, ..., 360. */
#include <stdio.h>

#include <rowfold.h>

enum { ROWS = 4000, COLS = 361 };

int main(void) {
    static float angles[ROWS][COLS];
    const rf_matrix out = rf_dense(angles, RF_F32, ROWS, COLS);
    const double start = 0, step = 1, row_step = 0;
    rf_context *context;
    const int failed = rf_create(NULL, &context) || rf_fill(context, &out, start, step, row_step);
    rf_destroy(context);
    if (failed) {
        fprintf(stderr, "%s\n", rf_message());
        return 1;
    }

    for (int row = 0; row < ROWS; row += ROWS - 1)
        printf("row %d: %g %g ... %g\n", row, angles[row][0], angles[row][1],
               angles[row][COLS - 1]);
    return 0;
}
