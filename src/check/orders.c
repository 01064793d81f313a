/* The ordinary orders of a sum, run in the arithmetic of the code that is checked. */
#include <stdlib.h>

#include "check/examine.h"

typedef enum shape { FORWARD, BACKWARD, NUMPYS, STRIDING, BLOCKS } shape;

/* How the sums of threads are joined. */
typedef enum joining { HALVING, BY_WARPS, ADJACENT, IN_TURN, JOININGS } joining;

typedef struct order {
    shape shape;
    int64_t width; /* threads, or the terms of a block; 0 for a thread to each term */
    joining joining;
} order;

enum {
    WARP = 32,
    WIDTHS = 11, /* of threads: one to each term, and 2 to 1024 */
    BLOCK_SIZES = 6,
    ORDERS = STRIDING + WIDTHS * JOININGS + BLOCK_SIZES
};

static order order_at(int n) {
    const int striding = n - STRIDING, blocks = striding - WIDTHS * JOININGS;
    if (striding < 0)
        return (order){(shape)n, 1, IN_TURN};
    if (blocks >= 0)
        return (order){BLOCKS, (int64_t)WARP << blocks, HALVING};
    const int level = striding / JOININGS;
    return (order){STRIDING, level ? (int64_t)1 << level : 0, (joining)(striding % JOININGS)};
}

/* ---- Sums ---- */

/* Term k is first[k] * second[k], which is rounded before it is added unless it is fused. */
typedef struct summation {
    rf_float_format format;
    bool fused;
    double *first, *second, *scratch;
} summation;

RF_INLINE double add_term(const summation *s, double sum, int64_t k) {
    return rf_round_as(s->format,
                       s->fused ? fma(s->first[k], s->second[k], sum) : sum + s->first[k]);
}

static double join(rf_float_format format, joining how, double *sums, int64_t count) {
    if (how == BY_WARPS && count > WARP) {
        for (int64_t warp = 0; warp < count / WARP; warp++)
            sums[warp] = join(format, HALVING, sums + warp * WARP, WARP);
        return join(format, HALVING, sums, count / WARP);
    }
    for (int64_t k = 1; how == IN_TURN && k < count; k++)
        sums[0] = rf_round_as(format, sums[0] + sums[k]);
    for (int64_t half = count / 2; how != IN_TURN && half > 0; half /= 2)
        for (int64_t k = 0; k < half; k++)
            sums[k] = rf_round_as(format, how == ADJACENT ? sums[2 * k] + sums[2 * k + 1]
                                                          : sums[k] + sums[k + half]);
    return sums[0];
}

static double stride(const summation *s, int64_t first, int64_t end, int64_t threads, joining how) {
    memset(s->scratch, 0, (size_t)threads * sizeof *s->scratch);
    for (int64_t k = first; k < end; k++)
        s->scratch[(k - first) & (threads - 1)] =
            add_term(s, s->scratch[(k - first) & (threads - 1)], k);
    return join(s->format, how, s->scratch, threads);
}

/* Halves, down to runs of at most 128 terms. Eight accumulators take a run, but for its last few.
 */
static double add_as_numpy(const summation *s, int64_t first, int64_t count) {
    enum { RUN = 128, ACCUMULATORS = 8 };
    const int64_t half = count / 2 / ACCUMULATORS * ACCUMULATORS;
    if (count > RUN)
        return rf_round_as(s->format, add_as_numpy(s, first, half) +
                                          add_as_numpy(s, first + half, count - half));
    const int64_t end = first + count / ACCUMULATORS * ACCUMULATORS;
    double sum = stride(s, first, end, ACCUMULATORS, ADJACENT);
    for (int64_t k = end; k < first + count; k++)
        sum = add_term(s, sum, k);
    return sum;
}

static int64_t threads_for(int64_t count) {
    return count > 1 ? (int64_t)1 << (64 - rf_leading_zeros((uint64_t)count - 1)) : 1;
}

static double add_up(const summation *s, order how, int64_t count) {
    double sum = 0;
    if (how.shape == NUMPYS)
        return add_as_numpy(s, 0, count);
    if (how.shape == STRIDING)
        return stride(s, 0, count, how.width ? how.width : threads_for(count), how.joining);
    for (int64_t k = 0; k < count; k += how.width)
        sum = how.shape == BLOCKS
                  ? rf_round_as(s->format, sum + stride(s, k, rf_min(k + how.width, count),
                                                        how.width, HALVING))
                  : add_term(s, sum, how.shape == FORWARD ? k : count - 1 - k);
    return sum;
}

/* ---- Formulas ---- */

typedef struct evaluation {
    const rf_model *model;
    const rf_examined *entry;
    const rf_recipe *recipe;
    summation summation;
} evaluation;

static double sum_of(const evaluation *run, rf_summand summand, rf_means means) {
    const rf_float_format format = run->recipe->sums;
    summation s = run->summation;
    s.fused = run->recipe->fused && rf_multiplies(summand);
    for (int64_t k = 0; k < run->entry->count; k++) {
        const rf_factors factors =
            rf_factors_of(run->model, summand,
                          rf_round_as(format, rf_round_as(format, run->entry->x[k]) - means.x),
                          rf_round_as(format, rf_round_as(format, run->entry->y[k]) - means.y));
        s.first[k] = rf_round_as(format, factors.first);
        s.second[k] = rf_round_as(format, factors.second);
        s.first[k] = s.fused ? s.first[k] : rf_round_as(format, s.first[k] * s.second[k]);
    }
    return add_up(&s, order_at(run->recipe->order), run->entry->count);
}

