/* Reading and writing a saved base. docs/formats.md describes the file. */
#include "api/validate.h"
#include "io/file.h"
#include "io/safetensors.h"

rf_status rf_check_base_output(const char *path) {
    if (!rf_ends_in(path, ".safetensors"))
        return rf_fail(RF_ERROR_ARGUMENT, "%s: a base is saved as .safetensors", path);
    return rf_need_safetensors();
}

#ifdef RF_HAVE_SAFETENSORS
#include <zlib.h>

static const char FORMAT[] = "rowfold.base", VERSION[] = "1";

enum { BLOCK_BYTES = 1 << 20 };

/* Both lists are in the order in which the checksum takes them. Dense rows follow the ids. */
enum { METRIC, PACKED, COLUMNS, NEXT_ID, FACTS };
enum { IDS, INDPTR, INDICES, DATA, MOST_TENSORS, ROWS = IDS + 1 };

static const char *const FACT_NAMES[] = {"metric", "packed", "columns", "next_id"};
static const char *const DENSE_NAMES[] = {"ids", "rows"};
static const char *const SPARSE_NAMES[] = {"ids", "indptr", "indices", "data"};

typedef struct contents {
    bool sparse;
    rf_sentence facts[FACTS], dtypes[MOST_TENSORS];
    rf_stored_array tensors[MOST_TENSORS];
} contents;

static int tensor_count(const contents *all) {
    return all->sparse ? MOST_TENSORS : ROWS + 1;
}

static const char *tensor_name(const contents *all, int t) {
    return all->sparse ? SPARSE_NAMES[t] : DENSE_NAMES[t];
}

static int64_t bytes_of(const rf_stored_array *tensor) {
    return tensor->count * tensor->scalar.size;
}

/* ---- The checksum ---- */

typedef struct summing {
    const rf_stored_array *tensor;
    uint32_t *crcs;
} summing;

static void sum_block(void *argument, int64_t block, int worker) {
    (void)worker;
    const summing *work = argument;
    const int64_t start = block * BLOCK_BYTES;
    work->crcs[block] = (uint32_t)crc32(0, (const Bytef *)work->tensor->data + start,
                                        (uInt)rf_min(BLOCK_BYTES, bytes_of(work->tensor) - start));
}

static rf_status checksum(const contents *all, rf_pool *pool, rf_sentence *sum) {
    rf_sentence words = {0};
    for (int f = 0; f < FACTS; f++)
        rf_join_clause(&words, " ", all->facts[f]);
    for (int t = 0; t < tensor_count(all); t++) {
        rf_add_clause(&words, " ", "%s %s", tensor_name(all, t), all->dtypes[t].text);
        for (int axis = 0; axis < all->tensors[t].axes; axis++)
            rf_add_clause(&words, " ", "%" PRId64, all->tensors[t].shape[axis]);
    }
    uLong crc = crc32_z(0, (const Bytef *)words.text, strlen(words.text));
    for (int t = 0; t < tensor_count(all); t++) {
        const int64_t blocks = rf_divide_up(bytes_of(&all->tensors[t]), BLOCK_BYTES);
        RF_LOCAL_BYTES crcs = {0};
        RF_TRY(rf_bytes_allocate(&crcs, blocks + 1, sizeof(uint32_t)));
        rf_pool_run_all(pool, blocks, sum_block, &(summing){&all->tensors[t], (void *)crcs.data});
        crc = crc32_z(crc, (const Bytef *)crcs.data, (size_t)blocks * sizeof(uint32_t));
    }
    *sum = rf_format("%08lx", crc);
    return RF_OK;
}

/* ---- Reading ---- */

static const char *fact(const rf_safetensors *file, const char *name) {
    const char *text =
        json_string_value(json_object_get(json_object_get(file->header, RF_METADATA), name));
    return text ? text : "";
}

bool rf_holds_base(const rf_safetensors *file) {
    return strcmp(fact(file, "format"), FORMAT) == 0;
}

static bool is_list(const rf_stored_array *tensor, int size, int64_t count) {
    return tensor->scalar.kind == 'i' && tensor->scalar.size == size && tensor->axes == 1 &&
           tensor->count == count;
}

static bool shapes_fit(const contents *all, int64_t cols) {
    const rf_stored_array *tensors = all->tensors, *values = &tensors[tensor_count(all) - 1];
    const int64_t rows = tensors[IDS].count;
    const int width = tensors[INDPTR].scalar.size;
    if (!is_list(&tensors[IDS], sizeof(int64_t), rows))
        return false;
    if (!all->sparse)
        return values->axes == 2 && values->shape[0] == rows && values->shape[1] == cols;
    return width >= 4 && values->axes == 1 && is_list(&tensors[INDPTR], width, rows + 1) &&
           is_list(&tensors[INDICES], width, values->count);
}

