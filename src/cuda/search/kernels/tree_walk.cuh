/* A warp's walk through the tree of tree.h, with a lane for each node of the group in hand. It goes
 * depth first, best box first, and skips a box that cannot hold a row that precedes the threshold.
 */
#ifndef RF_CUDA_SEARCH_KERNELS_TREE_WALK_CUH
#define RF_CUDA_SEARCH_KERNELS_TREE_WALK_CUH

#include "cuda/search/kernels/short_rows.cuh"
#include "cuda/search/kernels/tree.h"

/* One lane's node. Its columns are RF_GROUP apart. */
struct rf_node {
    const double *low, *high;
    uint32_t index;

    __device__ rf_node(const rf_tree_level &level, uint32_t group, int cols) {
        const int64_t first = (int64_t)group * (cols * RF_GROUP) + rf_lane_index();
        low = level.low + first;
        high = level.high + first;
        index = level.index[group * RF_GROUP + rf_lane_index()];
    }
};

/* The lane with the first of the `open` nodes. There must be one. */
RF_INLINE int rf_best_lane(rf_neighbour node, bool open) {
    const uint64_t bits = rf_bits(node.score), key = bits >> 63 ? bits : ~bits ^ (uint64_t)1 << 63;
    const uint32_t words[] = {(uint32_t)(key >> 32), (uint32_t)key, node.index};
#pragma unroll
    for (const uint32_t word : words)
        open &= word == rf_warp_min(open ? word : UINT32_MAX);
    return __ffs((int)__ballot_sync(RF_ALL_LANES, open)) - 1;
}

/* bound(node) gives the highest score in a box that has rows. The whole warp calls visit(node) on
 * each group of rows that is not skipped, which may raise the threshold. */
template <typename Bound, typename Visit>
RF_INLINE void rf_walk_tree(const rf_tree &tree, int cols, const rf_neighbour &threshold,
                            Bound bound, Visit visit) {
    rf_neighbour above[RF_TREE_LEVELS], box = {};
    uint32_t group = 0;
    for (int level = tree.top;; level--) {
        const rf_node node(tree.levels[level], group, cols);
        if (level > 0)
            box = {node.index == RF_NO_ROW_INDEX ? rf_nan() : bound(node), node.index};
        else
            visit(node);
        /* Climb to the nearest group with a box left. After rows, `box` is still level 1's. */
        bool open = false;
        while (level == 0 || !__any_sync(RF_ALL_LANES, open = rf_precedes(box, threshold))) {
            if (++level > tree.top)
                return;
            group /= RF_GROUP;
            if (level > 1)
                box = above[level];
        }
        const int lane = rf_best_lane(box, open);
        if (lane == rf_lane_index())
            box.score = rf_nan();
        if (level > 1)
            above[level] = box;
        group = group * RF_GROUP + lane;
    }
}

#endif
