/* Storing values in a type and a layout. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "suite.h"

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t size) {
    return (size + page_size() - 1) / page_size() * page_size();
}

fenced fence(size_t size) {
    const size_t usable = whole_pages(size);
    char *pages = mmap(NULL, usable + page_size(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + usable, page_size(), PROT_NONE) != 0)
        give_up("no memory");
    return (fenced){pages + usable - size, size};
}

void unfence(fenced block) {
    if (block.bytes)
        munmap(block.bytes + block.size - whole_pages(block.size),
               whole_pages(block.size) + page_size());
}

/* The 16-bit types are reached by cutting bits off: any value of theirs will do. */
static void put(void *data, rf_type type, int64_t index, double value) {
    if (type == RF_F64) {
        ((double *)data)[index] = value;
    } else if (type == RF_F32) {
        ((float *)data)[index] = (float)value;
    } else if (rf_is_integer(type)) {
        const uint64_t word = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        memcpy((char *)data + index * rf_type_size(type), &word, (size_t)rf_type_size(type));
    } else if (type == RF_BF16) {
        ((uint16_t *)data)[index] = (uint16_t)(rf_bits32((float)value) >> 16);
    } else {
        const uint32_t bits = rf_bits32((float)(value * 0x1p-112));
        const int64_t size = rf_is_nan(value) ? 0x7e01 : rf_min((bits & 0x7fffffff) >> 13, 0x7c00);
        ((uint16_t *)data)[index] = (uint16_t)((bits >> 16 & 0x8000) | size);
    }
}

static void put_index(fenced indices, rf_storage storage, int64_t k, int64_t index) {
    if (storage == RF_CSR32)
        ((int32_t *)indices.bytes)[k] = (int32_t)index;
    else
        ((int64_t *)indices.bytes)[k] = index;
}

/* Some zeros are stored, as other libraries' matrices have them. */
static bool is_stored(const double *values, int64_t place) {
    return rf_bits(values[place]) != 0 || place % 101 == 7;
}

static void store_sparse(sample *x, const double *values, rf_storage storage) {
    const int64_t rows = x->view.rows, cols = x->view.cols,
                  index_size = storage == RF_CSR32 ? 4 : 8;
    const rf_type type = x->view.type;
    int64_t entries = 0;
    for (int64_t place = 0; place < rows * cols; place++)
        entries += is_stored(values, place);
    x->data = fence((size_t)(entries * rf_type_size(type)));
    x->offsets = fence((size_t)((rows + 1) * index_size));
    x->columns = fence((size_t)(entries * index_size));
    for (int64_t row = 0, entry = 0; row < rows; row++) {
        for (int64_t col = 0; col < cols; col++) {
            if (is_stored(values, row * cols + col)) {
                put(x->data.bytes, type, entry, values[row * cols + col]);
                put_index(x->columns, storage, entry++, col);
            }
        }
        put_index(x->offsets, storage, row + 1, entry);
    }
    x->view = rf_csr(x->data.bytes, type, rows, cols, storage, x->offsets.bytes, x->columns.bytes,
                     entries);
}

static void store_dense(sample *x, const double *values, layout how) {
    rf_matrix *view = &x->view;
    const int64_t rows = view->rows, cols = view->cols, gap = random_between(1, 5);
    const int64_t strides[][2] = {[PACKED] = {cols, 1},
                                  [PADDED] = {cols + gap, 1},
                                  [COLUMN_MAJOR] = {1, rows + gap / 3},
                                  [REVERSED] = {-cols, gap % 2 ? 1 : -1},
                                  [SPREAD] = {2 * cols + gap, 2}};
    view->row_stride = strides[how][0];
    view->col_stride = strides[how][1];
    const int64_t down = (rows - 1) * view->row_stride, across = (cols - 1) * view->col_stride;
    /* A few elements in front make the start unaligned on a device too. */
    const int64_t front = one_in(3) ? random_between(1, 7) : 0;
    const int64_t origin = rows && cols ? front - rf_min(down, 0) - rf_min(across, 0) : 0;
    const int64_t length = rows && cols ? origin + rf_max(down, 0) + rf_max(across, 0) + 1 : 0;
    x->data = fence((size_t)(length * rf_type_size(view->type)));
    memset(x->data.bytes, 0xff, x->data.size);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            put(x->data.bytes, view->type, origin + row * view->row_stride + col * view->col_stride,
                values[row * cols + col]);
    view->data = x->data.bytes + origin * rf_type_size(view->type);
}

