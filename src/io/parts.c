/* Inputs of which only parts are in memory. A mapped file comes in by itself, as it is read. An
 * array that has to be converted gets addresses for all of its elements, and is converted run by
 * run. */
#include <stdlib.h>
#include <sys/mman.h>

#include "core/matrix.h"
#include "io/array.h"

struct rf_deferred {
    rf_bytes source;
    rf_array array;
    rf_type type;
    rf_thread_pool thread_pool;
    char *values;
    int64_t first_run; /* of those being converted */
    bool converted[];  /* for each run */
};

static int64_t run_bytes(const rf_deferred *later) {
    return RF_RUN_ELEMENTS * rf_type_size(later->type);
}

static int64_t run_count(const rf_array *array) {
    return rf_divide_up(array->count, RF_RUN_ELEMENTS);
}

rf_status rf_defer_array(rf_reading *reading, const rf_array *array, rf_bytes *bytes) {
    rf_matrix *matrix = &reading->input->matrix;
    rf_deferred *later = calloc(1, sizeof *later + (size_t)run_count(array) * sizeof(bool));
    if (!later)
        return rf_fail(RF_ERROR_MEMORY, "no memory");
    later->array = *array;
    later->type = matrix->type;
    later->thread_pool = rf_thread_pool_of(reading->options.threads);
    later->values =
        mmap(NULL, (size_t)(run_count(array) * run_bytes(later)), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (later->values == MAP_FAILED) {
        free(later);
        return rf_fail(RF_ERROR_MEMORY, "no addresses for its converted elements");
    }
    later->source = rf_bytes_take(bytes);
    matrix->data = later->values;
    reading->input->holdings->deferred = later;
    return RF_OK;
}

void rf_deferred_free(rf_deferred *later) {
    if (!later)
        return;
    (void)munmap(later->values, (size_t)(run_count(&later->array) * run_bytes(later)));
    rf_bytes_free(&later->source);
    rf_thread_pool_stop(&later->thread_pool);
    free(later);
}

/* The bytes from a view's first element to its last, counted from `data`. Empty unless it is a
 * dense view of the `size` bytes there. */
typedef struct extent {
    int64_t begin, end;
} extent;

static extent extent_of(const rf_matrix *part, const char *data, int64_t size) {
    const uintptr_t begin = (uintptr_t)part->data - (uintptr_t)data;
    if (rf_is_sparse(part) || part->rows == 0 || part->cols == 0 || begin >= (uintptr_t)size)
        return (extent){0, 0};
    const char *last = rf_element_address(part, part->rows - 1, part->cols - 1);
    return (extent){(int64_t)begin, last - data + rf_type_size(part->type)};
}

static extent runs_of(const rf_matrix *part, const rf_deferred *later) {
    const int64_t run = run_bytes(later);
    const extent bytes = extent_of(part, later->values, run_count(&later->array) * run);
    return (extent){bytes.begin / run, rf_divide_up(bytes.end, run)};
}

static void convert_task(void *argument, int64_t task, int worker) {
    (void)worker;
    rf_deferred *later = argument;
    const int64_t run = later->first_run + task;
    if (!later->converted[run])
        rf_convert_run(&later->array, later->type, run, later->values);
    later->converted[run] = true;
}

void rf_input_need(rf_input *input, const rf_matrix *part) {
    rf_deferred *later = input->holdings->deferred;
    if (!later)
        return;
    const extent runs = runs_of(part, later);
    later->first_run = runs.begin;
    rf_thread_pool_run(&later->thread_pool, runs.end - runs.begin, convert_task, later);
}

static void rest_around(const rf_bytes *bytes, extent kept) {
    if (!bytes->data)
        return;
    rf_bytes_rest(bytes, bytes->data, bytes->data + kept.begin);
    rf_bytes_rest(bytes, bytes->data + kept.end, bytes->data + bytes->size);
}

void rf_input_rest(rf_input *input, const rf_matrix *kept) {
    const rf_bytes *values = &input->holdings->values;
    rf_deferred *later = input->holdings->deferred;
    if (!later) {
        rest_around(values, extent_of(kept, values->data, (int64_t)values->size));
        return;
    }
    rest_around(&later->source, (extent){0, 0});
    const extent runs = runs_of(kept, later);
    for (int64_t run = 0; run < run_count(&later->array); run++)
        if (later->converted[run] && (run < runs.begin || run >= runs.end)) {
            (void)madvise(later->values + run * run_bytes(later), (size_t)run_bytes(later),
                          MADV_DONTNEED);
            later->converted[run] = false;
        }
}
