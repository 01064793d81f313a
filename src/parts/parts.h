/* A search whose selection leaves most pairs out, done as smaller searches: among the allowed rows
 * alone, or set by set. docs/internals/selections.md describes it.
 *
 * A part keeps the order of each set's rows, so its ties and its matches go as in the whole. What
 * is left of the selection goes with it, for the engines to mask. */
#ifndef RF_PARTS_PARTS_H
#define RF_PARTS_PARTS_H

#include "core/context.h"
#include "parts/items.h"

/* What parts need done in the space of the job's data. */
typedef struct rf_mover {
    int64_t (*room)(rf_context *context, int64_t wanted);
    /* `pointer` is the address of any object pointer, which is NULL after a failure. */
    rf_status (*allocate)(rf_context *context, void *pointer, int64_t count, size_t size,
                          const char *purpose);
    void (*release)(rf_context *context, const void *memory);
    /* From the host, and to it. The host's own mover has neither. */
    rf_status (*upload)(rf_context *context, void *to, const void *from, size_t bytes);
    rf_status (*download)(rf_context *context, void *to, const void *from, size_t bytes);

    /* Counts the allowed rows and, unless they are more than `most`, allocates their list. */
    rf_status (*list_allowed)(rf_context *context, const uint8_t *allow, int64_t rows, int64_t most,
                              uint32_t **list, int64_t *count);
    /* The copy is one allocation, at its `data`. Only the host's mover takes CSR. */
    rf_status (*gather_rows)(rf_context *context, const rf_matrix *x, rf_row_list list,
                             rf_matrix *copy);
    rf_status (*gather_filters)(rf_context *context, const rf_gathered_filters *side);
    rf_status (*scatter_neighbours)(rf_context *context, const rf_part_neighbours *part);
} rf_mover;

extern const rf_mover rf_host_mover;

/* A back end, for data in one space. */
typedef struct rf_searcher {
    const rf_mover *mover;
    /* These mask, and divide nothing. */
    rf_status (*nearest)(rf_context *context, const rf_pairs_job *job);
    rf_status (*nearest_in_part)(rf_context *context, const rf_pairs_job *job);
    rf_status (*matches)(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                         void *user);
    /* If not NULL, it may find the neighbours in all small sets, and then says which those are. The
     * sets are in order of their keys, and they and the list of B's rows are on the host. The
     * results of other sets' rows are left unspecified. */
    rf_status (*nearest_in_sets)(rf_context *context, const rf_pairs_job *job, const rf_part *sets,
                                 int64_t count, const uint32_t *b_rows, rf_small_sets *taken);
    bool runs_on_any_thread; /* with a context of its own */

    /* Rough costs for a row of B, in reads of it: to be gathered, and to be searched at all. */
    double gathering, unprepared, prepared;
    double queries_per_read;
    /* Rough costs in terms of pairs: a call, and sorting one row of B by its key. */
    double call_terms, sorting_terms;
} rf_searcher;

/* Does the job, in parts if that should be faster. */
rf_status rf_nearest_in_parts(rf_context *context, const rf_searcher *searcher,
                              const rf_pairs_job *job);

/* Hands over the matches of the job's first rows, as far as parts should be faster, and takes those
 * rows out of it. That may be all or none. */
rf_status rf_matches_in_parts(rf_context *context, const rf_searcher *searcher, rf_pairs_job *job,
                              rf_match_fn receive, void *user);

/* As an rf_problem's `forced`, these have any selection divided, whatever the cost. With the
 * second, the parts take only the planner's engines. A forced engine gets the job undivided. */
#define RF_FORCE_SETS "sets"
#define RF_FORCE_PARTS "parts"

static inline bool rf_is_forced(const rf_context *context, const char *name) {
    return context->forced_engine && strcmp(context->forced_engine, name) == 0;
}

#endif
