/* Copies through the pinned ring: without a limit, and with one that makes its slots tiny. */
#include "harness.h"

static const uint64_t LIMITS[] = {0, 64 << 10};
enum { LIMIT_COUNT = sizeof LIMITS / sizeof *LIMITS, SIDE = 700 };

void bytes_go_there_and_back(void) {
    static const size_t sizes[] = {0, 1, 4096, 4097, 262145, 9000001, 100};
    const char *bytes = (const char *)random_floats(2300000) + 1;
    for (int l = 0; l < LIMIT_COUNT; l++) {
        rf_context *context = new_context(RF_CUDA, LIMITS[l]);
        for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
            void *device = on_device(NULL, sizes[s]), *back = on_host(sizes[s]);
            char *source = memcpy(on_host(sizes[s]), bytes, sizes[s]);
            OK(rf_cuda_upload(context, device, source, sizes[s]));
            memset(source, 0, sizes[s]);
            OK(rf_cuda_download(context, back, device, sizes[s]));
            EXPECT(memcmp(back, bytes, sizes[s]) == 0);
        }
        EXPECT(context->host_memory.peak > 0);
        EXPECT(!LIMITS[l] || context->host_memory.peak <= LIMITS[l] / 4);
    }
}

/* Views of a SIDE x SIDE array, starting from element `first`. The last repeats its rows. */
static const struct {
    int64_t first, rows, cols, row_stride, col_stride;
} VIEWS[] = {
    {0, SIDE, SIDE, SIDE, 1},
    {3, SIDE, 129, SIDE, 1},
    {0, SIDE, SIDE, 1, SIDE},
    {0, 3, SIDE *SIDE / 3, 1, 3},
    {0, SIDE *SIDE / 3, 3, 1, SIDE *SIDE / 3},
    {SIDE * SIDE - 1, SIDE, SIDE / 2, -SIDE, -2},
    {0, SIDE, SIDE, 0, 1},
};
enum { VIEW_COUNT = sizeof VIEWS / sizeof *VIEWS };

static rf_matrix view_of(const void *data, rf_type type, int v) {
    rf_matrix x = rf_dense((const char *)data + VIEWS[v].first * rf_type_size(type), type,
                           VIEWS[v].rows, VIEWS[v].cols);
    x.row_stride = VIEWS[v].row_stride;
    x.col_stride = VIEWS[v].col_stride;
    return x;
}

static bool is_packed(const char *packed, const rf_matrix *x, int64_t first, int64_t count) {
    const int64_t size = rf_type_size(x->type);
    for (int64_t i = first; i < first + count; i++, packed += size)
        if (memcmp(packed, rf_element_address(x, i / x->cols, i % x->cols), (size_t)size) != 0)
            return false;
    return true;
}

void views_are_packed(void) {
    const void *data = random_floats((int64_t)2 * SIDE * SIDE);
    void *device = on_device(NULL, sizeof(double[SIDE][SIDE]));
    for (int l = 0; l < LIMIT_COUNT; l++) {
        rf_context *context = new_context(RF_CUDA, LIMITS[l]);
        for (rf_type type = RF_F32; type <= RF_U8; type++)
            for (int v = 0; v < VIEW_COUNT; v++) {
                const rf_matrix x = view_of(data, type, v);
                const int64_t first = 77, count = x.rows * x.cols - 100;
                OK(rf_cuda_upload_elements(context, device, &x, first, count));
                const char *packed = copy_back(device, (size_t)(count * rf_type_size(type)));
                EXPECT(is_packed(packed, &x, first, count));
            }
    }
}

void views_are_filled(void) {
    const size_t bytes = sizeof(float[SIDE][SIDE]);
    const float *packed = random_floats((int64_t)SIDE * SIDE);
    const void *device = on_device(packed, bytes);
    for (int l = 0; l < LIMIT_COUNT; l++) {
        rf_context *context = new_context(RF_CUDA, LIMITS[l]);
        for (int v = 0; v < VIEW_COUNT - 1; v++) {
            float *data = on_host(bytes);
            const rf_matrix out = view_of(data, RF_F32, v);
            OK(rf_cuda_download_matrix(context, &out, device));
            EXPECT(is_packed((const char *)packed, &out, 0, out.rows * out.cols));
            int64_t written = 0;
            for (size_t i = 0; i < bytes / sizeof *data; i++)
                written += data[i] != 0;
            EXPECT(written == out.rows * out.cols);
        }
    }
}

void csr_rows_are_uploaded(void) {
    enum { FIRST = 17, ROWS = 40 };
    rf_context *context = new_context(RF_CUDA, 0);
    for (rf_storage storage = RF_CSR32; storage <= RF_CSR64; storage++) {
        const rf_matrix x = random_csr(100, 50, storage);
        const uint64_t before = context->device_memory.held;
        rf_matrix copy;
        OK(rf_cuda_upload_rows(context, &x, FIRST, ROWS, &copy));
        EXPECT(context->device_memory.held - before ==
               (uint64_t)rf_cuda_rows_bytes(&x, FIRST, ROWS));
        OK(rf_cuda_check_csr(context, &copy) || rf_cuda_synchronize(context));

        const size_t index = (size_t)rf_index_size(storage), entries = (size_t)copy.entries;
        const rf_matrix back = rf_csr(copy_back(copy.data, entries * 4), RF_F32, ROWS, x.cols,
                                      storage, copy_back(copy.row_offsets, (ROWS + 1) * index),
                                      copy_back(copy.col_indices, entries * index), copy.entries);
        for (int64_t row = 0; row < ROWS; row++)
            for (int64_t col = 0; col < x.cols; col++)
                EXPECT(rf_element(&back, row, col) == rf_element(&x, FIRST + row, col));
    }
}
