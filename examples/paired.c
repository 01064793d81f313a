/* The squared distance between matching rows of two matrices. */
#include <stdio.h>

#include <rowfold.h>

enum { ROWS = 3, COLS = 5000 };

int main(void) {
    static float a[ROWS][COLS], b[ROWS][COLS];
    for (int row = 0; row < ROWS; row++)
        for (int col = 0; col < COLS; col++) {
            a[row][col] = (float)(500000 + col);
            b[row][col] = (float)(500000 + col + row);
        }

    const rf_matrix left = rf_dense(a, RF_F32, ROWS, COLS), right = rf_dense(b, RF_F32, ROWS, COLS);
    float distances[ROWS];
    rf_context *context;
    const int failed =
        rf_create(NULL, &context) || rf_paired(context, RF_SQEUCLIDEAN, &left, &right, distances);
    rf_destroy(context);
    if (failed) {
        fprintf(stderr, "%s\n", rf_message());
        return 1;
    }

    for (int row = 0; row < ROWS; row++)
        printf("row %d: %.9g\n", row, distances[row]);
    return 0;
}
