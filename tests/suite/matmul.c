/* Solving a matrix product on a target, and comparing it with the reference. */
#include "matmul.h"

#include <inttypes.h>

#include "core/context.h"

const char *product_engine(int index) {
    static const char *const NAMES[2][PRODUCT_ENGINES] = {
        {"matmul-blocks", "matmul-tiny", "tiles"}, {"matmul-tiles", "matmul-direct", "residues"}};
    /* The residues take long on the simulator, however small the matrix. */
    return small_run && on_gpu() && index == 2 ? "direct" : NAMES[on_gpu()][index];
}

sample columns_of(const double *values, rf_type type, int64_t count, int64_t depth, layout how) {
    double *turned = allocate(count * depth, sizeof *turned);
    for (int64_t n = 0; n < count * depth; n++)
        turned[n % depth * count + n / depth] = values[n];
    const sample x = sample_of(turned, type, depth, count, how);
    free(turned);
    return x;
}

static int64_t stack_length(const product *task, int side, int axis) {
    return task->batch[0] == 0 || task->broadcast[side][axis] ? 1 : task->batch[axis];
}

int64_t matrices_in_stack(const product *task, int side) {
    return stack_length(task, side, 0) * stack_length(task, side, 1);
}

static rf_array array_of(const product *task, int side, const rf_matrix *x, int64_t *shape,
                         int64_t *strides) {
    shape[2] = x->rows, shape[3] = x->cols;
    strides[2] = x->row_stride, strides[3] = x->col_stride;
    shape[2 + side] /= matrices_in_stack(task, side);
    const int64_t next = strides[2 + side] * (task->interleaved ? 1 : shape[2 + side]);
    strides[2 + side] *= task->interleaved ? matrices_in_stack(task, side) : 1;
    for (int axis = 0; axis < 2; axis++) {
        shape[axis] = task->batch[axis];
        strides[axis] =
            task->broadcast[side][axis] ? 0 : next * (axis ? 1 : stack_length(task, side, 1));
    }
    return (rf_array){.type = x->type,
                      .space = x->space,
                      .rank = 4,
                      .data = x->data,
                      .shape = shape,
                      .strides = strides};
}

static rf_type type_of(const product *task) {
    return task->type ? task->type
                      : rf_result_type(&task->a->view, task->b ? &task->b->view : NULL);
}

int64_t product_results(const product *task) {
    const int64_t cols = task->b ? task->b->view.cols : task->a->view.rows;
    return task->a->view.rows / matrices_in_stack(task, 0) * (cols / matrices_in_stack(task, 1)) *
           (task->batch[0] ? task->batch[0] * task->batch[1] : 1);
}

/* Gives the result's bytes, and some more that must stay as they were. */
enum { GUARD_BYTES = 64 };

char *solve_product(const target *where, const product *task) {
    const size_t bytes =
        (size_t)(product_results(task) * rf_type_size(type_of(task)) + GUARD_BYTES);
    char *result = memset(allocate((int64_t)bytes, 1), 0x5a, bytes);
    void *out = place_bytes(where->space, result, bytes);
    placed a = place_sample(where->space, task->a);
    placed b =
        task->b ? place_sample(where->space, task->b) : (placed){.view = rf_transposed(&a.view)};
    const rf_matmul_options options = {.type = task->type};
    rf_context *context = where->context;
    rf_statistics before, after;
    CHECK(rf_get_statistics(context, &before) == RF_OK);
    const char *usual = context->forced_engine;
    context->forced_engine = task->engine ? task->engine : usual;
    if (task->batch[0]) {
        int64_t shapes[2][4], strides[2][4];
        const rf_array left = array_of(task, 0, &a.view, shapes[0], strides[0]);
        const rf_array right = array_of(task, 1, &b.view, shapes[1], strides[1]);
        CHECK(rf_matmul_batched(context, &left, &right, &options, out) == RF_OK);
    } else {
        CHECK(rf_matmul(context, &a.view, &b.view, &options, out) == RF_OK);
    }
    context->forced_engine = usual;
    CHECK(rf_get_statistics(context, &after) == RF_OK);
    CHECK(!task->must_fall_back || where == &reference || after.fallbacks > before.fallbacks);
    CHECK(!where->config.memory ||
          (after.host_peak <= where->config.memory && after.device_peak <= where->config.memory));
    fetch_bytes(where->space, result, out, bytes);
    free_placed(where->space, out);
    unplace_sample(&a);
    unplace_sample(&b);
    return result;
}

int64_t agree_on_product(const product *task) {
    const rf_type type = type_of(task);
    const int64_t results = product_results(task), size = rf_type_size(type);
    char *want = solve_product(&reference, task);
    for (int t = 0; t < target_count; t++) {
        target where = targets[t];
        if (task->memory) {
            where.config.memory = task->memory;
            if (rf_create(&where.config, &where.context) != RF_OK)
                give_up(rf_message());
        }
        char *got = solve_product(&where, task);
        int64_t n = 0;
        while (n < results + GUARD_BYTES / size &&
               memcmp(got + n * size, want + n * size, (size_t)size) == 0)
            n++;
        if (n < results + GUARD_BYTES / size)
            fail("%s, %s: (%s) by (%s), batch %" PRId64 " x %" PRId64 ", type %d: result %" PRId64
                 " of %" PRId64 " is %a, not %a",
                 where.name, where.context->engine ? where.context->engine : "paired",
                 task->a->name, task->b ? task->b->name : "itself", task->batch[0], task->batch[1],
                 (int)type, n, results, rf_load(got, type, n), rf_load(want, type, n));
        free(got);
        if (task->memory)
            rf_destroy(where.context);
    }
    free(want);
    return results;
}
