/* Matrix products of random shapes, and of each engine's own. */
#include "core/context.h"
#include "matmul.h"

/* ---- Random problems ---- */

static const rf_type FLOATING[] = {RF_FLOATING_TYPES(TYPE_ID)};

static rf_type random_type(void) {
    static const rf_type ALL[] = {RF_ELEMENT_TYPES(TYPE_ID)};
    return one_in(3) ? RF_F32 : one_in(2) ? RANDOM_OF(FLOATING) : RANDOM_OF(ALL);
}

static layout random_layout(bool dense) {
    return one_in(3)   ? PACKED
           : one_in(3) ? COLUMN_MAJOR
                       : (layout)random_between(0, dense ? SPREAD : CSR64);
}

/* Completes a task, whose batch is set, with data of one kind. No `cols` makes it a Gram matrix. */
static int64_t agree_on_shape(product task, data_kind kind, int64_t rows, int64_t depth,
                              int64_t cols) {
    const bool dense = task.batch[0] || cols < 0;
    if (cols < 0)
        memcpy(task.broadcast[1], task.broadcast[0], sizeof task.broadcast[0]);
    const rf_type a_type = random_type(), b_type = one_in(5) ? random_type() : a_type;
    sample a = make_sample(kind, a_type, rows * matrices_in_stack(&task, 0), depth,
                           random_layout(dense)),
           b = {0};
    if (cols >= 0) {
        double *values = make_values(one_in(5) ? COUNTS : kind, b_type,
                                     cols * matrices_in_stack(&task, 1), depth);
        b = columns_of(values, b_type, cols * matrices_in_stack(&task, 1), depth,
                       random_layout(dense));
        free(values);
    }
    for (sample *x = &a; x; x = x == &a ? &b : NULL)
        if (!rf_is_sparse(&x->view) && one_in(25))
            *(one_in(2) ? &x->view.row_stride : &x->view.col_stride) = 0;
    task.a = &a;
    task.b = cols >= 0 ? &b : NULL;
    task.type = one_in(3) ? RANDOM_OF(FLOATING) : 0;
    const int64_t results = agree_on_product(&task);
    free_sample(&a);
    free_sample(&b);
    return results;
}

static data_kind random_kind(void) {
    return (data_kind)random_between(0, DATA_KINDS - 1);
}

/* Any size up to `most`, evenly in its logarithm. Aligned ones take paths of their own. */
static int64_t random_length(int64_t most) {
    const int64_t length = (int64_t)exp2(random_unit() * log2((double)most + 1));
    return one_in(50) ? 0 : length > 4 && one_in(2) ? length - length % 4 : length;
}

static void add_random_batch(product *task, int64_t most) {
    for (int axis = 0; axis < 2; axis++) {
        task->batch[axis] = random_between(1, most);
        task->broadcast[0][axis] = one_in(4);
        task->broadcast[1][axis] = one_in(4);
    }
    task->interleaved = one_in(3);
}

int64_t agree_on_random_product(int64_t size) {
    product task = {
        .engine = one_in(2) ? NULL : product_engine((int)random_between(0, PRODUCT_ENGINES - 1))};
    if (one_in(3)) {
        add_random_batch(&task, task.engine ? 3 : 12);
        size = size / task.batch[0] / task.batch[1] + 1;
    }
    const int64_t side = (int64_t)sqrt((double)size / 4) + 1;
    const int64_t rows = random_length(side), cols = one_in(5) ? -1 : random_length(side);
    const int64_t deepest = rf_min(size / rf_max(rows * (cols < 0 ? rows : cols), 1), 1 << 15);
    return agree_on_shape(task, random_kind(), rows,
                          one_in(2) ? deepest : random_length(deepest + 1), cols);
}

CASE(matmul_random) {
    for (int n = 0; n < scaled(1500, 150) && !has_failed(); n++)
        agree_on_random_product((int64_t)1 << random_between(4, scaled(20, 15)));
}

/* Across the edges of tiles, squares and blocks, with every kind of data. */
CASE(matmul_edges) {
    static const int64_t SIDES[] = {31, 33, 64, 65, 97, 132, 196},
                         DEPTHS[] = {1, 15, 16, 20, 67, 130};
    for (int n = 0; n < scaled((int64_t)4 * DATA_KINDS, 6); n++)
        agree_on_shape((product){.engine = product_engine(n % 4 == 3)},
                       small_run ? random_kind() : (data_kind)(n / 4), RANDOM_OF(SIDES),
                       DEPTHS[random_between(0, scaled(5, 3))], n % 4 == 2 ? -1 : RANDOM_OF(SIDES));
}

