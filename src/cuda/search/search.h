/* One call of pairs, matches or nearest.
 *
 * The loops, from the outside in: rounds of some rows of A; panels of B, as large as memory allows;
 * and launches over some tiles of a panel. An engine appends the pairs that it cannot reject to a
 * list. A pair there is closed if its value is rounded, and open if it must still be refined.
 *
 * After each launch the host reads the list's counts. If the list overflowed, it tries again with
 * fewer tiles or rows. If too many pairs are open, the round starts again on a sharper
 * plan: see sharpening.h. Otherwise the sink takes the list. */
#ifndef RF_CUDA_SEARCH_SEARCH_H
#define RF_CUDA_SEARCH_SEARCH_H

#include "cuda/search/engine.h"
#include "cuda/search/kernels/lists.h"
#include "parts/parts.h"

/* A launch is kept to about 40 ms, so that progress is reported and cancelling is prompt. */
#define RF_LAUNCH_CYCLES 0x1p26

/* A prepared base. If all of B did not fit, its plan has no engine and it holds nothing. Rows that
 * were added since are in no panel. */
typedef struct rf_cuda_base {
    rf_cuda_plan plan;
    rf_owned_panel held;
    rf_matrix mirror; /* of dense rows on the host. It has room for added ones */
} rf_cuda_base;

/* A copy on the device of what a selection on the host says of some rows of one matrix. */
typedef struct rf_selection_copy {
    int64_t first, rows;
    char *memory;
} rf_selection_copy;

typedef struct rf_cuda_search {
    rf_context *context;
    const struct rf_sink_steps *steps;
    void *state;      /* the sink's own */
    rf_pairs_job job; /* with a base's copy on the device in place of B on the host */
    const rf_cuda_base *base;
    rf_space space; /* of the result */
    bool has_arena;
    bool inner; /* it is a step of another search, which counts the progress */

    /* Bytes for both panels, and for one launch. */
    int64_t panel_room, scratch;
    int64_t round_rows; /* the most in a round */
    rf_cuda_plan plan;
    rf_plan next;               /* to change to, if too many pairs are open */
    rf_matrix dense_a, dense_b; /* copies of CSR, which `job` then has in their place */
    rf_owned_panel a, b;
    rf_selection_copy a_selection, b_selection;
    rf_search_params params;
    int64_t reported; /* progress */

    /* Within the round. */
    int64_t tiles_seen;
    bool counts_cleared;   /* on the device, for the next launch */
    bool list_kept;        /* the list is not emptied between launches */
    rf_list_counts counts; /* after the latest launch; upper bounds, if it was not waited for */
    double refined;        /* by the launch before it, or 0 */
    int64_t listed;        /* entries from before it */
    bool counts_read;      /* else they are only upper bounds */
} rf_cuda_search;

/* What a sink does at each stage. Any but `take` may be NULL. */
typedef struct rf_sink_steps {
    rf_status (*begin_round)(rf_cuda_search *search);
    /* May shorten the launch, by lowering params.places, and set where its results go. */
    void (*before_launch)(rf_cuda_search *search);
    /* Follows a launch that has filled the bound matrix, and counts the open pairs that it refines.
     */
    rf_status (*read_bounds)(rf_cuda_search *search);
    rf_status (*take)(rf_cuda_search *search);
    rf_status (*end_round)(rf_cuda_search *search);
} rf_sink_steps;

/* rf_cutoff_entry, for rows that have no cut-off of their own. */
static inline rf_entry rf_common_cutoff(const rf_pairs_job *job) {
    return rf_entry_of(job->has_cutoff ? rf_score(job->metric, job->cutoff) : -rf_infinity(), 0,
                       RF_NO_INDEX, false);
}

/* ---- search.c: open, run, close. After opening, a sink may take from `panel_room`. ---- */

/* Checks the indices and sizes the list, for `per_row` entries from each row of a round. With 0,
 * there will be no list. */
rf_status rf_search_open(rf_cuda_search *search, rf_context *context, const rf_pairs_job *job,
                         rf_goal goal, int64_t per_row);
/* Its problem, whose limits so far hold only the memory. */
rf_problem rf_search_problem(const rf_cuda_search *search);
/* Sets the plan, from all engines but those whose bits are in `ruled_out`. */
rf_status rf_search_choose(rf_cuda_search *search, unsigned ruled_out);
/* Chooses a plan if there is none yet. It stops early if that is sharpened to an engine that finds
 * neighbours itself. */
rf_status rf_search_run(rf_cuda_search *search, const rf_sink_steps *steps, void *state);
/* The first does nothing if rf_search_run has begun. The second says that so many rows of A are
 * done, and polls for cancelling. Work that is done again is not counted again. */