#define NAME(id, Stored, kind, result, load) [id] = #id,
static const char *const TYPES[] = {RF_ELEMENT_TYPES(NAME)};

sample sample_of(const double *values, rf_type type, int64_t rows, int64_t cols, layout how) {
    static const char *const NAMES[] = {"packed", "padded", "column-major", "reversed",
                                        "spread", "CSR32",  "CSR64"};
    sample x = {.view = rf_dense(NULL, type, rows, cols)};
    if (how >= CSR32)
        store_sparse(&x, values, how == CSR32 ? RF_CSR32 : RF_CSR64);
    else
        store_dense(&x, values, how);
    (void)snprintf(x.name, sizeof x.name, "%" PRId64 " x %" PRId64 " %s %s", rows, cols,
                   TYPES[type], NAMES[how]);
    return x;
}

sample make_sample(data_kind kind, rf_type type, int64_t rows, int64_t cols, layout how) {
    double *values = make_values(kind, type, rows, cols);
    sample x = sample_of(values, type, rows, cols, how);
    free(values);
    const size_t used = strlen(x.name);
    (void)snprintf(x.name + used, sizeof x.name - used, ", %s", kind_name(kind));
    return x;
}

array_sample array_sample_of(const double *values, rf_type type, int rank, const int64_t *shape,
                             const int64_t *strides) {
    array_sample x = {.rank = rank};
    int64_t count = 1, origin = one_in(4) ? random_between(1, 7) : 0, beyond = 1;
    char *name = x.store.name, *end = name + sizeof x.store.name;
    name += snprintf(name, (size_t)(end - name), "%s", TYPES[type]);
    for (int a = 0; a < rank; a++) {
        x.shape[a] = shape[a];
        x.strides[a] = strides[a];
        count *= shape[a];
        *(strides[a] < 0 ? &origin : &beyond) += rf_max(shape[a] - 1, 0) * llabs(strides[a]);
        if (name < end)
            name +=
                snprintf(name, (size_t)(end - name), " %" PRId64 ":%" PRId64, shape[a], strides[a]);
    }
    x.store.data = fence((size_t)((origin + beyond) * rf_type_size(type)));
    memset(x.store.data.bytes, 0xff, x.store.data.size);
    for (int64_t k = 0; k < count; k++) {
        int64_t offset = origin, rest = k;
        for (int a = rank - 1; a >= 0; rest /= shape[a--])
            offset += rest % shape[a] * strides[a];
        put(x.store.data.bytes, type, offset, values[k]);
    }
    x.store.view = rf_dense(x.store.data.bytes + origin * rf_type_size(type), type, 1, beyond);
    return x;
}

void strides_in_order(int rank, const int64_t *shape, const int *order, int64_t *strides) {
    for (int64_t k = rank - 1, span = 1; k >= 0; span *= shape[order[k--]])
        strides[order[k]] = span;
}

rf_array array_at(const array_sample *x, const rf_matrix *view) {
    return (rf_array){.type = view->type,
                      .space = view->space,
                      .rank = x->rank,
                      .data = view->data,
                      .shape = x->shape,
                      .strides = x->strides};
}

void use_every_bit(sample *x) {
    const rf_type type = x->view.type;
    uint64_t *words = (uint64_t *)x->data.bytes;
    for (int64_t k = 0; rf_is_long_integer(type) && k < (int64_t)(x->data.size / sizeof *words);
         k++)
        if (fabs(rf_load(words, type, k)) > 0x1p53)
            words[k] |= one_in(4) ? 0x7ff : random_bits() & 0x7ff;
}

void free_sample(sample *x) {
    unfence(x->data);
    unfence(x->offsets);
    unfence(x->columns);
}
