/* What is known of each row of a piece before any pair is computed. */
#ifndef RF_CPU_SEARCH_SUMMARY_H
#define RF_CPU_SEARCH_SUMMARY_H

#include "cpu/search/kernels.h"
#include "exact/prefilter.h"

#define rf_summarise_rows RF_ISA(rf_summarise_rows)
#define rf_summaries_bytes RF_ISA(rf_summaries_bytes)
#define rf_pack_summaries RF_ISA(rf_pack_summaries)

/* Summaries are padded with rows of zeros to a multiple of this many vectors. */
enum { RF_SUMMARY_STEP = 3 };

/* Row r is lane r % RF_LANES of group r / RF_LANES. */
typedef struct rf_summaries {
    rf_row_summary *groups;
    rf_lane *keys; /* the one number that rf_prefilter_upper needs; NaN for a row that it must let
                      through */
    rf_lane *offsets; /* which a correlation's bound needs too; 0 where the key is NaN */
} rf_summaries;

RF_INLINE int64_t rf_summary_groups(int64_t rows) {
    return rf_round_up(rf_lanes_for(rows), RF_SUMMARY_STEP);
}

RF_INLINE rf_summaries rf_lay_out_summaries(rf_arena *arena, int64_t rows) {
    rf_summaries summaries;
    summaries.groups = rf_place(arena, rf_summary_groups(rows), sizeof(rf_row_summary));
    summaries.keys = rf_place(arena, rf_summary_groups(rows), sizeof(rf_lane));
    summaries.offsets = rf_place(arena, rf_summary_groups(rows), sizeof(rf_lane));
    return summaries;
}

/* Of the rows less the plan's origin, if it has one. A correlation's dense rows may be shifted. */
void rf_summarise_rows(const rf_cpu_plan *plan, const rf_matrix *x, rf_range rows,
                       rf_summaries into);

/* The `piece_bytes` and `pack` of an engine whose pieces are just summaries. */
int64_t rf_summaries_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows);
void rf_pack_summaries(const rf_cpu_plan *plan, rf_side side, rf_range rows, void *piece,
                       void *scratch);

#endif
