/* Random reductions by key and prefix sums. */
#include <inttypes.h>

#include "core/context.h"
#include "keyed.h"

static int64_t result_count(const keyed_or_scan *task) {
    const int64_t size = task->x->view.rows * task->x->view.cols;
    if (task->cumsum)
        return size;
    if (!task->rank)
        return task->keys.groups *
               (task->options.over == RF_ROWS ? task->x->view.rows : task->x->view.cols);
    int64_t count = task->keys.groups;
    for (int a = 0; a < task->rank; a++)
        count *= task->axes >> a & 1 ? 1 : task->shape[a];
    return count;
}

static rf_type type_of_results(const keyed_or_scan *task) {
    return task->options.type
               ? task->options.type
               : rf_result_type(&task->x->view, task->weights ? &task->weights->view : NULL);
}

static rf_status call(rf_context *context, const keyed_or_scan *task, const rf_matrix *x,
                      const rf_reduce_options *options, void *values, int64_t *indices) {
    const rf_array array = {x->type, x->space,    task->rank,    0,
                            x->data, task->shape, task->strides, {0}};
    if (task->cumsum)
        return task->rank ? rf_cumsum_axes(context, &array, task->axes, options, values)
                          : rf_cumsum(context, x, options, values);
    return task->rank ? rf_reduce_axes(context, task->reduction, &array, task->axes, options,
                                       values, indices)
                      : rf_reduce(context, task->reduction, x, options, values, indices);
}

static answer solve_on(rf_context *context, rf_space space, const keyed_or_scan *task) {
    const int64_t count = result_count(task);
    const bool indexed = !task->cumsum && task->reduction >= RF_ARGMIN;
    answer got = {.value_bytes = (size_t)(count * rf_type_size(type_of_results(task))),
                  .index_bytes = indexed ? (size_t)count * sizeof(int64_t) : 0};
    got.values = allocate((int64_t)got.value_bytes, 1);
    got.indices = allocate((int64_t)got.index_bytes, 1);
    void *values = place_bytes(space, got.values, got.value_bytes);
    void *indices = place_bytes(space, got.indices, got.index_bytes);
    placed x = place_sample(space, task->x),
           w = task->weights ? place_sample(space, task->weights) : (placed){0};
    rf_reduce_options options = task->options;
    rf_keys keys = task->keys;
    void *list = task->cumsum ? NULL
                              : place_bytes(space, keys.data,
                                            (size_t)(keys.count * rf_type_size(keys.type)));
    if (options.offsets)
        options.offsets = list =
            place_bytes(space, options.offsets, (size_t)(options.segments + 1) * sizeof(int64_t));
    keys.data = list;
    options.keys = task->cumsum ? NULL : &keys;
    const int64_t shape[] = {x.view.rows, x.view.cols};
    const rf_array weights = {w.view.type,
                              space,
                              task->rank ? task->rank : 2,
                              0,
                              w.view.data,
                              task->rank ? task->shape : shape,
                              task->weight_strides,
                              {0}};
    options.weights = task->weights ? &weights : NULL;
    got.status = call(context, task, &x.view, &options, values, indices);
    got.status = got.status ? got.status : rf_synchronize(context);
    fetch_bytes(space, got.values, values, got.value_bytes);
    fetch_bytes(space, got.indices, indices, got.index_bytes);
    free_placed(space, values);
    free_placed(space, indices);
    free_placed(space, list);
    unplace_sample(&x);
    unplace_sample(&w);
    return got;
}

static void compare(const char *name, const keyed_or_scan *task, const answer *got,
                    const answer *want) {
    const rf_type type = type_of_results(task);
    const int64_t size = rf_type_size(type);
    int64_t wrong = -1;
    for (int64_t k = want->status ? -1 : result_count(task) - 1; k >= 0; k--)
        if (memcmp(got->values + k * size, want->values + k * size, (size_t)size) != 0 ||
            (want->index_bytes && ((int64_t *)got->indices)[k] != ((int64_t *)want->indices)[k]))
            wrong = k;
    if (got->status == want->status && wrong < 0)
        return;
    const rf_reduce_options *options = &task->options;
    fail("[%s] %s %d of %s: over %d, rank %d, axes %" PRIu64 ", type %d, %" PRId64
         " groups, skip_nan %d, "
         "exclusive %d, memory %" PRIu64 ", weights %s\n    status %d for %d [%s]; result %" PRId64
         " is %a for %a",
         name, task->cumsum ? "cumsum" : "by key", task->reduction, task->x->name, options->over,
         task->rank, task->axes, type, task->keys.groups, options->skip_nan, options->exclusive,
         task->memory, task->weights ? task->weights->name : "none", got->status, want->status,
         rf_message(), wrong, wrong < 0 ? 0 : rf_load(got->values, type, wrong),
         wrong < 0 ? 0 : rf_load(want->values, type, wrong));
}

