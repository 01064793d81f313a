/* The similarity of documents, from sparse counts of their terms: the matrix of dot products with 1
 * on its diagonal, and then the pairs whose cosine reaches a cut-off. */
#include <inttypes.h>
#include <stdio.h>

#include <rowfold.h>

enum { DOCUMENTS = 4, TERMS = 6, ENTRIES = 9 };

static const int32_t offsets[DOCUMENTS + 1] = {0, 2, 4, 7, 9};
static const int32_t terms[ENTRIES] = {0, 3, 0, 3, 1, 2, 5, 0, 3};
static const double counts[ENTRIES] = {1, 2, 2, 1, 1, 1, 4, 3, 6};

static int print_matches(void *user, int64_t count, const int64_t *i, const int64_t *j,
                         const void *values) {
    const double *cosines = values;
    for (int64_t m = 0; m < count; m++)
        fprintf(user, "%" PRId64 " and %" PRId64 ": cosine %g\n", i[m], j[m], cosines[m]);
    return 0;
}

int main(void) {
    const rf_matrix x = rf_csr(counts, RF_F64, DOCUMENTS, TERMS, RF_CSR32, offsets, terms, ENTRIES);
    const rf_pairs_options unit_diagonal = {.has_diagonal = 1, .diagonal = 1};
    const rf_pairs_options alike = {.has_cutoff = 1, .cutoff = 0.8};
    double dots[DOCUMENTS][DOCUMENTS];
    rf_context *context;
    const int failed = rf_create(NULL, &context) ||
                       rf_pairs(context, RF_DOT, &x, NULL, &unit_diagonal, dots) ||
                       rf_matches(context, RF_COSINE, &x, NULL, &alike, print_matches, stdout);
    rf_destroy(context);
    if (failed) {
        fprintf(stderr, "%s\n", rf_message());
        return 1;
    }

    for (int i = 0; i < DOCUMENTS; i++)
        for (int j = 0; j < DOCUMENTS; j++)
            printf("%3g%s", dots[i][j], j == DOCUMENTS - 1 ? "\n" : "");
    return 0;
}
