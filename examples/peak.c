/* The peak of an array, its index, and an array that is zero but for the peak. */
#include <inttypes.h>
#include <stdio.h>

#include <rowfold.h>

enum { ROWS = 101, COLS = 50 };

int main(void) {
    static float hill[ROWS][COLS], mask[ROWS][COLS];
    for (int row = 0; row < ROWS; row++)
        for (int col = 0; col < COLS; col++)
            hill[row][col] = (float)(9000 - (row - 60) * (row - 60) - (col - 17) * (col - 17));

    const rf_matrix x = rf_dense(hill, RF_F32, ROWS, COLS);
    float peak;
    int64_t index;
    rf_context *context;
    const int failed = rf_create(NULL, &context) ||
                       rf_reduce(context, RF_ARGMAX, &x, NULL, &peak, &index) ||
                       rf_mask(context, &x, NULL, &index, mask);
    rf_destroy(context);
    if (failed) {
        fprintf(stderr, "%s\n", rf_message());
        return 1;
    }

    printf("peak %g at index %" PRId64 "\n", peak, index);
    for (int row = 0; row < ROWS; row++)
        for (int col = 0; col < COLS; col++)
            if (mask[row][col] != 0)
                printf("mask[%d][%d] = %g\n", row, col, mask[row][col]);
    return 0;
}