void rf_search_begin_progress(rf_cuda_search *search);
rf_status rf_search_report(rf_cuda_search *search, double rows);
/* Passes `status` on. It must follow rf_search_open even if that failed. */
rf_status rf_search_close(rf_cuda_search *search, rf_status status);

/* ---- densify.c ---- */

/* May put dense copies in place of the job's CSR matrices. */
rf_status rf_densify_rows(rf_cuda_search *search);

/* ---- matches.c and nearest.c ---- */

/* The entries of pairs.h as one search, which masks any selection. */
rf_status rf_cuda_matches_undivided(rf_context *context, const rf_pairs_job *job,
                                    rf_match_fn receive, void *user);
rf_status rf_cuda_matches_into_undivided(rf_context *context, const rf_pairs_job *job,
                                         rf_match_room_fn room, void *user, int64_t *delivered);
rf_status rf_cuda_nearest_undivided(rf_context *context, const rf_pairs_job *job);

/* ---- base.c ---- */

/* Puts a base's copy on the device in place of `b` on the host, if it can hold all of the rows. */
rf_status rf_use_copy_of_base(rf_context *context, const rf_cuda_base *base, rf_matrix *b);

/* ---- nearest.c ---- */

/* Finds the neighbours for a job that is a step of another search, by any engine but its plan's. */
rf_status rf_nearest_within(rf_context *context, const rf_plan *outer, const rf_pairs_job *job);

/* ---- matrix.c ---- */

/* Fills the matrix of a job on the device that is a step of another search. */
rf_status rf_matrix_within(rf_context *context, const rf_pairs_job *job);

/* ---- choose.c ---- */

/* Completes the limits of a problem, which so far hold only the memory. */
rf_problem rf_with_limits(const rf_context *context, const rf_pairs_job *job, rf_problem problem);

/* Completes all of such a problem, and asks the planner. A `densified` B counts as full: a sample
 * would find its zeros, and index them again. */
rf_status rf_cuda_choose(rf_context *context, const rf_pairs_job *job, rf_problem problem,
                         bool densified, rf_cuda_plan *plan);

/* ---- selection.c ---- */

/* Gives the round a selection that kernels can read, for its own rows and these of B. */
rf_status rf_place_selection(rf_cuda_search *search, rf_pairs_job *round, int64_t first,
                             int64_t rows);

/* Follows a launch that has filled the bound matrix. It decides only time. */
rf_status rf_mask_bounds(rf_context *context, const rf_search_params *params);

/* Makes the job's matrix, which was filled as if there were no selection, obey it. */
rf_status rf_select_entries(rf_context *context, const rf_pairs_job *job);

/* ---- maxima.c and sets.c ---- */

/* As an rf_searcher has them. */
rf_status rf_cuda_nearest_in_part(rf_context *context, const rf_pairs_job *job);
rf_status rf_cuda_nearest_in_sets(rf_context *context, const rf_pairs_job *job, const rf_part *sets,
                                  int64_t count, const uint32_t *b_rows, rf_small_sets *taken);

/* ---- overlap.c ---- */

/* Sets the problem's `reads`, if both matrices are CSR and a search repays the sample. */
rf_status rf_sample_overlap(rf_context *context, const rf_pairs_job *job, rf_problem *problem);

/* ---- pilot.c ---- */

/* Sharpens the plan of a large search for neighbours, as far as samples of its rows call for. */
rf_status rf_run_pilots(rf_cuda_search *search);

/* ---- long_rows.c ---- */

/* If rows are very long, closes some open entries among these places of the launch's bound matrix,
 * counted without its padding, or else of the list. */
rf_status rf_refine_long_rows(rf_cuda_search *search, int64_t from, int64_t to);

/* ---- list.c ---- */

/* Refines the latest launch's open entries. */
rf_status rf_refine_list(rf_cuda_search *search);

/* Runs a prefix sum. It may overwrite `grouped`. */
rf_status rf_place_counts(rf_cuda_search *search, rf_counts_arguments counts);

/* Copies the list to `grouped`, by row. */
rf_status rf_group_rows(rf_cuda_search *search);

/* Brings entries to the host, and calls `use` on each batch, which starts at entry `first`. A batch
 * has at most `batch` entries. */
typedef rf_status (*rf_entries_fn)(rf_cuda_search *search, const rf_entry *entries, int64_t first,
                                   int64_t count);
rf_status rf_fetch_entries(rf_cuda_search *search, const rf_entry *entries, int64_t count,
                           int64_t batch, rf_entries_fn use);

/* A good length for those batches. */
int64_t rf_host_batch(const rf_context *context, int64_t most);

#endif
