/* From an array in a file to a matrix: a view where the library can read it as it lies, else a
 * converted copy. */
#include "io/array.h"

#include <stdlib.h>
#include <sys/mman.h>

/* One task converts a run of this many elements. */
enum { RUN_ELEMENTS = 1 << 16 };

rf_scalar rf_scalar_named(const char *name) {
    static const struct {
        const char *name;
        char kind;
        int size;
    } types[] = {{"f16", 'f', 2}, {"bf16", 'h', 2}, {"f32", 'f', 4}, {"f64", 'f', 8},
                 {"i8", 'i', 1},  {"i16", 'i', 2},  {"i32", 'i', 4}, {"i64", 'i', 8},
                 {"u8", 'u', 1},  {"u16", 'u', 2},  {"u32", 'u', 4}, {"u64", 'u', 8}};
    for (size_t t = 0; t < sizeof types / sizeof *types; t++)
        if (strcmp(name, types[t].name) == 0)
            return (rf_scalar){types[t].kind, types[t].size, false};
    return (rf_scalar){0};
}

rf_stored_array rf_array_of_rows(rf_scalar scalar, const char *data, int64_t rows, int64_t cols,
                                 int64_t row_stride) {
    return (rf_stored_array){scalar, data, 2, {rows, cols}, {row_stride, scalar.size}, rows * cols};
}

static bool is_library_float(rf_scalar scalar) {
    return (scalar.kind == 'f' || scalar.kind == 'h') && scalar.size <= 8;
}

RF_INLINE bool is_integer(rf_scalar scalar) {
    return scalar.kind == 'i' || scalar.kind == 'u';
}

rf_type rf_natural_type(rf_scalar scalar) {
    return is_library_float(scalar) && scalar.size < 8 ? RF_F32 : RF_F64;
}

/* An element of at most 8 bytes, widened with zeros. */
RF_INLINE uint64_t load_bits(rf_scalar scalar, const char *element) {
    uint64_t bits = 0;
    switch (scalar.size) {
    case 1:
        return (unsigned char)*element;
    case 2:
        memcpy(&bits, element, 2);
        break;
    case 4:
        memcpy(&bits, element, 4);
        break;
    default:
        memcpy(&bits, element, 8);
    }
    return scalar.big_endian ? __builtin_bswap64(bits) >> (64 - 8 * scalar.size) : bits;
}

RF_INLINE int64_t extend_sign(rf_scalar scalar, uint64_t bits) {
    const int spare = 64 - 8 * scalar.size;
    return (int64_t)(bits << spare) >> spare;
}

RF_INLINE bool fits_double(rf_scalar scalar) {
    return scalar.size < 8 || (scalar.size == 8 && scalar.kind == 'f');
}

RF_INLINE double load_double(rf_scalar scalar, const char *element) {
    const uint64_t bits = load_bits(scalar, element);
    switch (scalar.kind) {
    case 'f':
        if (scalar.size == 8)
            return rf_from_bits(bits);
        return scalar.size == 4 ? rf_from_bits32((uint32_t)bits) : rf_widen_f16((uint16_t)bits);
    case 'h':
        return rf_widen_bf16((uint16_t)bits);
    case 'i':
        return (double)extend_sign(scalar, bits);
    case 'u':
        return (double)(int64_t)bits;
    default:
        return bits != 0;
    }
}

long double rf_scalar_value(rf_scalar scalar, const char *element) {
    if (fits_double(scalar))
        return load_double(scalar, element);
    if (scalar.kind == 'i')
        return (long double)(int64_t)load_bits(scalar, element);
    if (scalar.kind == 'u')
        return (long double)load_bits(scalar, element);
    long double value;
    char bytes[sizeof value];
    for (size_t k = 0; k < sizeof value; k++)
        bytes[k] = element[scalar.big_endian ? sizeof value - 1 - k : k];
    memcpy(&value, bytes, sizeof value);
    return value;
}

typedef struct array_conversion {
    const rf_stored_array *array;
    rf_type type;
    int64_t cols;
    void *out;
    rf_losses *losses; /* one for each task */
} array_conversion;

/* Converts an element, rounding it once. Returns where to record what that lost, or NULL. */
RF_INLINE rf_events *convert_element(const array_conversion *job, rf_scalar scalar,
                                     const char *element, int64_t index, rf_losses *losses) {
    rf_number number = {.whole = is_integer(scalar)};
    if (rf_is_integer(job->type)) {
        ((uint64_t *)job->out)[index] = load_bits(scalar, element);
        return NULL;
    }
    if (fits_double(scalar)) {
        number.value = load_double(scalar, element);
    } else {
        const long double exact = rf_scalar_value(scalar, element);
        number.value = job->type == RF_F64 ? (double)exact : (double)(float)exact;
        number.rounded = number.value != exact && (number.whole || isfinite(exact));
    }
    rf_store(job->out, job->type, index, number.value);
    return rf_loss_of(losses, number, job->type);
}

