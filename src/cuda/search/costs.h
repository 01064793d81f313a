/* What whole calls on dense rows take, in cycles of each multiprocessor, for the engines that
 * choose among one another by it. The constants are fitted to an H200's times on `make sweep`,
 * Python's call included, and four in five estimates are within 40%. */
#ifndef RF_CUDA_SEARCH_COSTS_H
#define RF_CUDA_SEARCH_COSTS_H

#include "cuda/search/engine.h"

/* What any call takes, with the waits for the length of a list of matches. */
static inline double rf_call_cycles(const rf_problem *problem) {
    return problem->goal == RF_GOAL_MATCHES ? 155000 : 100000;
}

/* Each is infinite if the engine does not serve the problem. */
double rf_dots_cycles(const rf_plan *plan);
double rf_doubled_dots_cycles(const rf_plan *plan);
double rf_blocked_cycles(const rf_plan *plan);
double rf_ranked_cycles(const rf_plan *plan);
double rf_argmin_cycles(const rf_plan *plan);
double rf_tree_cycles(const rf_plan *plan);

/* The least of the first four, which take rows as they are stored. */
double rf_unpacked_cycles(const rf_plan *plan);

/* The bid of one of those, which takes `cycles`. */
rf_bid rf_unpacked_bid(rf_plan *plan, double cycles);

/* These pack them first. The last is that of whichever would be taken, or of the assign engine. */
double rf_filter_cycles(const rf_plan *plan);
double rf_tiles_cycles(const rf_plan *plan);
double rf_staged_cycles(const rf_plan *plan);
double rf_packed_cycles(const rf_plan *plan);

/* For so many `few` rows, which take so many `lanes` for each other row, of so many `entries`; and
 * for whichever engine would take the CSR otherwise. */
double rf_sparse_dots_cycles(const rf_plan *plan, double few, double lanes, double entries);
double rf_other_sparse_cycles(const rf_plan *plan);

/* Whether a search should take a filter rather than the tiles. */
bool rf_prefers_filter(const rf_plan *plan);

/* Of one pair, with the usual moduli. */
double rf_residues_pair_cycles(const rf_plan *plan);

/* Refining every pair in double-double. */
double rf_refining_cycles(const rf_plan *plan);

#endif
