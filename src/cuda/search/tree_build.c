#include "cuda/search/tree_build.h"

RF_PAIRS_KERNEL("tree_build", rf_tree_normalise);
RF_PAIRS_KERNEL("tree_build", rf_tree_sort);
RF_PAIRS_KERNEL("tree_build", rf_tree_merge);
RF_PAIRS_KERNEL("tree_build", rf_tree_gather);
RF_PAIRS_KERNEL("tree_build", rf_tree_boxes);

/* ---- Sizes ---- */

/* Sets the levels' sizes, and their addresses unless `memory` is NULL. Gives the bytes. */
static int64_t lay_out(rf_tree *tree, int64_t rows, int64_t cols, char *memory) {
    int64_t bytes = rf_round_up(rows, RF_GROUP) * (int64_t)sizeof(uint32_t);
    tree->order = (uint32_t *)(void *)memory;
    for (int64_t nodes = rows, top = 0;; nodes = tree->levels[top++].groups) {
        rf_tree_level *level = &tree->levels[top];
        level->groups = rf_divide_up(nodes, RF_GROUP);
        const int64_t places = level->groups * RF_GROUP, high = top ? places * cols : 0;
        if (memory) {
            level->low = (double *)(void *)(memory + bytes);
            level->high = level->low + high;
            level->index = (uint32_t *)(level->high + places * cols);
        }
        bytes +=
            (high + places * cols) * (int64_t)sizeof(double) + places * (int64_t)sizeof(uint32_t);
        tree->top = (int)top;
        if (level->groups == 1)
            return bytes;
    }
}

int64_t rf_tree_bytes(int64_t rows, int64_t cols) {
    rf_tree tree;
    return lay_out(&tree, rows, cols, NULL);
}

rf_tree rf_tree_in(void *memory, int64_t rows, int64_t cols) {
    rf_tree tree = {0};
    lay_out(&tree, rows, cols, memory);
    return tree;
}

/* Two arrays of keys, and any normalised rows. */
int64_t rf_tree_building_bytes(int64_t rows, int64_t cols, rf_tree_order order) {
    const size_t normalised = order == RF_BY_DIRECTION ? (size_t)cols * sizeof(double) : 0;
    return rf_round_up(rows * (int64_t)(2 * sizeof(rf_sort_key) + normalised), RF_DEVICE_ALIGNMENT);
}

double rf_tree_building_cycles(int64_t rows, rf_tree_order order, int multiprocessors) {
    enum { LAUNCH = 6000, BLOCK_SORT = 20000, ROW_IN_PASS = 8, OTHER_PASSES = 6 };
    const int bits = order == RF_BY_INDEX ? 0 : rf_bits_for(rows);
    const double sorted = fmax(bits - RF_GROUP_BITS, 0), merged = fmax(bits - RF_SORTED_BITS, 0);
    const double passes = merged * (merged + 3) / 2 + OTHER_PASSES;
    return sorted * BLOCK_SORT + passes * (LAUNCH + ROW_IN_PASS * (double)rows / multiprocessors);
}

/* ---- Building ---- */

/* Runs a kernel that reorders the keys, from one half of `keys` to the other. */
static rf_status reorder(rf_context *context, rf_kernel *kernel, rf_grid grid, int bits,
                         rf_sort_key *keys, rf_build_arguments *build) {
    build->bits = bits;
    build->to = build->from == keys ? keys + build->x.rows : keys;
    RF_TRY(rf_cuda_launch(context, kernel, grid, build));
    build->from = build->to;
    return RF_OK;
}

static rf_status fill(rf_context *context, const rf_matrix *x, rf_tree_order order, rf_tree tree,
                      rf_sort_key *keys) {
    const int64_t rows = x->rows;
    rf_build_arguments build = {.tree = tree, .x = *x, .places = *x};
    if (order == RF_BY_DIRECTION && rows > RF_GROUP) {
        build.places.data = keys + 2 * rows;
        build.places.type = RF_F64;
        build.places.row_stride = x->cols;
        build.places.col_stride = 1;
        RF_TRY(rf_cuda_launch(context, &rf_tree_normalise, rf_grid_for(rows), &build));
    }
    const rf_grid blocks = {.blocks = rf_divide_up(rows, 1 << RF_SORTED_BITS),
                            .threads = (1 << rf_min(rf_bits_for(rows), RF_SORTED_BITS)) / 2};
    for (int bits = order == RF_BY_INDEX ? 0 : rf_bits_for(rows); bits > RF_GROUP_BITS; bits--) {
        RF_TRY(reorder(context, &rf_tree_sort, blocks, bits, keys, &build));
        if (bits <= RF_SORTED_BITS)
            break;
        for (int run = RF_SORTED_BITS; run < bits; run++)
            RF_TRY(reorder(context, &rf_tree_merge, rf_grid_for(rows), run, keys, &build));
    }
    RF_TRY(rf_cuda_launch(context, &rf_tree_gather, rf_grid_for(rows), &build));
    for (build.level = 1; build.level <= build.tree.top; build.level++) {
        const int64_t nodes = build.tree.levels[build.level].groups * RF_GROUP;
        RF_TRY(
            rf_cuda_launch(context, &rf_tree_boxes, rf_grid_for(nodes * RF_WARP_THREADS), &build));
    }
    return RF_OK;
}

rf_status rf_build_tree(rf_context *context, const rf_matrix *x, rf_tree_order order,
                        void *memory) {
    rf_sort_key *keys;
    RF_TRY(rf_cuda_allocate(context, &keys, rf_tree_building_bytes(x->rows, x->cols, order), 1,
                            "sorting rows"));
    const rf_status status = fill(context, x, order, rf_tree_in(memory, x->rows, x->cols), keys);
    rf_cuda_free(context, keys);
    return status;
}