enum { BLOCK = 512 };

/* Integers of 64 bits are exact as doubles if they are small; the result says whether all are. */
RF_INLINE bool load_block(rf_scalar scalar, const char *data, int64_t step, int count,
                          double *out) {
    uint64_t large = 0;
    for (int k = 0; k < count; k++) {
        out[k] = load_double(scalar, data + k * step);
        large |= load_bits(scalar, data + k * step) + ((uint64_t)(scalar.kind == 'i') << 53);
    }
    return fits_double(scalar) || large >> (scalar.kind == 'i' ? 54 : 53) == 0;
}

/* The usual types are spelled out, so that each gets a loop of its own. */
static bool load_any_block(rf_scalar scalar, const char *data, int64_t step, int count,
                           double *out) {
    switch (scalar.big_endian ? 0 : scalar.kind << 8 | scalar.size) {
    case 'u' << 8 | 1:
        return load_block((rf_scalar){'u', 1, false}, data, step, count, out);
    case 'i' << 8 | 4:
        return load_block((rf_scalar){'i', 4, false}, data, step, count, out);
    case 'i' << 8 | 8:
        return load_block((rf_scalar){'i', 8, false}, data, step, count, out);
    case 'f' << 8 | 4:
        return load_block((rf_scalar){'f', 4, false}, data, step, count, out);
    case 'f' << 8 | 8:
        return load_block((rf_scalar){'f', 8, false}, data, step, count, out);
    default:
        return load_block(scalar, data, step, count, out);
    }
}

/* False if something may have been lost; the block is then converted again, element by element. */
static bool convert_block(const array_conversion *job, const char *data, int64_t step,
                          int64_t index, int count) {
    const rf_scalar scalar = job->array->scalar;
    if (rf_is_integer(job->type) || scalar.size > 8)
        return false;
    double block[BLOCK], *wide = job->type == RF_F64 ? (double *)job->out + index : block;
    const bool exact = load_any_block(scalar, data, step, count, wide);
    if (job->type == RF_F64)
        return exact;
    /* Below these sizes no integer changes in f32, and no other number overflows. */
    const float safe = is_integer(scalar) ? 0x1p24F : INFINITY;
    float *narrow = (float *)job->out + index;
    int doubtful = 0;
    for (int k = 0; k < count; k++) {
        narrow[k] = (float)wide[k];
        doubtful |= fabsf(narrow[k]) >= safe;
    }
    return exact && !doubtful;
}

static rf_losses convert_run(const array_conversion job, int64_t task) {
    const rf_stored_array *array = job.array;
    const rf_scalar scalar = array->scalar;
    const int last = array->axes - 1;
    const int64_t end = rf_min((task + 1) * RUN_ELEMENTS, array->count);
    const int64_t step = array->stride[last];
    rf_losses losses = {0};
    for (int64_t index = task * RUN_ELEMENTS; index < end;) {
        int64_t offset = 0, rest = index;
        for (int axis = last; axis >= 0; rest /= array->shape[axis--])
            offset += rest % array->shape[axis] * array->stride[axis];
        const int64_t left = rf_min(end - index, array->shape[last] - index % array->shape[last]);
        const int64_t stop = index + rf_min(left, BLOCK);
        if (convert_block(&job, array->data + offset, step, index, (int)(stop - index)))
            index = stop;
        for (; index < stop; index++, offset += step) {
            rf_events *loss = convert_element(&job, scalar, array->data + offset, index, &losses);
            if (loss)
                rf_record(loss, index / job.cols, index % job.cols, (rf_span){0});
        }
    }
    return losses;
}

static void convert_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const array_conversion *job = argument;
    job->losses[task] = convert_run(*job, task);
}

/* Only a lossless conversion can be deferred: any other must report its losses up front. */
static bool is_lossless(rf_scalar scalar, rf_type type) {
    return is_library_float(scalar) ? scalar.size <= rf_type_size(type)
                                    : scalar.size <= rf_type_size(type) / 2;
}

