/* A user's program, valid as C99, C++ and CUDA. It prints the bits of a sum that floats get wrong.
 */
#include <stdio.h>
#include <string.h>

#include <rowfold.h>

int main(void) {
    const float terms[] = {1, 1 / 16777216.0F, 1 / 1073741824.0F / 1073741824.0F};
    const rf_matrix x = rf_dense(terms, RF_F32, 1, 3);
    rf_context *context = NULL;
    float sum = 0;
    const int failed =
        rf_create(NULL, &context) || rf_reduce(context, RF_SUM, &x, NULL, &sum, NULL);
    rf_destroy(context);
    if (failed) {
        fprintf(stderr, "%s\n", rf_message());
        return 1;
    }
    unsigned bits = 0;
    memcpy(&bits, &sum, sizeof sum);
    printf("%x\n", bits);
    return 0;
}
