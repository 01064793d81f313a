/* rf_convert, rf_transpose and tf-idf, on every layout and in every space. */
#include "convert/tfidf.h"
#include "suite.h"

static const rf_type TYPES[] = {RF_ELEMENT_TYPES(TYPE_ID)};

static sample random_sample(layout how) {
    return make_sample((data_kind)random_between(0, DATA_KINDS - 1), RANDOM_OF(TYPES),
                       random_between(1, 20), random_between(1, 30), how);
}

static void *room_in(rf_space space, size_t bytes) {
    void *zeros = allocate(1, bytes);
    void *room = place_bytes(space, zeros, bytes);
    free(zeros);
    return room;
}

/* A host copy, which the caller frees. The room is given up. */
static void *collect(rf_space space, void *room, size_t bytes) {
    void *copy = allocate(1, bytes);
    fetch_bytes(space, copy, room, bytes);
    free_placed(space, room);
    return copy;
}

static bool same_value(double a, double b) {
    return rf_bits(a) == rf_bits(b) || (rf_is_nan(a) && rf_is_nan(b));
}

static void convert_on(const target *where, const sample *x, rf_type type) {
    const int64_t cols = x->view.cols, count = x->view.rows * cols;
    const size_t bytes = (size_t)(count * rf_type_size(type));
    placed input = place_sample(where->space, x);
    void *room = room_in(where->space, bytes);
    int64_t overflow, first_overflow = -1;
    CHECK(rf_convert(where->context, &input.view, &(rf_convert_options){.type = type, .dense = 1},
                     room, &overflow) == RF_OK);
    void *out = collect(where->space, room, bytes);
    for (int64_t k = count - 1; k >= 0; k--) {
        const double element = rf_element(&x->view, k / cols, k % cols);
        CHECK(same_value(rf_load(out, type, k), rf_round_to(type, element)));
        if (rf_is_finite(element) && !rf_is_finite(rf_load(out, type, k)))
            first_overflow = k;
    }
    CHECK(overflow == first_overflow);
    free(out);
    unplace_sample(&input);
}

CASE(convert_rounds_each_element) {
    for (int round = 0; round < scaled(200, 30); round++) {
        sample x = random_sample((layout)(round % LAYOUTS));
        convert_on(&targets[round % target_count], &x, one_in(2) ? RF_F32 : RF_F64);
        free_sample(&x);
    }
}

/* In f64 each product rounds onto an f32 midpoint, which the exact product lies just beside. */
CASE(convert_rounds_a_weighted_f32_once) {
    for (int k = 0; k < 1000; k++) {
        const float x = (float)(2 * random_between(1, 500) + 1);
        const double below = 1 + (double)random_between(0, 1 << 22) * 0x1p-23;
        const double weight = (below + 0x1p-24) / (double)x;
        const double side = fma((double)x, weight, -(below + 0x1p-24));
        const rf_matrix one = rf_dense(&x, RF_F32, 1, 1);
        float out;
        CHECK(rf_convert(reference.context, &one, &(rf_convert_options){.weights = &weight}, &out,
                         NULL) == RF_OK);
        CHECK(side == 0 || (double)out == (side > 0 ? below + 0x1p-23 : below));
    }
}

static void transpose_on(const target *where, const sample *x) {
    const rf_matrix *view = &x->view;
    const int64_t index_size = rf_index_size(view->storage);
    const size_t bytes[] = {(size_t)(view->entries * rf_type_size(view->type)),
                            (size_t)((view->cols + 1) * index_size),
                            (size_t)(view->entries * index_size)};
    void *parts[3];
    for (int k = 0; k < 3; k++)
        parts[k] = room_in(where->space, bytes[k]);
    placed input = place_sample(where->space, x);
    CHECK(rf_transpose(where->context, &input.view, parts[0], parts[1], parts[2]) == RF_OK);
    for (int k = 0; k < 3; k++)
        parts[k] = collect(where->space, parts[k], bytes[k]);

    const rf_matrix turned = rf_csr(parts[0], view->type, view->cols, view->rows, view->storage,
                                    parts[1], parts[2], view->entries);
    double valid;
    CHECK(rf_reduce(reference.context, RF_MAX, &turned, NULL, &valid, NULL) == RF_OK);
    for (int64_t row = 0; row < view->rows; row++)
        for (int64_t col = 0; col < view->cols; col++)
            CHECK(same_value(rf_element(&turned, col, row), rf_element(view, row, col)));
    for (int k = 0; k < 3; k++)
        free(parts[k]);
    unplace_sample(&input);
}

CASE(transpose_keeps_every_element) {
    for (int round = 0; round < scaled(100, 20); round++) {
        sample x = random_sample(one_in(2) ? CSR32 : CSR64);
        transpose_on(&targets[round % target_count], &x);
        free_sample(&x);
    }
}

CASE(tfidf_counts_the_nonzero_rows) {
    for (int round = 0; round < scaled(100, 20); round++) {
        const target *where = &targets[round % target_count];
        sample x = random_sample((layout)(round % LAYOUTS));
        placed input = place_sample(where->space, &x);
        double *weights = allocate(x.view.cols, sizeof *weights), weight;
        CHECK(rf_tfidf_weights(where->context, &input.view, weights) == RF_OK);
        for (int64_t col = 0; col < x.view.cols; col++) {
            int64_t holders = 0;
            for (int64_t row = 0; row < x.view.rows; row++)
                holders += rf_element(&x.view, row, col) != 0;
            CHECK(rf_tfidf_weight(x.view.rows, holders, &weight) == RF_OK &&
                  weights[col] == weight);
        }
        free(weights);
        unplace_sample(&input);
        free_sample(&x);
    }
}