/* Joins axes that follow each other in memory, so that runs are long. */
static rf_stored_array join_axes(const rf_stored_array *array, int first) {
    rf_stored_array joined = *array;
    joined.axes = first + 1;
    for (int axis = first + 1; axis < array->axes; axis++) {
        const int last = joined.axes - 1;
        const bool follows = joined.stride[last] == array->stride[axis] * array->shape[axis];
        joined.shape[last + !follows] = array->shape[axis] * (follows ? joined.shape[last] : 1);
        joined.stride[last + !follows] = array->stride[axis];
        joined.axes += !follows;
    }
    return joined;
}

static rf_status convert(rf_reading *reading, const rf_stored_array *array, rf_losses *losses) {
    rf_matrix *matrix = &reading->input->matrix;
    rf_bytes *values = &reading->input->buffers->values;
    RF_LOCAL_BYTES of_tasks = {0};
    const int64_t tasks = rf_divide_up(array->count, RUN_ELEMENTS);
    RF_TRY(rf_bytes_allocate(values, array->count, rf_type_size(matrix->type)));
    RF_TRY(rf_bytes_allocate(&of_tasks, tasks, sizeof(rf_losses)));
    const rf_stored_array joined = join_axes(array, 0);
    array_conversion job = {&joined, matrix->type, matrix->cols, values->data,
                            (rf_losses *)of_tasks.data};
    rf_pool_run_all(reading->pool, tasks, convert_task, &job);
    *losses = (rf_losses){0};
    for (int64_t task = 0; task < tasks; task++)
        rf_merge_losses(losses, &job.losses[task]);
    matrix->data = values->data;
    return RF_OK;
}

/* ---- Inputs of which only parts are in memory ---- */

/* The system pages a mapped file in as it is read. An array that must be converted instead gets
 * address space for all its elements, and each run of them is converted when it is first needed. */
typedef struct rf_deferred {
    rf_bytes source;
    rf_stored_array array;
    rf_type type;
    rf_pool *pool;
    char *values;
    int64_t first_run; /* of those being converted */
    bool converted[];  /* for each run */
} rf_deferred;

static int64_t run_bytes(const rf_deferred *later) {
    return RUN_ELEMENTS * rf_type_size(later->type);
}

static int64_t run_count(const rf_stored_array *array) {
    return rf_divide_up(array->count, RUN_ELEMENTS);
}

/* Takes `bytes` and the threads, and leaves it to rf_input_need to convert the array into the
 * result's matrix. */