static rf_status read_facts(const contents *all, rf_saved_base *base, int64_t *cols) {
    int64_t numbers[FACTS];
    for (int f = PACKED; f < FACTS; f++) {
        const rf_span text = rf_span_of(all->facts[f].text);
        if (rf_scan_count(text.start, text.end, &numbers[f]) != text.end)
            return rf_refuse("it is damaged: its %s is no whole number", FACT_NAMES[f]);
    }
    *cols = numbers[COLUMNS];
    base->next_id = numbers[NEXT_ID];
    if (!rf_find_metric(all->facts[METRIC].text, numbers[PACKED], &base->metric))
        return rf_refuse("its metric, %s, is not one of this release: upgrade rowfold",
                         rf_quote(rf_span_of(all->facts[METRIC].text)).text);
    return shapes_fit(all, *cols)
               ? RF_OK
               : rf_refuse("it is damaged: the shapes or types of its tensors do not fit together");
}

/* The indices are copied, since another program may have left them unaligned. */
static rf_status adopt(rf_reading *reading, const contents *all, int64_t cols) {
    const rf_stored_array *tensors = all->tensors;
    rf_input *input = reading->input;
    rf_bytes *const copies[] = {&input->buffers->ids, &input->buffers->offsets,
                                &input->buffers->columns};
    for (int t = 0; t < tensor_count(all) - 1; t++)
        RF_TRY(rf_bytes_append(copies[t], tensors[t].data, (size_t)bytes_of(&tensors[t])));
    input->base.ids = (const int64_t *)copies[IDS]->data;
    for (int64_t row = 0; row < tensors[IDS].count; row++)
        if (input->base.ids[row] < 0 || input->base.ids[row] >= input->base.next_id)
            return rf_refuse("it is damaged: the id of row %" PRId64 " is out of range", row);
    reading->options.in_parts &= !all->sparse;
    RF_TRY(rf_adopt_array(reading, &tensors[tensor_count(all) - 1], &reading->source.bytes));
    if (all->sparse)
        input->matrix = rf_csr(input->matrix.data, input->matrix.type, tensors[IDS].count, cols,
                               tensors[INDPTR].scalar.size == 4 ? RF_CSR32 : RF_CSR64,
                               copies[INDPTR]->data, copies[INDICES]->data, tensors[DATA].count);
    input->format = RF_SAVED_BASE;
    return rf_validate_matrix(&input->matrix, "its matrix", &(rf_matrix){0}) == RF_OK
               ? RF_OK
               : RF_ERROR_DATA;
}

rf_status rf_read_base(rf_reading *reading, const rf_safetensors *file) {
    if (strcmp(fact(file, "version"), VERSION) != 0)
        return rf_refuse("it is a base of format version %s, and this rowfold reads version %s: "
                         "upgrade rowfold",
                         rf_quote(rf_span_of(fact(file, "version"))).text, VERSION);
    contents all = {.sparse = !json_object_get(file->header, DENSE_NAMES[ROWS])};
    for (int f = 0; f < FACTS; f++)
        all.facts[f] = rf_format("%s", fact(file, FACT_NAMES[f]));
    for (int t = 0; t < tensor_count(&all); t++) {
        const char *dtype;
        RF_TRY(rf_find_tensor(file, tensor_name(&all, t), &all.tensors[t], &dtype));
        all.dtypes[t] = rf_format("%s", dtype);
    }
    rf_sentence sum;
    RF_TRY(checksum(&all, reading->pool, &sum));
    if (strcmp(sum.text, fact(file, "checksum")) != 0 && !RF_FUZZING) /* or none would pass */
        return rf_refuse("it is damaged: its checksum does not match");
    int64_t cols;
    RF_TRY(read_facts(&all, &reading->input->base, &cols));
    return adopt(reading, &all, cols);
}

/* ---- Writing ---- */

static void set_tensor(contents *all, int t, const void *data, rf_type type, int64_t length) {
    all->dtypes[t] = rf_dtype_of(type);
    all->tensors[t] = (rf_stored_array){.scalar.size = (int)rf_type_size(type),
                                        .data = data,
                                        .axes = 1,
                                        .shape = {length},
                                        .count = length};
}

