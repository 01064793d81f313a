/* Solving a problem on one target, through the public API. */
#include "bases.h"
#include "core/context.h"

/* Outputs start out filled with POISON, and have a margin of it on both sides, which must stay.
 * Some get the odd margin, so that stores cannot count on the alignment of a vector. */
enum { POISON = 0xa5, ODD_MARGIN = 72, EVEN_MARGIN = 256 };

typedef struct attempt {
    const problem *task;
    rf_context *context;
    rf_space space;
    const rf_matrix *a, *b;
    rf_type type;
    size_t margin;
    struct {
        char *placed;
        rf_space space;
    } outputs[2];
    char *batches;
    size_t batch_bytes;
    answer result;
} attempt;

static void *open_output(attempt *run, int which, rf_space space, size_t size) {
    const size_t padded = size + 2 * run->margin;
    void *poison = memset(allocate((int64_t)padded, 1), POISON, padded);
    run->outputs[which].placed = place_bytes(space, poison, padded);
    run->outputs[which].space = space;
    free(poison);
    return run->outputs[which].placed + run->margin;
}

static void *open_values(attempt *run, int64_t count) {
    run->result.value_bytes = (size_t)(count * rf_type_size(run->type));
    return open_output(run, 0, run->space, run->result.value_bytes);
}

static int64_t *open_indices(attempt *run, rf_space space, int64_t count) {
    run->result.index_bytes = (size_t)count * sizeof(int64_t);
    return open_output(run, 1, space, run->result.index_bytes);
}

static void close_output(attempt *run, int which, char **bytes, size_t size) {
    if (!run->outputs[which].placed)
        return;
    const size_t margin = run->margin;
    *bytes = allocate((int64_t)(size + 2 * margin), 1);
    fetch_bytes(run->outputs[which].space, *bytes, run->outputs[which].placed, size + 2 * margin);
    free_placed(run->outputs[which].space, run->outputs[which].placed);
    for (size_t k = 0; k < margin; k++)
        CHECK((*bytes)[k] == (char)POISON && (*bytes)[margin + size + k] == (char)POISON);
    memmove(*bytes, *bytes + margin, size);
}

static int64_t count_results(const problem *task, const rf_matrix *x,
                             const rf_reduce_options *options) {
    int64_t count = task->array ? 1 : rf_max(rf_reduce_count(x, options), 0);
    for (int a = 0; task->array && a < task->array->rank; a++)
        count *= task->axes >> a & 1 ? 1 : task->array->shape[a];
    return count;
}

static rf_status solve_reduction(attempt *run) {
    const problem *task = run->task;
    rf_reduce_options options = task->reduce;
    void *offsets = NULL;
    if (options.offsets)
        options.offsets = offsets =
            place_bytes(run->space, options.offsets, (size_t)(options.segments + 1) * 8);
    placed store = task->weights ? place_sample(run->space, &task->weights->store) : (placed){0};
    const rf_array weights = task->weights ? array_at(task->weights, &store.view) : (rf_array){0};
    options.weights = task->weights ? &weights : options.weights;
    const int64_t count = count_results(task, run->a, &options);
    int64_t *indices = task->reduction >= RF_ARGMIN ? open_indices(run, run->space, count) : NULL;
    void *values = open_values(run, task->op == MASK ? run->a->rows * run->a->cols : count);
    rf_status status = task->array ? rf_reduce_axes(run->context, task->reduction,
                                                    (rf_array[]){array_at(task->array, run->a)},
                                                    task->axes, &options, values, indices)
                                   : rf_reduce(run->context, task->reduction, run->a, &options,
                                               task->op == MASK ? NULL : values, indices);
    if (status == RF_OK && task->op == MASK)
        status = rf_mask(run->context, run->a, &options, indices, values);
    if (status == RF_OK)
        status = rf_synchronize(run->context);
    free_placed(run->space, offsets);
    unplace_sample(&store);
    return status;
}

static rf_status solve_fill(attempt *run) {
    const problem *task = run->task;
    rf_matrix out = rf_dense(NULL, run->type, run->a->rows, run->a->cols);
    out.space = run->space;
    out.row_stride = rf_max(task->pairs.out_stride, out.cols);
    out.data = open_values(run, out.rows * out.row_stride);
    return rf_fill_rows(run->context, &out, task->pairs.first_row, task->start, task->step,
                        task->row_step);
}

static rf_status solve_accumulate(attempt *run) {
    rf_accumulator *sum;
    rf_status status = rf_accumulator_create(&sum);
    if (status == RF_OK)
        status = run->b ? rf_accumulator_add_products(run->context, sum, run->a, run->b)
                        : rf_accumulator_add(run->context, sum, run->a);
    run->result.value_bytes = RF_ACCUMULATOR_BYTES;
    run->result.values = allocate(RF_ACCUMULATOR_BYTES, 1);
    if (status == RF_OK)
        status = rf_accumulator_save(sum, run->result.values, RF_ACCUMULATOR_BYTES);
    rf_accumulator_destroy(sum);
    return status;
}

static void append(char **bytes, size_t *size, const void *more, size_t more_size) {
    /* The room is the next power of two, so it runs out when the highest bit changes. */
    if ((*size ^ (*size + more_size)) > *size) {
        char *grown = realloc(*bytes, (size_t)1 << (64 - rf_leading_zeros(*size + more_size)));
        if (!grown)
            give_up("no memory");
        *bytes = grown;
    }
    memcpy(*bytes + *size, more, more_size);
    *size += more_size;
}

static int collect(void *user, int64_t count, const int64_t *i, const int64_t *j,
                   const void *values) {
    attempt *run = user;
    answer *result = &run->result;
    CHECK(count > 0);
    for (int64_t m = 0; m < count; m++)
        append(&result->indices, &result->index_bytes, (int64_t[]){i[m], j[m]}, 2 * sizeof *i);
    append(&result->values, &result->value_bytes, values,
           (size_t)(count * rf_type_size(run->type)));
    return 0;
}

