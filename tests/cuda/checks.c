/* Broken indices on the device come back as an error, once. */
#include <stdio.h>

#include "harness.h"

static void expect_report(rf_context *context, const char *words) {
    if (words)
        FAILS(rf_cuda_synchronize(context), RF_ERROR_DATA, words);
    OK(rf_cuda_synchronize(context));
}

void broken_csr_is_reported(void) {
    static const struct {
        int32_t offsets[5], columns[5];
        const char *words;
    } cases[] = {
        {{0, 2, 2, 4, 5}, {0, 8, 0, 3, 3}, NULL},
        {{0, 0, 0, 0, 5}, {0, 1, 2, 3, 8}, NULL},
        {{1, 2, 2, 4, 5}, {0, 1, 2, 3, 4}, "row offset 0"},
        {{0, 3, 2, 4, 5}, {0, 1, 2, 3, 4}, "row offset 2"},
        {{0, 2, 2, 4, 4}, {0, 1, 2, 3, 4}, "row offset 4"},
        {{0, 2, 2, 4, INT32_MAX}, {0, 1, 2, 3, 4}, "row offset 4"},
        {{0, 2, 2, 4, 5}, {0, 9, 0, 3, 3}, "entry 1"},
        {{0, 2, 2, 4, 5}, {0, 8, -1, 3, 3}, "entry 2"},
        {{0, 2, 2, 4, 5}, {0, 8, 3, 3, 3}, "entry 3"},
    };
    rf_context *context = new_context(RF_CUDA, 0);
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const rf_matrix host =
            rf_csr(random_floats(5), RF_F32, 4, 9, RF_CSR32, cases[c].offsets, cases[c].columns, 5);
        const rf_matrix x = csr_on_device(&host);
        OK(rf_cuda_check_csr(context, &x));
        expect_report(context, cases[c].words);
    }
}

/* Warps share the entries, so a fault may lie on a seam. A run of empty rows, too long for its
 * warp to count through, lies among the others. */
void every_broken_column_is_found(void) {
    enum { ROWS = 200, ROW_LENGTH = 5, FIRST_EMPTY = 20, EMPTY = 160, ENTRIES = 200 };
    int32_t offsets[ROWS + 1] = {0}, columns[ENTRIES];
    for (int row = 0; row < ROWS; row++)
        offsets[row + 1] =
            offsets[row] + (row < FIRST_EMPTY || row >= FIRST_EMPTY + EMPTY ? ROW_LENGTH : 0);
    rf_context *context = new_context(RF_CUDA, 0);
    for (int broken = 0; broken < ENTRIES; broken++) {
        const bool starts_row = broken % ROW_LENGTH == 0;
        for (int k = 0; k < ENTRIES; k++)
            columns[k] = k % ROW_LENGTH - (k == broken && !starts_row);
        const rf_matrix host = rf_csr(random_floats(ENTRIES), RF_F32, ROWS, ROW_LENGTH, RF_CSR32,
                                      offsets, columns, ENTRIES);
        const rf_matrix x = csr_on_device(&host);
        char words[32];
        (void)snprintf(words, sizeof words, "entry %d ", broken);
        OK(rf_cuda_check_csr(context, &x));
        expect_report(context, starts_row ? NULL : words);
    }
}

void broken_offsets_are_reported(void) {
    static const struct {
        int64_t offsets[4];
        const char *words;
    } cases[] = {
        {{2, 2, 7, 10}, NULL},
        {{-1, 2, 7, 10}, "offset 0"},
        {{2, 7, 6, 10}, "offset 2"},
        {{2, 2, 7, 11}, "offset 3"},
    };
    rf_context *context = new_context(RF_CUDA, 0);
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const int64_t *offsets = on_device(cases[c].offsets, sizeof cases[c].offsets);
        OK(rf_cuda_check_offsets(context,
                                 &(rf_segments){.count = 3, .total = 10, .offsets = offsets}));
        expect_report(context, cases[c].words);
    }
}
