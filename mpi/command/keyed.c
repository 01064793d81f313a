/* Reductions by key across ranks. A result may draw on any row, so every rank reads all of them,
 * and computes some of the results whole: those of a run of groups with about its share of the
 * rows, or those of some columns if the groups are few. Nothing has to be merged. */
#include "calls.h"
#include "share.h"

enum { GROUPS_PER_RANK = 4 }; /* with fewer, shares of them would be uneven */

typedef struct keyed_call {
    rf_context *context;
    rf_reduction kind;
    const rf_matrix *x;
    const rf_reduce_options *options;
    const int64_t *keys;
    int64_t groups, size; /* of a value */
    char *values;
    int64_t *indices;
} keyed_call;

/* Writes the results of a part of the call from place `first` on. */
static rf_status reduce_part(const keyed_call *call, const rf_matrix *x,
                             const rf_reduce_options *options, int64_t first) {
    return rf_reduce(call->context, call->kind, x, options,
                     call->values ? call->values + first * call->size : NULL,
                     call->indices ? call->indices + first : NULL);
}

static void collect(const keyed_call *call, interval results) {
    if (call->values)
        communicator_collect(call->values, results, call->size);
    if (call->indices)
        communicator_collect(call->indices, results, sizeof *call->indices);
}

/* ---- By groups ---- */

/* A group belongs to the rank whose share its middle row would be in, if rows were sorted. */
static rf_status find_own_groups(const keyed_call *call, interval *own) {
    RF_RELEASED int64_t *counts = rf_allocate(call->context, call->groups, sizeof *counts, "keys");
    if (!counts)
        return RF_ERROR_MEMORY;
    memset(counts, 0, (size_t)call->groups * sizeof *counts);
    for (int64_t row = 0; row < call->x->rows; row++)
        counts[call->keys[row]]++;
    const interval rows = part_of((interval){0, call->x->rows}, communicator.rank);
    for (int64_t group = 0, before = 0; group < call->groups; before += counts[group++]) {
        const int64_t middle = rf_min(before + counts[group] / 2, call->x->rows - 1);
        own->first += middle < rows.first;
        own->count += middle >= rows.first && middle < end_of(rows);
    }
    return RF_OK;
}

static rf_status reduce_own_groups(const keyed_call *call, interval *own) {
    RF_TRY(find_own_groups(call, own));
    if (own->count == 0)
        return RF_OK;
    const int64_t rows = call->x->rows;
    RF_RELEASED int64_t *mine = rf_allocate(call->context, rows, sizeof *mine, "keys");
    if (!mine)
        return RF_ERROR_MEMORY;
    for (int64_t row = 0; row < rows; row++) {
        const int64_t key = call->keys[row] - own->first;
        mine[row] = key >= 0 && key < own->count ? key : -1;
    }
    const rf_keys keys = {RF_I64, .data = mine, .count = rows, .groups = own->count};
    rf_reduce_options options = *call->options;
    options.keys = &keys;
    return reduce_part(call, call->x, &options, own->first * call->x->cols);
}

/* ---- By columns ---- */

/* The results come packed, and each group's then move up to their places. */
static void spread_groups(const keyed_call *call, void *results, int64_t size, interval own) {
    for (int64_t group = call->groups - 1; results && group >= 0; group--)
        memmove((char *)results + (group * call->x->cols + own.first) * size,
                (char *)results + group * own.count * size, (size_t)(own.count * size));
}

static rf_status reduce_own_columns(const keyed_call *call, interval own) {
    const rf_matrix part = dense_columns(call->x, own);
    share_need(&part);
    RF_TRY(reduce_part(call, &part, call->options, 0));
    spread_groups(call, call->values, call->size, own);
    spread_groups(call, call->indices, sizeof *call->indices, own);
    return RF_OK;
}

/* NOLINTBEGIN(readability-non-const-parameter): `indices` is written through the call */
rf_status shared_reduce_by_key(rf_context *context, rf_reduction kind, const rf_matrix *x,
                               const rf_reduce_options *options, void *values, int64_t *indices) {
    const rf_keys *keys = options->keys;
    const rf_type weights = options->weights ? options->weights->type : x->type;
    const rf_type type =
        options->type ? options->type : rf_result_type(x, &(rf_matrix){.type = weights});
    const keyed_call call = {context,
                             kind,
                             x,
                             options,
                             keys->data,
                             keys->groups,
                             rf_type_size(type),
                             values,
                             kind >= RF_ARGMIN ? indices : NULL};
    const bool by_columns = keys->groups < (int64_t)GROUPS_PER_RANK * communicator.size &&
                            x->cols >= communicator.size && !rf_is_sparse(x) && !options->weights;
    interval own = by_columns ? part_of((interval){0, x->cols}, communicator.rank) : (interval){0};
    if (!by_columns && !rf_is_sparse(x))
        share_need(x);
    const rf_status status =
        by_columns ? reduce_own_columns(&call, own) : reduce_own_groups(&call, &own);
    /* One process's message names the result that overflows, and its memory holds no more keys. */
    if (communicator_total(status == RF_ERROR_OVERFLOW || status == RF_ERROR_MEMORY))
        return reduce_on_root(context, kind, x, options, values, indices);
    RF_TRY(communicator_agree(status));
    for (int64_t group = 0; by_columns && group < keys->groups; group++)
        collect(&call, (interval){group * x->cols + own.first, own.count});
    if (!by_columns)
        collect(&call, (interval){own.first * x->cols, own.count * x->cols});
    return RF_OK;
}
/* NOLINTEND(readability-non-const-parameter) */
