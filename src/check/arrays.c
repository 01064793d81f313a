/* A check's arrays: putting them all in one space, and those that it derives. */
#include "api/reduction.h"
#include "check/checker.h"
#include "cuda/cuda_backend.h"

/* A GPU thread reads an entry's terms alone, so with more than these a CPU is sooner done. */
enum { MOST_DEVICE_DEPTH = 1 << 18 };

rf_status rf_check_allocate(rf_checker *checker, rf_space space, int64_t count, int64_t size,
                            void *pointer) {
    void *memory = NULL;
    if (space == RF_HOST)
        memory = rf_host_call_allocate(checker->host_call, count, size, "a check's arrays");
    else if (checker->device_array_count == RF_MOST_DEVICE_ARRAYS || count > INT64_MAX / 2 / size)
        return rf_fail(RF_ERROR_MEMORY, "no GPU memory for a check's arrays");
    else
        RF_TRY(rf_cuda_allocate_stored(checker->context, &memory, count * size + 1));
    if (space == RF_DEVICE)
        checker->device_arrays[checker->device_array_count++] = memory;
    memcpy(pointer, &memory, sizeof memory);
    return memory ? RF_OK : RF_ERROR_MEMORY;
}

void rf_end_checker(rf_checker *checker) {
    rf_base_destroy(checker->base);
    while (checker->device_array_count > 0)
        rf_cuda_free_stored(checker->context,
                            checker->device_arrays[--checker->device_array_count]);
}

rf_status rf_bring_matrix(rf_checker *checker, rf_space space, rf_matrix *x) {
    if (space == x->space)
        return RF_OK;
    if (space == RF_HOST)
        return rf_fetch_matrix(checker->host_call, (rf_matrix[]){*x}, "a matrix", x);
    void *copy;
    RF_TRY(rf_check_allocate(checker, space, x->rows * x->cols, rf_type_size(x->type), &copy));
    if (x->rows > 0 && x->cols > 0)
        RF_TRY(rf_cuda_copy_rows(checker->context, copy, space, x, NULL, x->rows));
    *x = rf_on_device(rf_dense(copy, x->type, x->rows, x->cols));
    return RF_OK;
}

static rf_status move_array(rf_checker *checker, rf_space from, rf_space to, void *pointer,
                            int64_t count, int64_t size) {
    rf_matrix bytes = rf_dense(NULL, RF_U8, 1, count * size);
    memcpy(&bytes.data, pointer, sizeof bytes.data);
    bytes.space = from;
    if (bytes.data)
        RF_TRY(rf_bring_matrix(checker, to, &bytes));
    memcpy(pointer, &bytes.data, sizeof bytes.data);
    return RF_OK;
}

rf_status rf_bring_array(rf_checker *checker, rf_space space, void *pointer, int64_t count,
                         int64_t size) {
    return move_array(checker, checker->home, space, pointer, count, size);
}

rf_status rf_bring_filters(rf_checker *checker, rf_space space, rf_pairs_job *job) {
    rf_filters *filters = &job->filters;
    RF_TRY(rf_bring_array(checker, space, &filters->allow, job->b.rows, sizeof *filters->allow));
    RF_TRY(rf_bring_array(checker, space, &filters->cutoffs, job->a.rows, sizeof(double)));
    for (rf_key_pair *keys = &filters->within; keys;
         keys = keys == &filters->within ? &filters->across : NULL) {
        RF_TRY(rf_bring_array(checker, space, &keys->a, job->a.rows, sizeof *keys->a));
        RF_TRY(rf_bring_array(checker, space, &keys->b, job->b.rows, sizeof *keys->b));
    }
    return RF_OK;
}

/* ---- Operands ---- */

/* All that lies between the lowest element and the highest is copied, so the strides stay. */
static rf_status fetch_operand(rf_checker *checker, rf_unfolding *x) {
    rf_matrix *matrix = &x->matrix;
    if (rf_is_plain(x))
        return rf_bring_matrix(checker, RF_HOST, matrix);
    const int64_t size = rf_type_size(matrix->type);
    int64_t lowest = 0, highest = 0;
    for (int a = 0; a < x->row_axes + x->col_axes; a++)
        *(x->axes[a].stride < 0 ? &lowest : &highest) +=
            (x->axes[a].length - 1) * x->axes[a].stride;
    const char *span = (const char *)matrix->data + lowest * size;
    RF_TRY(rf_bring_array(checker, RF_HOST, &span, highest - lowest + 1, size));
    matrix->data = span - lowest * size;
    matrix->space = RF_HOST;
    return RF_OK;
}

static rf_status transpose_sparse(rf_checker *checker, rf_matrix *x) {
    void *data, *offsets, *indices;
    if (!rf_is_sparse(x))
        return RF_OK;
    RF_TRY(rf_check_allocate(checker, RF_HOST, x->entries, rf_type_size(x->type), &data));
    RF_TRY(rf_check_allocate(checker, RF_HOST, x->cols + 1, sizeof(int64_t), &offsets));
    RF_TRY(rf_check_allocate(checker, RF_HOST, x->entries, sizeof(int64_t), &indices));
    RF_TRY(rf_transpose(checker->context, x, data, offsets, indices));
    *x = rf_csr(data, x->type, x->cols, x->rows, x->storage, offsets, indices, x->entries);
    return RF_OK;
}

