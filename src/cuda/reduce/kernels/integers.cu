/* Reductions of integers in ragged segments and CSR, and their accumulators. Their states are exact
 * (exact/integer.h), so there is no second pass.
 *
 * A first kernel reads long segments in pieces and leaves partial states in the workspace. The last
 * merges those, reads the short segments itself, and rounds. No counter is kept between them. */
#include "cuda/reduce/kernels/integer_states.cuh"
#include "cuda/reduce/kernels/terms.cuh"

constexpr int IN_FLIGHT = 4;

/* The most items or partial states that a lane reads by itself. More take a whole warp. */
constexpr int ALONE = 32;

RF_INLINE rf_integer_state *partials_of(const rf_fold_task &task) {
    return (rf_integer_state *)task.work.partials;
}

RF_INLINE Stretch items_of(const rf_fold_task &task, int64_t s) {
    const int64_t start = rf_segment_start(&task.segments, s);
    return stretch_of(task.a, start, rf_segment_start(&task.segments, s + 1) - start);
}

/* The state of a segment's items from, from + stride, ... before `to`. */
RF_INLINE rf_integer_state read_items(const rf_fold_task &task, const Stretch &items, int64_t from,
                                      int64_t to, int64_t stride) {
    const rf_matrix &x = task.a;
    const rf_integer_rule rule = rule_of(task);
    rf_integer_state state = {};
    int64_t k = from;
    for (; items.straight && k + (IN_FLIGHT - 1) * stride < to; k += IN_FLIGHT * stride) {
        uint64_t words[IN_FLIGHT];
#pragma unroll
        for (int j = 0; j < IN_FLIGHT; j++)
            words[j] = rf_load_word(x.data, x.type, items.first + (k + j * stride) * items.step);
#pragma unroll
        for (int j = 0; j < IN_FLIGHT; j++)
            rf_integer_add(&state, rule, words[j], k + j * stride);
    }
    for (; k < to; k += stride) {
        const int64_t offset =
            items.straight ? items.first + k * items.step : rf_offset_of(&x, items.start + k);
        rf_integer_add(&state, rule, rf_load_word(x.data, x.type, offset), k);
    }
    return state;
}

RF_INLINE rf_integer_state merge_lanes(const rf_fold_task &task, rf_integer_state state) {
    const rf_keep keep = rule_of(task).keep;
    return rf_warp_merge(state, [=](rf_integer_state a, rf_integer_state b) {
        rf_integer_merge(&a, &b, keep);
        return a;
    });
}

/* ---- Partial states ---- */

/* A segment longer than a tile holds the first or the last item of each tile that it meets. So a
 * tile needs two partial states: for the segment of its first item, and for one that begins
 * later. */
RF_INLINE int64_t place_in_tile(const rf_integer_arguments &args, int64_t tile, int64_t first) {
    return 2 * tile + (first > tile * args.tile);
}

/* Each warp has a tile of consecutive items. */
RF_KERNEL(rf_integer_tiles, RF_PLAIN_THREADS, 4, rf_integer_arguments) {
    const rf_fold_task &task = args.task;
    if (is_unsafe(task))
        return;
    const int64_t tile = rf_grid_thread() / RF_WARP, count = task.segments.count;
    const int64_t from = rf_max(tile * args.tile, first_item(task, 0));
    const int64_t to = rf_min((tile + 1) * args.tile, first_item(task, count));
    for (int64_t item = from; item < to;) {
        const int64_t s =
            rf_warp_search(0, count - 1, [&](int64_t t) { return first_item(task, t + 1) > item; });
        const int64_t first = first_item(task, s);
        const Stretch items = items_of(task, s);
        if (items.count > args.tile) {
            const rf_integer_state state =
                merge_lanes(task, read_items(task, items, rf_max(from - first, 0) + rf_lane_index(),
                                             rf_min(to - first, items.count), RF_WARP));
            if (rf_lane_index() == 0)
                partials_of(task)[place_in_tile(args, tile, first)] = state;
        }
        item = rf_max(first + items.count, to - 1);
    }
}

/* ---- Results ---- */

/* What has to be read of a segment: its items, or else `partials` states. */
struct Work {
    Stretch items;
    int64_t first, partials;
};

RF_INLINE Work work_for(const rf_integer_arguments &args, int64_t s) {
    Work work = {items_of(args.task, s), 0, 0};
    if (work.items.count > args.tile) {
        work.first = first_item(args.task, s);
        work.partials =
            (work.first + work.items.count - 1) / args.tile - work.first / args.tile + 1;
    }
    return work;
}

/* The share of one among `lanes` lanes. */
RF_INLINE rf_integer_state read_share(const rf_integer_arguments &args, const Work &work, int lane,
                                      int lanes) {
    const rf_fold_task &task = args.task;
    if (!work.partials)
        return read_items(task, work.items, lane, work.items.count, lanes);
    const int64_t tile = work.first / args.tile;
    rf_integer_state state = {};
#pragma unroll 2
    for (int64_t k = lane; k < work.partials; k += lanes) {
        const rf_integer_state part = partials_of(task)[place_in_tile(args, tile + k, work.first)];
        rf_integer_merge(&state, &part, rule_of(task).keep);
    }
    return state;
}

RF_INLINE void deliver_sums(const rf_integer_arguments &args, int64_t s,
                            const rf_integer_state &state, int64_t length) {
    const rf_fold_task &task = args.task;
    if (args.superaccs)
        rf_superacc_add_integers(&args.superaccs[s].superacc, task.formula, &state);
    else
        store_integers(task, s, state, length);
}