/* The room for a batch of rf_matches_into: i, j and the values, one after another. */
typedef struct batch {
    int64_t count, *placed;
} batch;

static int give_room(void *user, int64_t count, int64_t **i, int64_t **j, void **values) {
    attempt *run = user;
    void *zeros = allocate(count, 3 * sizeof **i);
    const batch room = {count, place_bytes(run->space, zeros, (size_t)count * 3 * sizeof **i)};
    free(zeros);
    append(&run->batches, &run->batch_bytes, &room, sizeof room);
    *i = room.placed;
    *j = room.placed + count;
    *values = room.placed + 2 * count;
    return 0;
}

static rf_status solve_into(attempt *run, const rf_matrix *a, const rf_matrix *b) {
    rf_status status =
        rf_matches_into(run->context, run->task->metric, a, b, &run->task->pairs, give_room, run);
    status = status ? status : rf_synchronize(run->context);
    for (size_t n = 0; n < run->batch_bytes / sizeof(batch); n++) {
        const batch room = ((const batch *)run->batches)[n];
        int64_t *fetched = allocate(room.count, 3 * sizeof *fetched);
        fetch_bytes(run->space, fetched, room.placed, (size_t)room.count * 3 * sizeof *fetched);
        collect(run, room.count, fetched, fetched + room.count, fetched + 2 * room.count);
        free(fetched);
        free_placed(run->space, room.placed);
    }
    free(run->batches);
    return status;
}

static rf_status solve_all_pairs(attempt *run, const rf_matrix *a, const rf_matrix *b) {
    const problem *task = run->task;
    const rf_pairs_options *options = &task->pairs;
    const int64_t rows = options->row_count ? options->row_count : a->rows;
    if (task->op == MATCHES && task->into)
        return solve_into(run, a, b);
    if (task->op == MATCHES)
        return rf_matches(run->context, task->metric, a, b, options, collect, run);
    if (task->op == GROUPS)
        return rf_groups(run->context, task->metric, a, options,
                         open_indices(run, RF_HOST, a->rows));
    if (task->op == NEAREST)
        return rf_nearest(run->context, task->metric, a, b, task->k, options,
                          open_indices(run, run->space, rows * task->k),
                          open_values(run, rows * task->k));
    const int64_t stride = options->out_stride ? options->out_stride : (b ? b : a)->rows;
    return rf_pairs(run->context, task->metric, a, b, options, open_values(run, rows * stride));
}

static rf_status solve_prepared(attempt *run) {
    rf_base *base;
    const problem *task = run->task;
    rf_status status = make_base(run->context, task->metric, task->b ? task->b : task->a,
                                 run->b ? run->b : run->a, &base);
    if (status == RF_OK)
        status = run->b ? solve_all_pairs(run, run->a, rf_base_matrix(base))
                        : solve_all_pairs(run, rf_base_matrix(base), NULL);
    rf_base_destroy(base);
    return status;
}

static rf_status dispatch(attempt *run) {
    switch (run->task->op) {
    case REDUCE:
    case MASK:
        return solve_reduction(run);
    case PAIRED:
        return rf_paired(
            run->context, run->task->metric, run->a, run->b,
            open_values(run, run->b && run->a->rows == 1 ? run->b->rows : run->a->rows));
    case FILL:
        return solve_fill(run);
    case ACCUMULATE:
        return solve_accumulate(run);
    default:
        return run->task->prepared ? solve_prepared(run) : solve_all_pairs(run, run->a, run->b);
    }
}

const char *aimed_gpu_engine;

rf_type result_type_of(const problem *task) {
    const sample *other = task->weights ? &task->weights->store : task->b;
    return task->reduce.type ? task->reduce.type
                             : rf_result_type(&task->a->view, other ? &other->view : NULL);
}

answer solve(const target *where, const problem *task) {
    placed a = place_sample(where->space, task->a), b = {0};
    if (task->b)
        b = place_sample(where->space, task->b);
    selection filters = place_selection(where->space, task);
    problem placed_task = *task;
    placed_task.pairs.filters = task->pairs.filters ? &filters.filters : NULL;
    attempt run = {.task = &placed_task,
                   .context = where->context,
                   .space = where->space,
                   .a = &a.view,
                   .b = task->b ? &b.view : NULL,
                   .margin = a.view.rows % 3 == 1 ? ODD_MARGIN : EVEN_MARGIN};
    run.type = result_type_of(task);
    const char *usual = where->context->forced_engine;
    const bool forced = task->gpu_engine && where->config.device == RF_CUDA;
    const bool aimed = !usual && where->config.device == RF_CUDA;
    where->context->forced_engine = forced ? task->gpu_engine : aimed ? aimed_gpu_engine : usual;
    run.result.status = dispatch(&run);
    CHECK(!forced || (where->context->engine && !strcmp(where->context->engine, task->gpu_engine)));
    where->context->forced_engine = usual;
    if (run.result.status == RF_OK)
        run.result.status = rf_synchronize(where->context);
    close_output(&run, 0, &run.result.values, run.result.value_bytes);
    close_output(&run, 1, &run.result.indices, run.result.index_bytes);
    const int only_j = task->op == MATCHES && task->b;
    if (task->prepared && task->op >= MATCHES)
        ids_to_positions(run.context, task->b ? task->b : task->a, &run.result, only_j, 1 + only_j);
    unplace_sample(&a);
    unplace_sample(&b);
    unplace_selection(where->space, &filters);
    return run.result;
}

void free_answer(answer *result) {
    free(result->values);
    free(result->indices);
}
