/* The sum of each 512 elements of 0, 1, ..., 2^18 - 1, beside what a plain loop makes of one. */
#include <stdio.h>

#include <rowfold.h>

enum { SIZE = 1 << 18, BLOCK = 512, SHOWN = 65 };

int main(void) {
    static float data[SIZE], sums[SIZE / BLOCK];
    for (int i = 0; i < SIZE; i++)
        data[i] = (float)i;

    const rf_matrix x = rf_dense(data, RF_F32, 1, SIZE);
    const rf_reduce_options blocks = {.over = RF_BLOCKS, .block = BLOCK};
    rf_context *context;
    const int failed =
        rf_create(NULL, &context) || rf_reduce(context, RF_SUM, &x, &blocks, sums, NULL);
    rf_destroy(context);
    if (failed) {
        fprintf(stderr, "%s\n", rf_message());
        return 1;
    }

    float plain = 0;
    for (int i = 0; i < BLOCK; i++)
        plain += data[SHOWN * BLOCK + i];
    printf("block %d: %.9g (a plain loop gives %.9g)\n", SHOWN, sums[SHOWN], plain);
    return 0;
}
