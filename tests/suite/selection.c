/* Random filters for the all-pairs problems. */
#include "suite.h"

static int64_t rows_of_b(const problem *task) {
    return (task->b ? task->b : task->a)->view.rows;
}

static uint8_t *draw_allow(int64_t rows) {
    static const double SHARES[] = {0, 0.01, 0.1, 0.1, 0.5, 0.9, 0.9, 1};
    const double share = RANDOM_OF(SHARES);
    const bool in_runs = one_in(4);
    uint8_t *allow = allocate(rows, 1);
    for (int64_t j = 0; j < rows; j++)
        allow[j] = in_runs && j > 0 && !one_in(40) ? allow[j - 1]
                   : random_unit() < share         ? (uint8_t)random_between(1, UINT8_MAX)
                                                   : 0;
    return allow;
}

typedef enum key_order { SHUFFLED, SORTED, IN_RUNS, ONE_LARGE_SET, KEY_ORDERS } key_order;

/* Key n is n * step, so keys may differ in any of their bytes, and in sign. */
static int64_t *draw_keys(int64_t rows, int64_t sets, uint64_t step, key_order order) {
    int64_t *keys = allocate(rows, sizeof *keys);
    for (int64_t row = 0, n = 0; row < rows; row++) {
        if (order == SORTED)
            n = row * sets / rows;
        else if (order != IN_RUNS || one_in(rows / sets + 1))
            n = order == ONE_LARGE_SET && one_in(2) ? 0 : random_between(0, sets - 1);
        keys[row] = (int64_t)((uint64_t)n * step);
    }
    return keys;
}

static rf_key_pair draw_key_pair(const problem *task, int64_t *keys[2]) {
    const uint64_t steps[] = {1, 1, 1, UINT64_MAX, (uint64_t)1 << 32, random_bits()};
    const uint64_t step = RANDOM_OF(steps);
    const int64_t sets = one_in(2) ? random_between(1, 5) : 1 + draw_length(rows_of_b(task));
    const key_order order = (key_order)random_between(0, KEY_ORDERS - 1);
    keys[0] = draw_keys(task->a->view.rows, sets, step, one_in(4) ? SHUFFLED : order);
    keys[1] = task->b ? draw_keys(task->b->view.rows, sets, step, order) : NULL;
    return (rf_key_pair){keys[0], keys[1]};
}

static double *draw_cutoffs(const problem *task) {
    const double usual[] = {cutoff_among_scores(task), cutoff_among_scores(task)};
    const double rare[] = {rf_nan(), rf_infinity(), -rf_infinity(), -0.0, usual[0] * (1 + 0x1p-30)};
    double *cutoffs = allocate(task->a->view.rows, sizeof *cutoffs);
    for (int64_t i = 0; i < task->a->view.rows; i++)
        cutoffs[i] = one_in(8) ? RANDOM_OF(rare) : RANDOM_OF(usual);
    return cutoffs;
}

void draw_selection(problem *task, selection *drawn) {
    enum { ALLOW = 1, WITHIN = 2, ACROSS = 4, CUTOFFS = 8 };
    const int64_t kinds = one_in(2) ? 1 << random_between(0, 3) : random_between(1, 15);
    *drawn = (selection){0};
    if (kinds & ALLOW)
        drawn->filters.allow = drawn->allow = draw_allow(rows_of_b(task));
    if (kinds & WITHIN)
        drawn->filters.within = draw_key_pair(task, drawn->keys[0]);
    if (kinds & ACROSS)
        drawn->filters.across = draw_key_pair(task, drawn->keys[1]);
    if (kinds & CUTOFFS)
        drawn->filters.cutoffs = drawn->cutoffs = draw_cutoffs(task);
    task->pairs.has_cutoff = !drawn->cutoffs && (task->pairs.has_cutoff || task->op != NEAREST);
    task->pairs.filters = &drawn->filters;
}

void free_selection(selection *drawn) {
    unplace_selection(RF_HOST, drawn);
}

static void *place_items(rf_space space, const void *items, int64_t count, size_t size) {
    return items ? place_bytes(space, items, (size_t)count * size) : NULL;
}

selection place_selection(rf_space space, const problem *task) {
    const rf_filters from = task->pairs.filters ? *task->pairs.filters : (rf_filters){0};
    const int64_t a = task->a->view.rows, b = rows_of_b(task);
    selection copy = {
        .allow = place_items(space, from.allow, b, 1),
        .keys = {{place_items(space, from.within.a, a, 8), place_items(space, from.within.b, b, 8)},
                 {place_items(space, from.across.a, a, 8),
                  place_items(space, from.across.b, b, 8)}},
        .cutoffs = place_items(space, from.cutoffs, a, 8)};
    copy.filters = (rf_filters){.allow = copy.allow,
                                .within = {copy.keys[0][0], copy.keys[0][1]},
                                .across = {copy.keys[1][0], copy.keys[1][1]},
                                .cutoffs = copy.cutoffs};
    return copy;
}

void unplace_selection(rf_space space, selection *copy) {
    void *arrays[] = {copy->allow,      copy->keys[0][0], copy->keys[0][1],
                      copy->keys[1][0], copy->keys[1][1], copy->cutoffs};
    for (int n = 0; n < COUNT_OF(arrays); n++)
        free_placed(space, arrays[n]);
}