/* A warp has `span` segments, one in each of its first lanes. */
RF_KERNEL(rf_integer_results, RF_PLAIN_THREADS, 2, rf_integer_arguments) {
    const rf_fold_task &task = args.task;
    if (is_unsafe(task))
        return;
    const int lane = rf_lane_index();
    const int64_t s = rf_grid_thread() / RF_WARP * args.span + lane;
    const bool active = lane < args.span && s < task.segments.count;
    const Work own = active ? work_for(args, s) : Work{};
    const bool shared = (own.partials ? own.partials : own.items.count) > ALONE;
    rf_integer_state state = shared ? rf_integer_state{} : read_share(args, own, 0, 1);
    for (unsigned left = __ballot_sync(RF_ALL_LANES, shared); left; left &= left - 1) {
        const int owner = __ffs((int)left) - 1;
        const rf_integer_state merged =
            merge_lanes(task, read_share(args, rf_shuffle(own, owner), lane, RF_WARP));
        if (lane == owner)
            state = merged;
    }
    if (!active)
        return;
    if (!task.extreme)
        return deliver_sums(args, s, state,
                            rf_segment_start(&task.segments, s + 1) - own.items.start);
    const rf_extreme stored = rf_integer_extreme(&state, rule_of(task));
    store_integer_extreme(task, s, state,
                          rf_is_sparse(&task.a)
                              ? rf_with_implied_zeros(&task.a, &task.segments, s, stored,
                                                      task.maximum, own.items.first,
                                                      own.items.count)
                              : stored);
}

/* ---- The columns of CSR: entries are scattered to a state for each column of a window ---- */

/* Each addition passes on its own carry, so the total is right in any order. */
RF_INLINE void add_atomically(uint64_t *into, const uint64_t *words, int count) {
    uint64_t carry = 0;
    for (int k = 0; k < count; k++) {
        const unsigned long long amount = words[k] + carry;
        carry = amount < carry;
        if (amount)
            carry = atomicAdd((unsigned long long *)into + k, amount) + amount < amount;
    }
}

RF_INLINE void raise_atomically(uint64_t *word, uint64_t value) {
    atomicMax((unsigned long long *)word, (unsigned long long)value);
}

/* An extreme takes two passes: for each column's best rank, and then for the first row with it. */
RF_INLINE void scatter_entry(const rf_integer_arguments &args, int64_t row, int64_t entry) {
    const rf_matrix &x = args.task.a;
    const rf_integer_rule rule = rule_of(args.task);
    const int64_t col = rf_entry_column(&x, entry);
    rf_integer_state &cell = partials_of(args.task)[col - args.first_col], one = {};
    rf_integer_add(&one, rule, rf_load_word(x.data, x.type, entry), row);
    if (rule.keep != RF_KEEP_EXTREME) {
        add_atomically(cell.sums.sum, one.sums.sum, RF_SUM_WORDS);
        add_atomically(cell.sums.squares, one.sums.squares, RF_SQUARES_WORDS);
    } else if (!args.locate) {
        raise_atomically(&cell.best.rank, one.best.rank);
        /* A column's first implied zero is in row 0, or just below an entry. */
        if (row + 1 < x.rows && rf_element(&x, row + 1, col) == 0)
            raise_atomically(&cell.best.zero_earliness, ~(uint64_t)(row + 1));
    } else if (one.best.rank == cell.best.rank) {
        raise_atomically(&cell.best.earliness, one.best.earliness);
    }
}

/* `span` threads share a row. */
RF_KERNEL(rf_integer_scatter, RF_PLAIN_THREADS, 4, rf_integer_arguments) {
    const rf_matrix &x = args.task.a;
    if (is_unsafe(args.task))
        return;
    for (int64_t row = rf_grid_thread() / args.span; row < x.rows;
         row += rf_grid_threads() / args.span) {
        const int64_t first = rf_find_entry(&x, row, args.first_col);
        const int64_t end = rf_find_entry(&x, row, args.first_col + args.cols);
        for (int64_t entry = first + rf_grid_thread() % args.span; entry < end; entry += args.span)
            scatter_entry(args, row, entry);
    }
}

RF_KERNEL(rf_integer_columns, RF_PLAIN_THREADS, 2, rf_integer_arguments) {
    const rf_fold_task &task = args.task;
    if (rf_grid_thread() >= args.cols || is_unsafe(task))
        return;
    const int64_t col = args.first_col + rf_grid_thread();
    const rf_integer_state state = partials_of(task)[rf_grid_thread()];
    if (!task.extreme)
        return deliver_sums(args, col, state, task.a.rows);
    const bool on_top = task.a.rows > 0 && rf_element(&task.a, 0, col) == 0;
    const rf_extreme zero = {0, on_top ? 0 : (int64_t)~state.best.zero_earliness};
    store_integer_extreme(
        task, col, state,
        rf_choose_extreme(zero, rf_integer_extreme(&state, rule_of(task)), task.maximum));
}

/* ---- Integers that no double equals ---- */

RF_KERNEL(rf_find_inexact, RF_PLAIN_THREADS, 4, rf_inexact_arguments) {
    const rf_matrix &x = args.x;
    for (int64_t place = rf_grid_thread(); place < x.rows * x.cols; place += rf_grid_threads())
        if (rf_is_inexact(x.data, x.type, rf_offset_of(&x, place))) {
            atomicMin(args.first, (unsigned long long)place);
            return;
        }
}