/* Sorts the places by key, on the host. Each group is then a segment of that list. */
static rf_status list_members(rf_checker *checker, const rf_keys *keys) {
    rf_operands *operands = &checker->subject.operands;
    const void *data = keys->data;
    int64_t *starts, *members;
    RF_TRY(rf_bring_array(checker, RF_HOST, &data, keys->count, rf_type_size(keys->type)));
    RF_TRY(rf_check_allocate(checker, RF_HOST, keys->groups + 2, sizeof *starts, &starts));
    RF_TRY(rf_check_allocate(checker, RF_HOST, keys->count, sizeof *members, &members));
    memset(starts, 0, (size_t)(keys->groups + 2) * sizeof *starts);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t place = 0; place < keys->count; place++) {
            const int64_t key = (int64_t)rf_load_word(data, keys->type, place);
            if (key >= 0 && pass == 0)
                starts[key + 2]++;
            else if (key >= 0)
                members[starts[key + 1]++] = place;
            RF_TRY(rf_progress_poll_at(checker->context, place));
        }
        for (int64_t group = 0; pass == 0 && group < keys->groups; group++)
            starts[group + 2] += starts[group + 1];
    }
    operands->segments.offsets = starts;
    operands->members = members;
    return RF_OK;
}

/* Leaves any offsets and members on the host. */
static rf_status find_depth(rf_checker *checker) {
    const rf_reduce_options *options = checker->operation->reduce;
    rf_segments *segments = &checker->subject.operands.segments;
    if (checker->operation->kind <= RF_OP_CUMSUM && options && options->keys)
        RF_TRY(list_members(checker, options->keys));
    else
        RF_TRY(rf_bring_array(checker, RF_HOST, &segments->offsets, segments->count + 1,
                              sizeof(int64_t)));
    checker->host_offsets = segments->offsets;
    checker->depth = segments->offsets ? 0 : rf_min(segments->length, segments->total);
    for (int64_t s = 0; segments->offsets && s < segments->count; s++)
        checker->depth = rf_max(checker->depth, segments->offsets[s + 1] - segments->offsets[s]);
    return RF_OK;
}

/* A pair can be cleared by a few of its terms only if its rows' norms are known. */
static rf_status measure_rows(rf_checker *checker, int side, const rf_matrix *x) {
    rf_subject *subject = &checker->subject;
    const bool centred = subject->model.centred;
    const rf_reduce_options rows = {
        .over = RF_ROWS, .type = RF_F64, .ddof = centred ? x->cols - 1 : 0};
    double *norms;
    RF_TRY(rf_check_allocate(checker, checker->space, 2 * x->rows, sizeof *norms, &norms));
    subject->norms[side] = norms;
    subject->means[side] = norms + x->rows;
    RF_TRY(rf_reduce(checker->context, centred ? RF_STD : RF_NORM, x, &rows, norms, NULL));
    return centred ? rf_reduce(checker->context, RF_MEAN, x, &rows, norms + x->rows, NULL) : RF_OK;
}

rf_status rf_place_subject(rf_checker *checker) {
    const rf_operation *operation = checker->operation;
    rf_subject *subject = &checker->subject;
    rf_operands *operands = &subject->operands;
    RF_TRY(find_depth(checker));
    const bool dense = !rf_is_sparse(&operands->a.matrix) && !rf_is_sparse(&operands->b.matrix) &&
                       !rf_is_sparse(&checker->found);
    const rf_space space = checker->space =
        dense && checker->depth <= MOST_DEVICE_DEPTH ? checker->home : RF_HOST;
    if (space != checker->home && operation->kind < RF_OP_FILL) {
        RF_TRY(fetch_operand(checker, &operands->a));
        if (operands->has_b)
            RF_TRY(fetch_operand(checker, &operands->b));
    }
    if (operation->kind == RF_OP_MATMUL)
        RF_TRY(transpose_sparse(checker, &operands->b.matrix));
    if (operation->kind <= RF_OP_CUMSUM && operation->reduce &&
        operation->reduce->over == RF_COLUMNS)
        RF_TRY(transpose_sparse(checker, &operands->a.matrix));
    RF_TRY(move_array(checker, RF_HOST, space, &operands->segments.offsets,
                      operands->segments.count + 1, sizeof(int64_t)));
    RF_TRY(move_array(checker, RF_HOST, space, &operands->members, operands->segments.total,
                      sizeof(int64_t)));
    RF_TRY(rf_bring_filters(checker, space, &subject->rules));
    if (operands->kind == RF_PER_PAIR && subject->model.divisor == RF_BY_NORMS &&
        checker->depth > 0) {
        RF_TRY(measure_rows(checker, 0, &operands->a.matrix));
        RF_TRY(measure_rows(checker, 1, &operands->b.matrix));
    }
    subject->found = checker->found;
    return rf_bring_matrix(checker, space, &subject->found);
}