static void describe(const rf_matrix *x, const rf_saved_base *base, contents *all) {
    const rf_type index_type = x->storage == RF_CSR32 ? RF_I32 : RF_I64;
    *all =
        (contents){rf_is_sparse(x),
                   .facts = {rf_format("%s", rf_plain_metric_name(base->metric)),
                             rf_format("%d", rf_is_packed_metric(base->metric)),
                             rf_format("%" PRId64, x->cols), rf_format("%" PRId64, base->next_id)}};
    set_tensor(all, IDS, base->ids, RF_I64, x->rows);
    if (all->sparse) {
        set_tensor(all, INDPTR, x->row_offsets, index_type, x->rows + 1);
        set_tensor(all, INDICES, x->col_indices, index_type, x->entries);
        set_tensor(all, DATA, x->data, x->type, x->entries);
        return;
    }
    set_tensor(all, ROWS, x->data, x->type, x->rows * x->cols);
    all->tensors[ROWS].axes = 2;
    all->tensors[ROWS].shape[0] = x->rows;
    all->tensors[ROWS].shape[1] = x->cols;
}

/* Wider types come first, which keeps each aligned. */
static void order_tensors(const contents *all, int order[MOST_TENSORS]) {
    for (int size = sizeof(int64_t), count = 0; size > 0; size /= 2)
        for (int t = 0; t < tensor_count(all); t++)
            if (all->tensors[t].scalar.size == size)
                order[count++] = t;
}

static rf_status write_header(rf_file *file, const contents *all, const int *order,
                              const char *sum) {
    json_auto_t *header =
        json_pack("{s:{ss ss ss ss ss ss ss}}", RF_METADATA, "format", FORMAT, "version", VERSION,
                  FACT_NAMES[METRIC], all->facts[METRIC].text, FACT_NAMES[PACKED],
                  all->facts[PACKED].text, FACT_NAMES[COLUMNS], all->facts[COLUMNS].text,
                  FACT_NAMES[NEXT_ID], all->facts[NEXT_ID].text, "checksum", sum);
    int failed = 0;
    json_int_t end = 0;
    for (int n = 0; n < tensor_count(all); n++) {
        const rf_stored_array *tensor = &all->tensors[order[n]];
        const json_int_t begin = end, rows = tensor->shape[0], cols = tensor->shape[1];
        end += bytes_of(tensor);
        failed |= json_object_set_new(
            header, tensor_name(all, order[n]),
            json_pack("{ss so s[II]}", "dtype", all->dtypes[order[n]].text, "shape",
                      tensor->axes == 1 ? json_pack("[I]", rows) : json_pack("[II]", rows, cols),
                      "data_offsets", begin, end));
    }
    char text[1024];
    const size_t used = failed ? 0 : json_dumpb(header, text, sizeof text, JSON_COMPACT);
    const uint64_t length = (used + 7) / 8 * 8;
    if (used == 0 || length > sizeof text)
        return rf_fail(RF_ERROR_MEMORY, "no memory for its header");
    if ((double)end > rf_file_room(file))
        return rf_refuse("the base takes %lld bytes, but the disk has room for %.0f", end,
                         rf_file_room(file));
    memset(text + used, ' ', length - used);
    RF_TRY(rf_file_write(file, &length, sizeof length));
    return rf_file_write(file, text, length);
}

static rf_status write_contents(rf_file *file, const char *path, const contents *all,
                                rf_pool *pool) {
    int order[MOST_TENSORS] = {0};
    rf_sentence sum;
    order_tensors(all, order);
    RF_TRY(rf_file_open(file, path));
    RF_TRY(checksum(all, pool, &sum));
    RF_TRY(write_header(file, all, order, sum.text));
    for (int n = 0; n < tensor_count(all); n++)
        if (all->tensors[order[n]].count)
            RF_TRY(rf_file_write(file, all->tensors[order[n]].data,
                                 (size_t)bytes_of(&all->tensors[order[n]])));
    return rf_file_commit(file);
}

rf_status rf_write_base(const char *path, const rf_matrix *rows, const rf_saved_base *base,
                        int threads) {
    contents all;
    rf_file file = {0};
    describe(rows, base, &all);
    rf_pool *pool = rf_pool_create(threads);
    const rf_status status =
        pool ? write_contents(&file, path, &all, pool) : rf_fail(RF_ERROR_MEMORY, "no memory");
    rf_file_close(&file);
    rf_pool_destroy(pool);
    return status ? rf_fail(status, "%s: %s", path, rf_message()) : RF_OK;
}
#else
rf_status rf_write_base(const char *path, const rf_matrix *rows, const rf_saved_base *base,
                        int threads) {
    (void)path, (void)rows, (void)base, (void)threads;
    return rf_need_safetensors();
}
#endif