/* Few results of great depth are cut into slices. Data that cancels leaves many of them open. */
CASE(matmul_deep) {
    static const data_kind HARD[] = {NORMAL,     ORTHOGONAL,    CANCELLING,
                                     NOT_FINITE, NEAR_OVERFLOW, INTEGER_TIES};
    for (int n = 0; n < scaled((int64_t)4 * DATA_KINDS, COUNT_OF(HARD)); n++) {
        product task = {.engine = product_engine(on_gpu() && n % 2)};
        if (n % 3 == 2)
            add_random_batch(&task, 2);
        agree_on_shape(task, small_run ? HARD[n] : (data_kind)(n / 4),
                       random_between(1, scaled(36, 5)),
                       (n % 3 == 2 ? 4096 : 8200) + (n % 4 ? 0 : 77),
                       one_in(2) ? -1 : random_between(1, scaled(20, 4)));
    }
}

/* Whole lines of f32 have loops of their own on the GPU, in each layout, and a quick rounding test.
 */
CASE(matmul_aligned_floats) {
    for (int n = 0; n < scaled((int64_t)12 * DATA_KINDS, 24); n++) {
        const data_kind kind = n < 12 ? NORMAL : n < 16 ? DISJOINT : random_kind();
        const int64_t most = n % 2 ? 9 : scaled(50, 20),
                      depth = 4 * random_between(1, scaled(50, 10));
        const int64_t rows = 4 * random_between(1, most), cols = 4 * random_between(1, most);
        double *values = make_values(kind, RF_F32, rows + cols, depth);
        sample sides[2];
        for (int side = 0; side < 2; side++) {
            const bool turned = n >> (side + 1) & 1;
            for (sides[side] = (sample){0};
                 !sides[side].view.data || sides[side].view.data != sides[side].data.bytes;) {
                free_sample(&sides[side]); /* it began off a line */
                sides[side] = (turned ? columns_of : sample_of)(
                    values + side * rows * depth, RF_F32, side ? cols : rows, depth, PACKED);
            }
            if (turned != side)
                sides[side].view = rf_transposed(&sides[side].view);
        }
        agree_on_product(
            &(product){&sides[0], n % 3 ? &sides[1] : NULL, .engine = product_engine(0)});
        free_sample(&sides[0]);
        free_sample(&sides[1]);
        free(values);
    }
}

