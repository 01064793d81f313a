/* Choosing an engine, for both devices. The planner is a pure function of a problem's shape, its
 * row statistics and the device's limits. */
#ifndef RF_SEARCH_PLANNER_H
#define RF_SEARCH_PLANNER_H

#include "core/job.h"
#include "search/engine.h"

/* The job's shape. The caller adds the statistics, the limits and what is prepared or forced. */
rf_problem rf_problem_of(const rf_pairs_job *job, rf_goal goal);

/* `engines` is a device's table. It ends with NULL, and starts with the direct engine, which serves
 * every problem. */
rf_plan rf_plan_search(const rf_engine *const *engines, const rf_problem *problem);

/* The plan to change to when this one's bounds leave too many pairs open. False if there is none
 * that fits. A forced engine is never left. */
bool rf_plan_sharper(const rf_plan *plan, rf_plan *sharper);

/* How many rows may follow the prepared ones of a base before it is prepared again. */
static inline int64_t rf_most_added_rows(int64_t prepared_rows) {
    return prepared_rows / 8;
}

/* Whether another engine serves the plan's problem, and fits. */
bool rf_can_run(const rf_engine *engine, const rf_plan *plan);

#endif