/* Spreading the columns over 2^40 changes no weight, and would take 8 TB for one weight each. */
CASE(tfidf_follows_the_entries) {
    const int64_t cols = (int64_t)1 << 40, rows = 12, narrow = 300;
    sample x[] = {make_sample(COUNTS, RF_I64, rows, narrow, CSR64),
                  make_sample(MOSTLY_ZERO, RF_F32, rows, narrow, CSR64)};
    const size_t bytes = (size_t)x[0].view.entries * sizeof(double);
    double *weights = allocate(narrow, sizeof *weights), *want[2], *got = allocate(1, bytes);
    for (int corpus = 0; corpus < 2; corpus++) {
        rf_context *context = reference.context;
        want[corpus] = allocate(1, bytes);
        CHECK(rf_tfidf_weights(context, &x[corpus].view, weights) == RF_OK);
        CHECK(rf_convert(context, &x[0].view, &(rf_convert_options){.weights = weights},
                         want[corpus], NULL) == RF_OK);
    }
    for (int wide = 0; wide < 2; wide++) {
        for (int k = 0; wide && k < 2; k++) {
            x[k].view.cols = cols;
            for (int64_t entry = 0; entry < x[k].view.entries; entry++)
                ((int64_t *)x[k].columns.bytes)[entry] <<= 31;
        }
        for (int corpus = 0; corpus < 2; corpus++) {
            CHECK(rf_convert(targets[0].context, &x[0].view,
                             &(rf_convert_options){.tfidf = &x[corpus].view}, got, NULL) == RF_OK);
            CHECK(memcmp(got, want[corpus], bytes) == 0);
        }
    }
    for (int k = 0; k < 2; k++) {
        free(want[k]);
        free_sample(&x[k]);
    }
    free(weights);
    free(got);
}

/* From 80-digit decimal arithmetic. The last four lie within 2^-20 of a last place from a tie. */
CASE(tfidf_weights_are_correctly_rounded) {
    static const struct {
        int64_t rows, holders;
        double weight;
    } KNOWN[] = {{0, 0, 0x1.0000000000000p+0},
                 {1, 0, 0x1.b17217f7d1cf8p+0},
                 {2225, 2225, 0x1.0000000000000p+0},
                 {2225, 1, 0x1.00795bf247ad7p+3},
                 {2225, 2224, 0x1.001d72a0bad6fp+0},
                 {4611686018427387903, 0, 0x1.5fcd0e7026820p+5},
                 {4611686018427387903, 4611686018427387902, 0x1.0000000000000p+0},
                 {9223372036854775807, 4611686018427387904, 0x1.b17217f7d1cf8p+0},
                 {1000000000000000, 999999999999999, 0x1.0000000000005p+0},
                 {3000000, 2839756, 0x1.0e0d8aca98886p+0},
                 {3000000, 2153188, 0x1.54e7d77706f32p+0},
                 {3000000, 135168, 0x1.0663cfecc054ap+2},
                 {3000000, 390243, 0x1.851178f1a436dp+1}};
    for (int k = 0; k < COUNT_OF(KNOWN); k++) {
        double weight;
        CHECK(rf_tfidf_weight(KNOWN[k].rows, KNOWN[k].holders, &weight) == RF_OK &&
              weight == KNOWN[k].weight);
    }
}

CASE(conversions_refuse_bad_arguments) {
    rf_context *context = reference.context;
    float data[4] = {1, 2, 3, 4}, out[4];
    const double weights[] = {1, -1};
    const int32_t offsets[] = {0, 2}, unsorted[] = {1, 0};
    int32_t new_offsets[3], new_indices[2];
    const rf_matrix x = rf_dense(data, RF_F32, 2, 2);
    const rf_matrix broken = rf_csr(data, RF_F32, 1, 2, RF_CSR32, offsets, unsorted, 2);
    CHECK(rf_convert(NULL, &x, NULL, out, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_convert(context, NULL, NULL, out, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_convert(context, &x, NULL, NULL, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_convert(context, &x, NULL, data + 1, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_convert(context, &x, &(rf_convert_options){.type = RF_F16}, out, NULL) ==
          RF_ERROR_ARGUMENT);
    CHECK(rf_convert(context, &x, &(rf_convert_options){.weights = weights}, out, NULL) ==
          RF_ERROR_DATA);
    CHECK(rf_convert(context, &x, &(rf_convert_options){.weights = weights, .tfidf = &x}, out,
                     NULL) == RF_ERROR_ARGUMENT);
    const rf_matrix wider = rf_dense(data, RF_F32, 1, 4);
    CHECK(rf_convert(context, &x, &(rf_convert_options){.tfidf = &wider}, out, NULL) ==
          RF_ERROR_SHAPE);
    CHECK(rf_tfidf_weights(context, &x, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_transpose(context, &x, out, new_offsets, new_indices) == RF_ERROR_ARGUMENT);
    CHECK(rf_transpose(context, &broken, out, new_offsets, new_indices) == RF_ERROR_DATA);
}