/* The other ending multiplies by a count's reciprocal, and takes one root of two squared norms. */
static double divide(const evaluation *run, double sum, double count) {
    const rf_float_format format = run->recipe->sums;
    count = rf_round_as(format, count);
    return rf_round_as(format, run->recipe->other_ending ? sum * rf_round_as(format, 1 / count)
                                                         : sum / count);
}

static double evaluate(const evaluation *run) {
    const rf_model *model = run->model;
    const rf_float_format format = run->recipe->sums;
    const double count = (double)run->entry->count;
    rf_means means = {0, 0};
    if (model->centred)
        means = (rf_means){
            divide(run, sum_of(run, RF_X, means), count),
            model->divisor == RF_BY_NORMS ? divide(run, sum_of(run, RF_Y, means), count) : 0};
    double value = sum_of(run, model->summand, means);
    if (model->divisor == RF_BY_COUNT)
        value = divide(run, value, count - (double)model->ddof);
    if (model->divisor == RF_BY_WEIGHTS)
        value = divide(run, value, sum_of(run, RF_Y, means));
    if (model->divisor == RF_BY_NORMS) {
        const double x = sum_of(run, RF_X_SQUARED, means), y = sum_of(run, RF_Y_SQUARED, means);
        const double norms = run->recipe->other_ending
                                 ? sqrt(rf_round_as(format, x * y))
                                 : rf_round_as(format, sqrt(x)) * rf_round_as(format, sqrt(y));
        value = rf_round_as(format, value / rf_round_as(format, norms));
    }
    value = model->root ? sqrt(value) : model->complement ? 1 - value : value;
    return rf_round_as(model->output, rf_round_as(format, value));
}

/* ---- Trying them ---- */

rf_status rf_try_recipe(const rf_examination *exam, const rf_recipe *recipe, bool *gives) {
    enum { MOST_THREADS = 1 << (WIDTHS - 1) };
    *gives = true;
    for (const rf_examined *it = exam->entries; *gives && it < exam->entries + exam->count; it++) {
        double *room = rf_allocate_pages((size_t)(4 * it->count + MOST_THREADS) * sizeof *room);
        if (!room)
            return rf_fail(RF_ERROR_MEMORY, "no memory for the terms of an entry");
        const evaluation run = {
            exam->model,
            it,
            recipe,
            {recipe->sums, false, room, room + it->count, room + 2 * it->count}};
        *gives = rf_are_alike(evaluate(&run), it->found);
        free(room);
        RF_TRY(rf_progress_poll(exam->checker->context));
    }
    return RF_OK;
}

rf_status rf_find_recipe(const rf_examination *exam, rf_float_format sums, rf_recipe *recipe,
                         bool *found) {
    const rf_model *model = exam->model;
    *found = false;
    if (!exam->has_terms || model->action != RF_ADDS || model->greatest)
        return RF_OK;
    const int fusings = 1 + rf_multiplies(model->summand),
              endings = 1 + (model->divisor != RF_BY_NOTHING);
    const int orders = model->running ? 1 : ORDERS;
    for (int n = 0; n < orders * fusings * endings && !*found; n++) {
        *recipe = (rf_recipe){n / fusings / endings, n % fusings, n / fusings % endings, sums};
        const order how = order_at(recipe->order);
        /* Threads that have nothing to add give the sums of fewer threads. */
        if (how.width < 2 * exam->checker->depth)
            RF_TRY(rf_try_recipe(exam, recipe, found));
    }
    return RF_OK;
}

rf_phrase rf_say_recipe(const rf_recipe *recipe) {
    static const char *const JOINS[] = {"a halving tree",
                                        "a tree in each warp and one over the warps",
                                        "a tree of neighbours", "a loop"};
    const order how = order_at(recipe->order);
    const double unit = recipe->sums.unit;
    const char *type = rf_type_word(unit == 0x1p-11   ? RF_F16
                                    : unit == 0x1p-8  ? RF_BF16
                                    : unit == 0x1p-24 ? RF_F32
                                                      : RF_F64);
    const char *fused = recipe->fused ? " with fused multiply-adds" : "";
    if (how.shape <= BACKWARD)
        return rf_say("a %s %s loop%s", how.shape == FORWARD ? "left-to-right" : "right-to-left",
                      type, fused);
    if (how.shape == NUMPYS)
        return rf_say("NumPy's pairwise %s sum%s", type, fused);
    if (how.shape == BLOCKS)
        return rf_say("an %s loop over trees of %" PRId64 " terms", type, how.width);
    if (!how.width)
        return rf_say("%s, in %s,", JOINS[how.joining], type);
    return rf_say("an %s sum by %" PRId64 " striding threads%s, joined by %s,", type, how.width,
                  fused, JOINS[how.joining]);
}