int64_t agree_by_key_or_scan(const keyed_or_scan *task) {
    answer want = solve_on(reference.context, RF_HOST, task);
    CHECK(want.status == RF_OK || want.status == RF_ERROR_OVERFLOW);
    for (const target *where = targets; where < targets + target_count; where++) {
        rf_context *context = where->context;
        rf_config config = where->config;
        config.memory = task->memory;
        if (task->memory && rf_create(&config, &context) != RF_OK)
            give_up(rf_message());
        /* Small problems would never be worth sorting on a GPU. */
        const char *forced = context->forced_engine;
        context->forced_engine = one_in(2) ? "gather" : NULL;
        const int64_t fallbacks = context->fallbacks;
        answer got = solve_on(context, where->space, task);
        context->forced_engine = forced;
        compare(where->name, task, &got, &want);
        CHECK(!task->must_fall_back || context->fallbacks > fallbacks);
        CHECK(!task->must_not_fall_back || context->fallbacks == fallbacks);
        if (task->memory)
            rf_destroy(context);
        free_answer(&got);
    }
    const int64_t compared = want.status ? 0 : result_count(task);
    free_answer(&want);
    return compared;
}

/* ---- Random problems ---- */

static int64_t spread_up_to(int64_t most) {
    return (int64_t)exp2(random_unit() * log2((double)most + 1));
}

static rf_type random_type(void) {
    static const rf_type TYPES[] = {
        RF_F32, RF_F32, RF_F32, RF_F32, RF_F32, RF_F64, RF_F64, RF_F64, RF_ELEMENT_TYPES(TYPE_ID)};
    return RANDOM_OF(TYPES);
}

static sample random_sample(rf_type type, int64_t rows, int64_t cols, layout last) {
    sample x = make_sample((data_kind)random_between(0, DATA_KINDS - 1), type, rows, cols,
                           one_in(3) ? PACKED : (layout)random_between(0, last));
    if (one_in(2))
        use_every_bit(&x);
    return x;
}

static sample random_input(int64_t size) {
    const int64_t side = one_in(30) ? 0 : spread_up_to(one_in(2) ? size : rf_min(size, 40));
    const int64_t other = rf_max(size / rf_max(side, 1), 1);
    const bool tall = !one_in(3);
    return random_sample(random_type(), tall ? other : side, tall ? side : other, CSR64);
}

static void choose_options(keyed_or_scan *task) {
    static const rf_type TYPES[] = {RF_F16, RF_BF16, RF_F32, RF_F64};
    const bool whole = rf_is_integer(task->x->view.type) &&
                       (task->reduction == RF_SUM || rf_is_extreme(task->reduction));
    task->options.type = whole && one_in(2) ? RF_I64 : one_in(3) ? RANDOM_OF(TYPES) : 0;
    task->options.skip_nan = one_in(4);
    task->memory = one_in(8) ? (uint64_t)(on_gpu() ? 256 : 32) << 10 << random_between(0, 3) : 0;
}

/* Splits both sides of a dense sample in two, and shuffles the four axes. */
static void see_as_array(keyed_or_scan *task) {
    const rf_matrix *x = &task->x->view;
    task->rank = MOST_TEST_AXES;
    for (int a = 0; a < MOST_TEST_AXES; a++) {
        const int64_t length = a < 2 ? x->rows : x->cols,
                      stride = a < 2 ? x->row_stride : x->col_stride;
        int64_t inner = a % 2 ? 1 : rf_min(random_between(1, 12), rf_max(length, 1));
        while (length % inner)
            inner--;
        if (a % 2 == 0) {
            task->shape[a] = length / inner, task->strides[a] = stride * inner;
            task->shape[a + 1] = inner, task->strides[a + 1] = stride;
        }
    }
    for (int a = one_in(2) ? MOST_TEST_AXES - 1 : 0; a > 0; a--) {
        const int64_t b = random_between(0, a), length = task->shape[a], stride = task->strides[a];
        task->shape[a] = task->shape[b], task->strides[a] = task->strides[b];
        task->shape[b] = length, task->strides[b] = stride;
    }
}

