/* Nearest among rows that repeat: one row of each class is searched, and the results are expanded.
 *
 * Classes rank by value and then by first row, and no row ranks before the first of its class. So a
 * query's k nearest rows are in its k nearest classes. In a search of a matrix with itself, they
 * are in the k nearest other classes, or in its own. */
#include "cpu/cpu.h"
#include "cpu/search/distinct.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

#define OFFER_CYCLES 150.0

typedef struct expansion {
    rf_cpu_sink *sink;
    rf_distinct queries, base; /* either may be zeroed */
    rf_pairs_job classes;
    void *own_values; /* of each class with itself, if `classes` is a search of one matrix */
} expansion;

/* Offers the rows of a class until one is too far. Gives whether the next class may be wanted. */
static bool offer_class(const expansion *work, int64_t i, int64_t class, double value) {
    rf_cpu_sink *sink = work->sink;
    const rf_metric metric = sink->job->metric;
    const rf_distinct *base = &work->base;
    if (!rf_passes(metric, value, sink->threshold(sink, i, 0)))
        return false;
    int64_t j = base->copy ? base->first[class] : class;
    while (j >= 0 && rf_passes(metric, value, sink->offer(sink, 0, i, j, value, j + 1)))
        j = base->copy ? base->next[j] : -1;
    return true;
}

static void expand_rows(void *argument, rf_range rows) {
    const expansion *work = argument;
    const rf_pairs_job *classes = &work->classes;
    const rf_distinct *queries = classes->self ? &work->base : &work->queries;
    for (int64_t i = rows.first; i < rows.end; i++) {
        const int64_t r = i - work->sink->job->first_row;
        const int64_t own = queries->copy ? queries->class_of[r] : r;
        if (classes->self)
            offer_class(work, i, own, rf_load(work->own_values, classes->type, own));
        for (int64_t place = own * classes->stride; place < (own + 1) * classes->stride; place++)
            if (classes->indices[place] < 0 ||
                !offer_class(work, i, classes->indices[place],
                             rf_load(classes->values, classes->type, place)))
                break;
    }
}

static rf_pairs_job job_for_classes(const expansion *work) {
    const rf_pairs_job *job = work->sink->job;
    rf_pairs_job classes = *job;
    classes.self = rf_is_square(job);
    if (work->base.copy) {
        classes.b = work->base.matrix;
        classes.prepared = NULL;
    }
    if (classes.self || work->queries.copy) {
        classes.a = classes.self ? classes.b : work->queries.matrix;
        classes.first_row = 0;
        classes.row_count = classes.a.rows;
    }
    /* A row of a window meets itself as it does any other, and may take up a place. */
    classes.stride = rf_min(work->sink->keeps + (job->self && !classes.self), classes.b.rows);
    return classes;
}

static void lay_out(expansion *work, rf_arena *arena) {
    rf_pairs_job *classes = &work->classes;
    const size_t size = (size_t)rf_type_size(classes->type);
    classes->indices = rf_place(arena, classes->row_count * classes->stride, sizeof(int64_t));
    classes->values = rf_place(arena, classes->row_count * classes->stride, size);
    work->own_values = rf_place(arena, classes->self ? classes->row_count : 0, size);
}

static rf_status search_classes(rf_context *context, expansion *work, bool *done) {
    const rf_pairs_job *classes = &work->classes;
    work->classes = job_for_classes(work);
    rf_arena size = {0};
    lay_out(work, &size);
    if (size.bytes > rf_budget_room(&context->host_memory, RF_TOO_LARGE) / 2)
        return RF_OK;
    void *memory = rf_allocate(context, size.bytes, 1, "the distinct rows' neighbours");
    if (!memory)
        return RF_ERROR_MEMORY;
    lay_out(work, &(rf_arena){memory, 0});
    rf_status status = RF_OK;
    if (classes->self)
        status = rf_cpu_refine_paired(context, &(rf_paired_job){classes->metric, classes->type,
                                                                classes->a, classes->a,
                                                                classes->a.rows, work->own_values});
    if (status == RF_OK)
        status = rf_cpu_nearest_of_all(context, classes);
    if (status == RF_OK)
        status = work->sink->start(work->sink);
    if (status == RF_OK)
        status = rf_for_rows(context, rf_window(work->sink->job),
                             OFFER_CYCLES * (double)work->sink->keeps, expand_rows, work);
    rf_release(context, memory);
    *done = true;
    return status;
}

rf_status rf_search_repeats(rf_context *context, rf_cpu_sink *sink) {
    const rf_pairs_job *job = sink->job;
    expansion work = {.sink = sink};
    rf_status status = RF_OK;
    bool done = false;
    /* Expanding the classes offers every neighbour, which for many takes longer than all pairs. */
    if (!rf_is_sparse(&job->b) &&
        OFFER_CYCLES * (double)sink->keeps >
            (double)job->b.rows * (15 + (job->b.type == RF_F64 ? 0.8 : 0.2) * (double)job->b.cols))
        return rf_cpu_search_all(context, sink);
    if (!job->prepared || rf_is_square(job))
        status = rf_find_distinct(context, &job->b, (rf_range){0, job->b.rows}, job->row_count,
                                  &work.base);
    if (status == RF_OK && !rf_is_square(job))
        status =
            rf_find_distinct(context, &job->a, rf_window(job),
                             work.base.copy ? work.base.matrix.rows : job->b.rows, &work.queries);
    if (status == RF_OK && (work.base.copy || work.queries.copy))
        status = search_classes(context, &work, &done);
    rf_release_distinct(context, &work.base);
    rf_release_distinct(context, &work.queries);
    return status != RF_OK || done ? status : rf_cpu_search_all(context, sink);
}