static rf_status defer(rf_reading *reading, const rf_stored_array *array, rf_bytes *bytes) {
    rf_matrix *matrix = &reading->input->matrix;
    rf_deferred *later = calloc(1, sizeof *later + (size_t)run_count(array) * sizeof(bool));
    if (!later)
        return rf_fail(RF_ERROR_MEMORY, "no memory");
    later->array = *array;
    later->type = matrix->type;
    later->values =
        mmap(NULL, (size_t)(run_count(array) * run_bytes(later)), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (later->values == MAP_FAILED) {
        free(later);
        return rf_fail(RF_ERROR_MEMORY, "no addresses for its converted elements");
    }
    later->source = rf_bytes_take(bytes);
    later->pool = reading->pool;
    reading->pool = NULL;
    matrix->data = later->values;
    reading->input->buffers->deferred = later;
    return RF_OK;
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

static void convert_deferred_task(void *argument, int64_t task, int worker) {
    (void)worker;
    rf_deferred *later = argument;
    const int64_t run = later->first_run + task;
    if (!later->converted[run])
        convert_run(
            (array_conversion){
                .array = &later->array, .type = later->type, .cols = 1, .out = later->values},
            run);
    later->converted[run] = true;
}

void rf_input_need(rf_input *input, const rf_matrix *part) {
    rf_deferred *later = input->buffers->deferred;
    if (!later)
        return;
    const extent runs = runs_of(part, later);
    later->first_run = runs.begin;
    rf_pool_run_all(later->pool, runs.end - runs.begin, convert_deferred_task, later);
}

static void evict_around(const rf_bytes *bytes, extent kept) {
    if (!bytes->data)
        return;
    rf_bytes_evict(bytes, bytes->data, bytes->data + kept.begin);
    rf_bytes_evict(bytes, bytes->data + kept.end, bytes->data + bytes->size);
}

void rf_input_evict(rf_input *input, const rf_matrix *kept) {
    const rf_bytes *values = &input->buffers->values;
    rf_deferred *later = input->buffers->deferred;
    if (!later) {
        evict_around(values, extent_of(kept, values->data, (int64_t)values->size));
        return;
    }
    evict_around(&later->source, (extent){0, 0});
    const extent runs = runs_of(kept, later);
    for (int64_t run = 0; run < run_count(&later->array); run++)
        if (later->converted[run] && (run < runs.begin || run >= runs.end)) {
            (void)madvise(later->values + run * run_bytes(later), (size_t)run_bytes(later),
                          MADV_DONTNEED);
            later->converted[run] = false;
        }
}

void rf_free_input_buffers(struct rf_input_buffers *buffers) {
    rf_bytes_free(&buffers->values);
    rf_bytes_free(&buffers->offsets);
    rf_bytes_free(&buffers->columns);
    rf_bytes_free(&buffers->ids);
    rf_deferred *later = buffers->deferred;
    if (!later)
        return;
    (void)munmap(later->values, (size_t)(run_count(&later->array) * run_bytes(later)));
    rf_bytes_free(&later->source);
    rf_pool_destroy(later->pool);
    free(later);
}

/* ---- The matrix ---- */

/* Whether the library could read the array as it lies, if it has such a type. */
static bool lies_well(const rf_stored_array *array) {
    return !array->scalar.big_endian && array->axes <= 2 && array->count > 0 &&
           (uintptr_t)array->data % (uintptr_t)array->scalar.size == 0;
}

/* The library's type for such elements, or 0. */
static rf_type library_type(rf_scalar scalar) {
    static const char letters[] = {[RF_FLOATING] = 'f', [RF_SIGNED] = 'i', [RF_UNSIGNED] = 'u'};
#define MATCH(id, Stored, number_kind, result, load)                                               \
    if (scalar.kind == ((id) == RF_BF16 ? 'h' : letters[number_kind]) &&                           \
        scalar.size == sizeof(Stored))                                                             \
        return id;
    RF_ELEMENT_TYPES(MATCH)
#undef MATCH
    return 0;
}

/* Booleans can be read as bytes if none is above 1. */
static bool are_bits(const rf_stored_array *flat) {
    const unsigned char *bytes = (const unsigned char *)flat->data;
    const int inner = flat->stride[1] != 1 ? 0 : 1;
    unsigned char seen = 0;
    for (int64_t i = 0; i < flat->shape[!inner]; i++)
        for (int64_t k = 0; k < flat->shape[inner]; k++)
            seen |= bytes[i * flat->stride[!inner] + k * flat->stride[inner]];
    return seen <= 1;
}

static rf_status view(rf_input *input, const rf_stored_array *array, rf_type type,
                      rf_bytes *bytes) {
    input->matrix = rf_dense(array->data, type, input->matrix.rows, input->matrix.cols);
    input->matrix.row_stride = array->stride[0] / array->scalar.size;
    input->matrix.col_stride = array->stride[1] / array->scalar.size;
    input->buffers->values = rf_bytes_take(bytes);
    return RF_OK;
}

rf_status rf_adopt_array(rf_reading *reading, const rf_stored_array *array, rf_bytes *bytes) {
    const rf_scalar scalar = array->scalar;
    const rf_stored_array flat =
        array->axes < 2
            ? rf_array_of_rows(scalar, array->data, 1, array->count, array->count * scalar.size)
            : join_axes(array, 1);
    int64_t cols = 1;
    for (int axis = 1; axis < flat.axes; axis++)
        cols *= flat.shape[axis];
    const rf_type wanted = reading->options.type, stored = library_type(scalar);
    rf_input *input = reading->input;
    input->matrix = rf_dense(NULL, wanted ? wanted : rf_natural_type(scalar), flat.shape[0], cols);
    if (stored && !rf_is_long_integer(stored) && (!wanted || wanted == stored) && lies_well(&flat))
        return view(input, &flat, stored, bytes);
    if (reading->options.in_parts && flat.count > 0 && is_lossless(scalar, input->matrix.type))
        return defer(reading, (rf_stored_array[]){join_axes(&flat, 0)}, bytes);
    if (scalar.kind == 'b' && !wanted && lies_well(&flat) && are_bits(&flat))
        return view(input, &flat, RF_U8, bytes);
    rf_losses losses;
    RF_TRY(convert(reading, &flat, &losses));
    if (!losses.changed.count || wanted || !is_integer(scalar))
        return rf_settle_losses(reading, &losses, input->matrix.type);

    /* Doubles have the faster kernels, so long integers stay such only if one of them is no double.
     */
    rf_bytes_free(&input->buffers->values);
    input->matrix.type = stored;
    return lies_well(&flat) ? view(input, &flat, input->matrix.type, bytes)
                            : convert(reading, &flat, &losses);
}
