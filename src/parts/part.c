/* A part as a job of its own: its rows, and what is left of the selection. */
#include "parts/division.h"

/* The most that a row has in a copy of the filters, and in a list of neighbours for each rank. */
enum { FILTER_BYTES = 3 * sizeof(int64_t), NEIGHBOUR_BYTES = 16, BLOCK_BYTES = 256 };

static bool needs_copy(const rf_matrix *x, rf_row_list list) {
    return list.rows || (rf_is_sparse(x) && list.count < x->rows);
}

static double side_bytes(const rf_matrix *x, rf_row_list list) {
    double bytes = (double)list.count * FILTER_BYTES + 3 * BLOCK_BYTES;
    if (!needs_copy(x, list))
        return bytes;
    if (!rf_is_sparse(x))
        return bytes + (double)list.count * (double)(x->cols * rf_type_size(x->type));
    for (int64_t n = 0; n < list.count; n++) {
        const int64_t row = rf_listed_row(list, n);
        bytes += (double)(2 * (rf_row_start(x, row + 1) - rf_row_start(x, row)) + 1) * sizeof row;
    }
    return bytes;
}

/* Then the part is a matrix with itself. */
static bool has_one_side(const rf_division *division, rf_part part) {
    return division->a_is_b && part.a_first == part.b_first && part.a_count == part.b_count;
}

double rf_part_bytes(const rf_division *division, rf_part part) {
    const rf_pairs_job *job = &division->job;
    const rf_row_list a = rf_rows_of_a(division, part);
    const double neighbours = job->indices && a.rows ? (double)a.count * (double)job->stride : 0;
    return side_bytes(&job->a, a) + neighbours * NEIGHBOUR_BYTES +
           side_bytes(&job->b, rf_rows_of_b(division, part));
}

static rf_status take_rows(rf_context *context, const rf_mover *mover, rf_row_list list,
                           rf_matrix *x, const void **block) {
    const rf_matrix whole = *x;
    if (!needs_copy(x, list)) {
        *x = rf_is_sparse(x) ? whole : rf_some_rows(x, list.first, list.count);
        return RF_OK;
    }
    *x = (rf_matrix){0};
    const rf_status status = mover->gather_rows(context, &whole, list, x);
    *block = x->data;
    return status;
}

/* With `numbered`, rows get keys for `across` if they have none. */
static rf_status take_filters(rf_context *context, const rf_mover *mover, bool numbered,
                              rf_gathered_filters *side, const void **block) {
    const bool across = side->across || numbered;
    if (!side->within && !across && !side->cutoffs && !side->allow)
        return RF_OK;
    const int64_t count = side->list.count;
    int64_t *words;
    RF_TRY(mover->allocate(context, &words, count, FILTER_BYTES, "the filters"));
    *block = words;
    side->within_copy = side->within ? words : NULL;
    side->across_copy = across ? words + count : NULL;
    side->cutoffs_copy = side->cutoffs ? (double *)(words + 2 * count) : NULL;
    side->allow_copy = side->allow ? (uint8_t *)(words + 2 * count) : NULL;
    return mover->gather_filters(context, side);
}

rf_status rf_open_part(rf_context *context, const rf_division *division, rf_part part,
                       rf_part_job *opened) {
    const rf_mover *mover = division->searcher->mover;
    *opened = (rf_part_job){
        division->job, rf_rows_of_a(division, part), rf_rows_of_b(division, part), {0}};
    if (mover->upload) {
        opened->a.rows = division->placed[division->a_is_b];
        opened->b.rows = division->placed[1];
    }
    if (part.b_count == 0)
        return RF_OK;

    rf_pairs_job *job = &opened->job;
    job->self = has_one_side(division, part);
    job->prepared = NULL;
    job->first_row = 0;
    job->row_count = part.a_count;
    RF_TRY(take_rows(context, mover, opened->b, &job->b, &opened->blocks[0]));
    if (job->self)
        job->a = job->b;
    else
        RF_TRY(take_rows(context, mover, opened->a, &job->a, &opened->blocks[1]));

    /* A row is not its own neighbour. Any keys for `across` see to that. */
    const bool numbered = division->job.self && !job->self && job->indices;
    const rf_filters *all = &division->job.filters;
    const rf_key_pair within = part.is_one_set ? (rf_key_pair){0} : all->within;
    rf_gathered_filters a = {opened->a, within.a, all->across.a, .cutoffs = all->cutoffs};
    rf_gathered_filters b = {opened->b, within.b, all->across.b,
                             .allow = division->by_sets ? all->allow : NULL};
    RF_TRY(take_filters(context, mover, numbered, &a, &opened->blocks[2]));
    RF_TRY(take_filters(context, mover, numbered, &b, &opened->blocks[3]));
    job->filters = (rf_filters){.allow = b.allow_copy,
                                .within = {a.within_copy, b.within_copy},
                                .across = {a.across_copy, b.across_copy},
                                .cutoffs = a.cutoffs_copy};
    return RF_OK;
}

void rf_close_part(rf_context *context, const rf_division *division, rf_part_job *opened) {
    for (size_t n = 0; n < sizeof opened->blocks / sizeof *opened->blocks; n++)
        division->searcher->mover->release(context, opened->blocks[n]);
}
