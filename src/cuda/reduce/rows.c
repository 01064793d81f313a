/* Plans the walker for short segments of one length. */
#include "cuda/reduce/walkers.h"

enum {
    TILE_BYTES = 8 << 10,       /* the most that leaves room for RF_RESIDENT_WARPS */
    SHORT_TILE_BYTES = 6 << 10, /* where there is a choice */
    LEAST_TILE_BYTES = 1 << 10,
    /* The work of one warp. More amortises the final rounding; less shortens the grid's tail. */
    SPAN_BYTES = 32 << 10,
    SHORT_SPAN_TILES = 2,
    LONGEST_BYTES = 64 << 10,
    SHORT_COLUMN = 10 /* shorter columns give the strided walker too few loads in flight */
};

/* What a tile holds for each element, or pair of them. */
static int64_t element_bytes(const rf_fold_task *task) {
    return rf_type_size(task->type) * (task->paired ? 2 : 1);
}

/* Segments longer than a tile qualify if a warp for each fills the GPU, unless an operand is a
 * broadcast row, which would be staged again for every segment. */
bool rf_suits_rows(const rf_context *context, const rf_fold_task *task) {
    const int64_t length = task->segments.length, bytes = element_bytes(task);
    const bool repeated = task->paired && (task->a.row_stride == 0 || task->b.row_stride == 0);
    if (rf_fold_lies_across(task))
        return length < SHORT_COLUMN;
    return length <= TILE_BYTES / bytes || (length <= LONGEST_BYTES / bytes && !repeated &&
                                            task->segments.count >= rf_resident_warps(context) / 2);
}

rf_status rf_walk_rows(rf_context *context, const rf_fold_task *task) {
    static rf_kernel_table kernels = {RF_REDUCTION_STATES(RF_KERNEL_PAIR, rows, rows)
                                          RF_METRIC_STATES(RF_KERNEL_PAIR, rows, rows)};
    const int64_t width = rf_max(task->segments.length, 1), row_bytes = width * element_bytes(task);
    const int64_t fair_rows = rf_divide_up(task->segments.count, rf_resident_warps(context));

    /* A warp folds `per_round` segments at once: as many as fit a tile, unless warps would idle. */
    int64_t per_round = RF_WARP_LANES;
    while (per_round > 1 &&
           per_round * row_bytes > (per_round > fair_rows ? LEAST_TILE_BYTES : TILE_BYTES))
        per_round /= 2;
    const int64_t round_bytes = per_round * row_bytes;
    const bool alone = per_round == RF_WARP_LANES;
    const int64_t tile_rounds = alone ? rf_max(SHORT_TILE_BYTES / round_bytes, 1) : 1;
    const int64_t rounds = alone ? SHORT_SPAN_TILES * tile_rounds : SPAN_BYTES / round_bytes;
    const int64_t span = per_round * rf_clamp(rounds, 1, rf_divide_up(fair_rows, per_round));

    const int64_t tile =
        rf_divide_up(tile_rounds * per_round * width, rf_divide_up(round_bytes, TILE_BYTES));
    const int64_t pack = RF_PACK_BYTES / rf_type_size(task->type), packs = rf_divide_up(tile, pack);
    const rf_rows_arguments arguments = {.task = *task,
                                         .lane_bits = rf_bits_to_hold(RF_WARP_LANES / per_round),
                                         .span = (int)span,
                                         .tile = (int)tile,
                                         .capacity = (int)(packs * pack),
                                         .tile_rows = (int)(tile_rounds * per_round)};
    const rf_grid grid = {.blocks = rf_divide_up(task->segments.count, span),
                          .threads = RF_WARP_LANES,
                          .shared = (packs + 1) * pack * element_bytes(task)};
    return rf_cuda_launch(context, rf_kernel_for(kernels, task), grid, &arguments);
}