/* A few CSR rows are far longer than the others, as a graph's hubs are. */
CASE(matmul_skewed_rows) {
    static const int64_t COLS[] = {1, 3, 40, 16};
    for (int n = 0; n < scaled((int64_t)2 * DATA_KINDS, 4); n++) {
        const data_kind kind = small_run ? random_kind() : (data_kind)(n / 2);
        const int64_t rows = 200, depth = 1100, cols = COLS[n % 4];
        const rf_type type = n % 3 ? RF_F32 : RF_F64;
        double *values = make_values(kind, type, rows + cols, depth);
        for (int64_t place = 0; place < rows * depth; place++)
            values[place] = place / depth % 199 == 0 || one_in(500) ? values[place] : 0;
        sample a = sample_of(values, type, rows, depth, CSR32);
        sample b = columns_of(values + rows * depth, type, cols, depth, random_layout(true));
        agree_on_product(&(product){&a, &b, .type = one_in(4) ? RANDOM_OF(FLOATING) : 0});
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* Host data is cut into parts, slices and blocks shrink, and a CSR `b` is transposed in parts. */
CASE(matmul_little_memory) {
    for (int n = 0; n < scaled(40, 4); n++) {
        product task = {.memory = n % 8 == 3 ? 320 << 10 : 160 << 10};
        if (n % 4 == 1)
            add_random_batch(&task, 4);
        if (n % 4 == 3)
            agree_on_shape(task, ORTHOGONAL, scaled(20, 6), n % 8 == 3 ? 8200 : 2048, -1);
        else
            agree_on_shape(task, random_kind(), random_between(2, n % 2 ? 20 : 90),
                           scaled(300, 100), random_between(2, n % 2 ? 20 : scaled(300, 90)));
    }
}

/* A matrix of pairs takes the same way, with its window of rows and its stride. */
CASE(matmul_as_pairs) {
    sample x = make_sample(NORMAL, RF_F32, 5, 1 << 14, COLUMN_MAJOR),
           y = make_sample(NORMAL, RF_F64, 1, 1 << 14, PACKED);
    for (int metric = metric_count() - 1; metric >= RF_DOT; metric--)
        if (!rf_traits((rf_metric)metric).packed)
            agree(&(problem){.op = PAIRS, .a = &x, .metric = (rf_metric)metric});
    CHECK(targets[0].context->forced_engine || strstr(targets[0].context->engine, "matmul"));
    agree(&(problem){.op = PAIRS,
                     .a = &x,
                     .b = &y,
                     .metric = RF_DOT,
                     .pairs = {.first_row = 1, .row_count = 3, .out_stride = 2}});
    free_sample(&x);
    free_sample(&y);
}

static int note_progress(void *user, double fraction) {
    double *latest = user;
    CHECK(fraction >= *latest && fraction <= 1);
    *latest = fraction;
    return 0;
}

static int cancel(void *user, double fraction) {
    (void)user, (void)fraction;
    return 1;
}

/* A long product reports as it goes, which on a GPU cuts it into several launches, and can be
 * cancelled. Its few inputs are broadcast. */
CASE(matmul_progress) {
    if (skip_if(small_run && on_gpu(), "a launch would have to be too long for the simulator"))
        return;
    const int64_t side = on_gpu() ? 128 : 24, depth = on_gpu() ? 2048 : 256,
                  length = on_gpu() ? 32 : 8;
    sample a = make_sample(NORMAL, RF_F64, length * side, depth, PACKED);
    sample b = make_sample(NORMAL, RF_F64, depth, length * side, PACKED);
    const product task = {&a, &b, RF_F32, .batch = {length, length},
                          .broadcast = {{true, false}, {false, true}}};
    target where = targets[0];
    char *want = solve_product(&where, &task);
    double latest = -1;
    CHECK(rf_create(&where.config, &where.context) == RF_OK);
    CHECK(rf_set_progress(where.context, note_progress, &latest) == RF_OK);
    char *got = solve_product(&where, &task);
    CHECK(latest >= 0);
    CHECK(memcmp(got, want, (size_t)product_results(&task) * sizeof(float)) == 0);
    rf_destroy(where.context);

    CHECK(rf_create(&where.config, &where.context) == RF_OK);
    CHECK(rf_set_progress(where.context, cancel, NULL) == RF_OK);
    CHECK(rf_matmul(where.context, &a.view, &b.view, &(rf_matmul_options){.type = RF_F32}, got) ==
          RF_CANCELLED);
    rf_destroy(where.context);
    free(want);
    free(got);
    free_sample(&a);
    free_sample(&b);
}

CASE(matmul_bad_input) {
    rf_context *context = reference.context;
    const float x[6] = {0};
    const int64_t large[2] = {1, ((int64_t)1 << 53) + 1}, shapes[2][3] = {{2, 1, 3}, {1, 3, 2}};
    double out[6];
    const rf_matrix a = rf_dense(x, RF_F32, 2, 3), b = rf_dense(x, RF_F32, 3, 2),
                    column = rf_dense(large, RF_I64, 2, 1);
    const rf_matrix elsewhere = rf_on_device(b), in_out = rf_dense(out, RF_F32, 3, 2);
    rf_array left = {.type = RF_F32, .rank = 3, .data = x, .shape = shapes[0]}, right = left;
    right.shape = shapes[1];
#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(rf_message(), words))
    REFUSED(rf_matmul(context, &a, &a, NULL, out), RF_ERROR_SHAPE, "2 x 3 and 2 x 3");
    REFUSED(rf_matmul(context, &a, NULL, NULL, out), RF_ERROR_ARGUMENT, "b is a null");
    REFUSED(rf_matmul(NULL, &a, &b, NULL, out), RF_ERROR_ARGUMENT, "context");
    REFUSED(rf_matmul(context, &a, &b, NULL, NULL), RF_ERROR_ARGUMENT, "out is a null");
    REFUSED(rf_matmul(context, &a, &elsewhere, NULL, out), RF_ERROR_ARGUMENT, "on a GPU");
    REFUSED(rf_matmul(context, &a, &in_out, NULL, out), RF_ERROR_ARGUMENT, "overlaps b");
    REFUSED(rf_matmul(context, &a, &b, &(rf_matmul_options){.type = RF_I64}, out),
            RF_ERROR_ARGUMENT, "floating");
    REFUSED(rf_matmul(context, &a, &b, &(rf_matmul_options){.reserved = {1}}, out),
            RF_ERROR_ARGUMENT, "reserved");
    REFUSED(rf_matmul(context, &b, &column, NULL, out), RF_ERROR_DATA, "2^53");
    REFUSED(rf_matmul_batched(context, &left, &right, NULL, out), RF_ERROR_SHAPE, "axis 0");
    right.rank = 2;
    REFUSED(rf_matmul_batched(context, &left, &right, NULL, out), RF_ERROR_SHAPE,
            "3 axes, but b has 2");
    right.rank = 1;
    REFUSED(rf_matmul_batched(context, &left, &right, NULL, out), RF_ERROR_SHAPE,
            "at least 2 axes");
}
