/* k-means, written once for every back end on top of its searches and its means by key.
 * docs/internals/kmeans.md has the method. */
#ifndef RF_KMEANS_KMEANS_H
#define RF_KMEANS_KMEANS_H

#include "core/context.h"
#include "kmeans/tasks.h"

enum { RF_DEFAULT_KMEANS_STEPS = 100 };

/* A call after validation. */
typedef struct rf_kmeans_job {
    rf_type type;
    rf_matrix x, init; /* `init` has no rows if the start is drawn */
    int64_t k, max_steps;
    uint64_t seed;
    bool skip_distances;
    rf_clusters *clusters;
} rf_kmeans_job;

typedef struct rf_kmeans_run {
    rf_context *context;
    const rf_backend *backend;
    const struct rf_kmeans_steps *steps; /* those of the data's space */
    rf_kmeans_job job;
    /* The caller's progress function, and the part of the whole that the current search is. */
    rf_progress_fn progress;
    void *progress_user;
    double stage_start, stage_span, reported;
} rf_kmeans_run;

/* What differs between data on the host and on a device. */
typedef struct rf_kmeans_steps {
    /* As rf_cuda_allocate, rf_cuda_free and rf_cuda_room. */
    rf_status (*allocate)(rf_context *context, void *pointer, int64_t count, size_t size,
                          const char *purpose);
    void (*release)(rf_context *context, const void *memory);
    int64_t (*room)(rf_context *context, int64_t wanted);
    /* Copies to the host, and from it. */
    rf_status (*fetch)(rf_context *context, void *host, const void *from, size_t bytes);
    rf_status (*put)(rf_context *context, void *to, const void *host, size_t bytes);
    rf_status (*set)(rf_context *context, void *memory, int byte, size_t bytes);
    /* It waits only if `findings` is not NULL. */
    rf_status (*run)(rf_context *context, const rf_kmeans_task *task, rf_findings *findings);
    /* A labeller finds the indices of a search of all rows, faster than the back end because it
     * leaves the values out and keeps what it can between steps, such as the last step's indices.
     * Opening may decline, and leave `state` NULL. Otherwise it must be closed, even after a
     * failure. */
    rf_status (*open_labeller)(rf_context *context, const rf_pairs_job *job, void **state);
    rf_status (*label)(rf_context *context, void *state, const rf_pairs_job *job);
    /* Unless NULL, it may write centres whose stamp is `step`, and clear their stamps. It sets
     * `all_moved` if that leaves none. */
    rf_status (*move)(void *state, const int64_t *labels, int64_t *stamps, int64_t step,
                      bool *all_moved);
    void (*close_labeller)(rf_context *context, void *state);
    /* Runs the whole job with its data on the GPU, unless that is host data with no room there. */
    rf_status (*run_on_gpu)(rf_kmeans_run *run, bool *done);
} rf_kmeans_steps;

extern const rf_kmeans_steps rf_host_kmeans_steps, rf_cuda_kmeans_steps;

/* Working memory in the data's space, which is released when its scope is left. */
typedef struct rf_kmeans_array {
    const rf_kmeans_run *run;
    void *memory;
} rf_kmeans_array;

static inline void rf_release_kmeans_array(const rf_kmeans_array *array) {
    array->run->steps->release(array->run->context, array->memory);
}

#define RF_KMEANS_ARRAY(name, owner, count, size, purpose)                                         \
    RF_SCOPED(rf_release_kmeans_array) rf_kmeans_array name = {owner, NULL};                       \
    RF_TRY((owner)->steps->allocate((owner)->context, &(name).memory, count, (size_t)(size),       \
                                    purpose))

/* ---- lloyd.c ---- */

rf_status rf_run_kmeans(rf_kmeans_run *run);

/* ---- start.c ---- */

/* Writes the first centres. It may overwrite the labels. */
rf_status rf_start_centres(rf_kmeans_run *run);

/* ---- passes.c ---- */

/* A view of `count` centres from `first` on. */
rf_matrix rf_some_centres(const rf_kmeans_run *run, int64_t first, int64_t count);

/* The search of all rows for their nearest among `centres`, with no place for its results yet. */
rf_pairs_job rf_search_among(const rf_kmeans_run *run, const rf_matrix *centres);

/* The work that follows is this part of the call's. */
void rf_begin_stage(rf_kmeans_run *run, double start, double span);

/* Gets a search's results for rows from job->first_row on. */
typedef rf_status (*rf_pass_fn)(rf_kmeans_run *run, const rf_pairs_job *job, void *user);

/* Finds each row's nearest among `centres`, as many rows at a time as there is room for. The
 * distances go to `distances` unless that is NULL. */
rf_status rf_pass_over_rows(rf_kmeans_run *run, const rf_matrix *centres, void *distances,
                            rf_pass_fn use, void *user);

/* Runs a task with an item for each of the job's rows, and refuses one that is not finite. */
rf_status rf_run_on_rows(rf_kmeans_run *run, const rf_pairs_job *job, rf_kmeans_task task,
                         int64_t *changes);

#endif
