/* When a search that has begun should change to a sharper plan. */
#include "cuda/search/sharpening.h"

#include "cuda/runtime/transfer.h"

enum {
    /* While thresholds rise, an engine may leave this many pairs open for each true neighbour. The
       coarse filter is allowed fewer, since changing to the fine one is cheap. */
    LOOSENESS = 16,
    COARSE_LOOSENESS = 4,
    /* In sorted rows, whole tiles beat a threshold. No precision spares listing those, so an engine
       that is no filter may list as for so many neighbours. */
    SORTED_NEIGHBOURS = 24,
    PACKING_CYCLES = 2, /* for an element of B, on another engine */
};

/* What changing to a sharper plan costs, beside packing: some tens of microseconds. */
#define RESTART_CYCLES 0x1p15

/* A launch into the bound matrix has no limit of open pairs if refining all of them would take less
 * than this, or than packing B again. The host then need not wait for its counts. A search of a
 * prepared base is so short that it risks a few times as much. */
#define UNCHECKED_CYCLES 0x1p19
#define PREPARED_RISK 4

/* Changing repeats the whole round. So a filter's open pairs in a short launch are weighed against
 * this share of a round. */
#define ROUND_SHARE 0.25

/* Listing open pairs takes time too, so no launch may leave more than this share of them. */
#define MOST_OPEN_SHARE (1.0 / 24)

/* How many open pairs this launch may list before a sharper plan would be faster. It is the sum of
 * three counts: the pairs that can be refined in the time that the sharper engine would take; those
 * that can in the time that changing to it takes; and those that any engine would list, because
 * nearest's thresholds are still rising. */
static int64_t open_limit_for(const rf_cuda_search *search, const rf_plan *sharper) {
    const rf_search_params *params = &search->params;
    const rf_cuda_sink *sink = &params->sink;
    const rf_cuda *cuda = search->context->cuda;
    const double rows = (double)sink->job.row_count, pairs = (double)rf_pairs_in_launch(params);
    const double refining = rf_direct_engine.base.pair_cycles(&search->plan.chosen);
    const double unchecked =
        fmax(UNCHECKED_CYCLES * cuda->multiprocessors,
             PACKING_CYCLES * (double)search->job.b.cols * (double)search->job.b.rows *
                 (rf_uses_prepared(&search->plan.chosen) ? PREPARED_RISK : 1));
    if (!sharper->engine || (sink->bounds && pairs * refining <= unchecked))
        return INT64_MAX / 2;

    const bool coarse = rf_engine_of(sharper)->upper_bounds;
    const bool filters = rf_engine_of(&search->plan.chosen)->upper_bounds;
    const bool rounds = filters && rf_has_plain_sums(&sharper->problem);
    const double share = fmin(sharper->engine->pair_cycles(sharper) / refining, MOST_OPEN_SHARE);
    const double restarting = share * ROUND_SHARE * rows * (double)search->job.b.rows;
    const double even = fmax(share * pairs, coarse ? restarting : 0);
    const double packing =
        PACKING_CYCLES * (double)sharper->problem.cols * pairs / (double)search->job.row_count;
    const double starting = (packing + RESTART_CYCLES * cuda->multiprocessors) / refining;

    const int64_t seen = search->tiles_seen + (sink->bounds ? params->places : 0);
    const int64_t k = sink->k && !filters ? rf_max(sink->k, SORTED_NEIGHBOURS) : sink->k;
    const double neighbours = pairs * (double)k / (double)(seen * RF_TILE + 1);
    const double loose = neighbours * (coarse ? COARSE_LOOSENESS : LOOSENESS);
    /* An engine that rounds its pairs would leave none of them to refine. */
    const double allowed = rounds && !coarse ? fmax(neighbours, fmin(loose, restarting)) : loose;
    const double rising =
        fmin(allowed, pairs) + rows * (double)(sink->bounds ? rf_first_candidates(sink->k) : 1);
    return (int64_t)(even + starting + rising);
}

/* The next sharper plan; or the first that is no filter, and so rounds the pairs that it keeps. It
 * has no engine if there is none. */
static rf_plan plan_after(const rf_plan *plan, bool rounding) {
    rf_plan sharper = *plan;
    do {
        const rf_plan present = sharper;
        if (!rf_plan_sharper(&present, &sharper))
            return (rf_plan){0};
    } while (rounding && rf_engine_of(&sharper)->upper_bounds);
    return sharper;
}

int64_t rf_open_limit(const rf_cuda_search *search) {
    const rf_plan sharper = plan_after(&search->plan.chosen, false);
    return open_limit_for(search, &sharper);
}

/* Sure matches are open in every filter, and in any engine that cannot round them from plain sums.
 */
bool rf_is_too_open(rf_cuda_search *search, rf_list_counts before) {
    rf_plan *plan = &search->plan.chosen;
    const int64_t open = (int64_t)(search->counts.open - before.open);
    const int64_t sure = rf_min((int64_t)(search->counts.sure - before.sure), open);
    /* Only the filters count sure matches. Plain sums leave every f64 match open. */
    const bool by_open = !rf_has_plain_sums(&plan->problem) && !rf_engine_of(plan)->upper_bounds;
    plan->problem.matching =
        (double)(by_open ? open : sure) / (double)rf_max(rf_pairs_in_launch(&search->params), 1);
    search->next = plan_after(plan, true);
    if (rf_has_plain_sums(&plan->problem) && sure > open_limit_for(search, &search->next))
        return true;
    search->next = plan_after(plan, false);
    return open - sure > search->params.sink.open_limit - (int64_t)before.open;
}

/* A filter's first launches are short, and show how blunt it is on this data. Each later one will
 * refine as many pairs as the latest did; or ever more, if their number is rising, as it does
 * within clusters. It lists several for each that it refines. If all that would take longer than
 * the round does on a sharper plan, the search changes now. */
rf_status rf_foresee(rf_cuda_search *search, bool *too_open) {
    enum { GROWTH = 8, LISTING_CYCLES = 64 };
    const rf_cuda_sink *sink = &search->params.sink;
    const rf_plan *plan = &search->plan.chosen;
    const double rows = (double)sink->job.row_count, others = (double)search->job.b.rows;
    const double ahead = others / (double)(search->tiles_seen * RF_TILE);
    const double cycles = rows * others * plan->engine->pair_cycles(plan);
    rf_plan sharper;
    if (!sink->k || !rf_engine_of(plan)->upper_bounds || ahead < 2 ||
        cycles < UNCHECKED_CYCLES * search->context->cuda->multiprocessors ||
        !rf_plan_sharper(plan, &sharper))
        return RF_OK;
    rf_list_counts counts = search->counts;
    if (!sink->bounds || !search->counts_read)
        RF_TRY(rf_cuda_download(search->context, &counts, sink->counts, sizeof counts));
    const double usual = rows * (double)rf_first_candidates(sink->k);
    const double refined = usual + (double)counts.in_vain,
                 launches = fmax(log(ahead) / log(GROWTH), 1);
    const double trend = search->refined > 0 ? fmax(refined / search->refined, 1) : 1;
    search->refined = refined;
    const double last = refined * fmin(pow(trend, launches), ahead);
    const double excess = last + (launches - 1) * refined - launches * usual;
    const double staying =
        cycles + excess * (rf_direct_engine.base.pair_cycles(plan) + GROWTH * LISTING_CYCLES);
    const double changing = others * (rows * sharper.engine->pair_cycles(&sharper) +
                                      PACKING_CYCLES * (double)plan->problem.cols);
    search->next = sharper;
    *too_open = changing < staying;
    return RF_OK;
}