static void *random_keys(rf_keys *keys, int64_t count) {
    static const rf_type TYPES[] = {RF_I64, RF_I64, RF_I32, RF_I32, RF_INTEGER_TYPES(TYPE_ID)};
    const rf_type type = RANDOM_OF(TYPES);
    const int64_t size = rf_type_size(type), pattern = random_between(0, 3);
    const int64_t used = size < 4 ? rf_min(keys->groups, 127) : keys->groups;
    const bool gaps = rf_type_kind(type) == RF_SIGNED && one_in(2);
    char *data = allocate(count, (size_t)size);
    for (int64_t k = 0; k < count; k++) {
        const int64_t key = gaps && one_in(5) ? -1
                            : pattern == 0    ? k * used / count
                            : pattern == 1    ? spread_up_to(used) - 1
                                              : random_between(0, used - 1);
        memcpy(data + k * size, &key, (size_t)size);
    }
    *keys = (rf_keys){.type = type, .data = data, .count = count, .groups = keys->groups};
    return data;
}

/* Weights along the keys' axis, or of the whole shape. */
static sample random_weights(keyed_or_scan *task, int rank, const int64_t *shape, int axis) {
    const bool along = one_in(2);
    int64_t size = 1;
    for (int a = rank - 1; a >= 0; a--)
        if (a == axis || !along) {
            task->weight_strides[a] = size;
            size *= shape[a];
        }
    return random_sample(random_type(), 1, size, PACKED);
}

int64_t agree_on_random_keys(int64_t size) {
    sample x = random_input(size), weights = {0};
    keyed_or_scan task = {.x = &x,
                          .reduction = one_in(3) ? (rf_reduction)one_in(2)
                                                 : (rf_reduction)random_between(0, RF_ARGMAX)};
    const int64_t sides[] = {x.view.rows, x.view.cols};
    if (!rf_is_sparse(&x.view) && one_in(4))
        see_as_array(&task);
    const int rank = task.rank ? task.rank : 2,
              axis = task.rank ? (int)random_between(0, rank - 1) : one_in(4);
    const int64_t *shape = task.rank ? task.shape : sides;
    task.axes = (uint64_t)1 << axis;
    task.options.over = task.rank ? RF_WHOLE : axis ? RF_ROWS : RF_COLUMNS;
    task.options.ddof = one_in(3);
    choose_options(&task);
    task.keys.groups = spread_up_to(2 * shape[axis] + 1);
    void *keys = random_keys(&task.keys, shape[axis]);
    if (task.reduction == RF_MEAN && one_in(2)) {
        weights = random_weights(&task, rank, shape, axis);
        task.weights = &weights;
    }
    /* The census of CSR is not cut into windows on the CPU. A large one needs a limit of its own on
     * the targets that have little memory, too. */
    const uint64_t census = rf_is_sparse(&x.view) ? (uint64_t)task.keys.groups * 64 : 0;
    if (task.memory || census > 2 << 20)
        task.memory = census + (task.memory ? task.memory : 16 << 20);
    const int64_t compared = agree_by_key_or_scan(&task);
    free(keys);
    free_sample(&x);
    free_sample(&weights);
    return compared;
}

int64_t agree_on_random_cumsum(int64_t size) {
    sample x = random_input(size);
    const int64_t total = x.view.rows * x.view.cols;
    keyed_or_scan task = {.x = &x, .cumsum = true, .options.exclusive = one_in(3)};
    choose_options(&task);
    int64_t *offsets = NULL;
    if (!rf_is_sparse(&x.view) && one_in(4)) {
        see_as_array(&task);
        const int64_t first = random_between(0, MOST_TEST_AXES - 1);
        task.axes =
            ((uint64_t)2 << random_between(first, MOST_TEST_AXES - 1)) - ((uint64_t)1 << first);
    } else {
        task.options.over = (rf_over)random_between(RF_WHOLE, RF_SEGMENTS);
        task.options.block = spread_up_to(total + 2);
    }
    if (task.options.over == RF_SEGMENTS) {
        const int64_t count = task.options.segments = spread_up_to(total + 2);
        task.options.offsets = offsets = allocate(count + 1, sizeof *offsets);
        for (int64_t s = 1; s < count; s++)
            offsets[s] = rf_min(offsets[s - 1] + random_between(0, 2 * total / count + 1), total);
        offsets[count] = total;
    }
    const int64_t compared = agree_by_key_or_scan(&task);
    free(offsets);
    free_sample(&x);
    return compared;
}

CASE(keyed_random) {
    for (int64_t round = 0; round < scaled(1500, 250) && !has_failed(); round++)
        agree_on_random_keys((int64_t)1 << random_between(2, round % 50 ? 13 : scaled(19, 16)));
}

CASE(cumsum_random) {
    for (int64_t round = 0; round < scaled(1000, 200) && !has_failed(); round++)
        agree_on_random_cumsum((int64_t)1 << random_between(2, round % 50 ? 13 : scaled(19, 16)));
}
