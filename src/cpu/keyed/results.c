/* From a table to the output. */
#include "cpu/keyed/keyed.h"
#include "keyed/extremes.h"
#include "keyed/sums.h"

enum { BATCH = 256 };

static void add_census(const rf_keyed_job *job, const rf_keyed_table *table,
                       const rf_keyed_table *census, int64_t first, int64_t end) {
    for (int64_t cell = first; cell < end; cell++)
        rf_add_census(
            rf_cell_of(table->words + cell, table->plane),
            rf_cell_of(census->words + table->first_group + cell / table->pitch, census->plane),
            job);
}

void rf_store_table(const rf_keyed_kernels *kernels, const rf_keyed_job *job,
                    const rf_keyed_table *table, const rf_keyed_table *census, int64_t first,
                    int64_t end, rf_keyed_outcomes *outcomes) {
    const bool extreme = rf_is_extreme(job->reduction), floating = !extreme && job->type != RF_I64;
    if (census->words && !extreme)
        add_census(job, table, census, first, end);
    double values[BATCH];
    int64_t settled[BATCH], unsettled = 0;
    int64_t group = table->first_group + first / table->pitch, c = first % table->pitch;
    for (int64_t cell = first; cell < end; cell++) {
        const int64_t k = (cell - first) & (BATCH - 1), column = table->first_column + c;
        if (floating && k == 0)
            kernels->round(job, table, cell, rf_min(BATCH, end - cell), values, settled);
        if (c < table->columns) {
            const int64_t place = rf_result_place(job, group, column);
            rf_outcome outcome = RF_STORED_RESULT;
            if (extreme)
                outcome = rf_finish_extreme(job, table, cell, census, group, column);
            else if (floating && settled[k])
                rf_store_result(job->values, job->type, place, values[k]);
            else if (floating || !rf_cascade_whole(rf_cell_of(table->words + cell, table->plane),
                                                   (int64_t *)job->values + place))
                outcome = RF_UNSETTLED;
            if (outcome == RF_OVERFLOWED)
                rf_atomic_min(&outcomes->overflow, place);
            if (outcome == RF_UNSETTLED)
                rf_mark_unsettled(job, place), unsettled++;
        }
        if (++c == table->pitch)
            c = 0, group++;
    }
    if (unsettled)
        outcomes->unsettled += unsettled;
}
