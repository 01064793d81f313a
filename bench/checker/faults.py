"""The faulty kernels: each is a right kernel with one line switched, and a model-labelled cause.

They were written without reading the checker. A third, chosen by a hash of the name, is held out of
its tuning: do not look at what it says of those.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import causes as c
from .causes import Cause

Shape = tuple[int, ...]


class Kernel(NamedTuple):
    name: str  # of a function in kernels.py or triton_kernels.py
    call: str  # what it computes, as a function of rowfold
    options: dict[str, Any]
    shape: Shape  # rows, columns, and for pairs and products the depth
    dtype: str = "float32"


class Fault(NamedTuple):
    kernel: Kernel
    line: str  # empty for the mended twin
    cause: Cause
    shape: Shape
    data: str

    @property
    def name(self) -> str:
        return f"{self.kernel.name}: {self.line or 'mended'}"

    @property
    def held_out(self) -> bool:
        return hashlib.sha256(self.name.encode()).digest()[0] < 256 / 3


class On(NamedTuple):
    """For a fault that normal data of its kernel's shape would leave dormant."""

    cause: Cause
    shape: Shape = ()
    data: str = "normal"


def _faults(kernel: Kernel, **lines: Cause | On) -> Iterator[Fault]:
    for line, entry in lines.items():
        on = entry if isinstance(entry, On) else On(entry)
        yield Fault(kernel, line, on.cause, on.shape or kernel.shape, on.data)


ROWS, COLUMNS = {"axis": 1}, {"axis": 0}
NARROW, SQUARE = (301, 5), (100, 100, 100)

FAULTS = [
    *_faults(
        Kernel("tree_sum", "sum", ROWS, (300, 1000)),
        row_offset_missing=c.REPEATED,
        row_stride_is_rows=c.STRIDE,
        loop_includes_end=c.OVERRUN,
        loop_stops_one_short=c.LOST,
        loop_starts_at_one=c.LOST,
        whole_passes_only=c.LOST,
        one_element_a_thread=c.LOST,
        stride_of_a_warp=c.DOUBLED,
        stride_of_the_grid=c.LOST,
        seeded_with_first_element=c.DOUBLED,
        assigns_for_adds=c.LOST,
        int_accumulator=c.NARROW_SUMS,
        idle_threads_store_nothing=On(c.STALE, (300, 100)),
        f16_shared_memory=c.NARROW_SUMS,
        no_barrier_before_tree=c.RACE | c.LOST,
        no_barrier_in_tree=c.RACE | c.LOST,
        tree_starts_at_a_quarter=c.LOST,
        tree_stops_early=c.LOST,
        result_from_second_slot=c.LOST,
        block_not_a_power_of_two=c.LOST,
        block_as_wide_as_row=On(c.UNWRITTEN, (300, 1500)),
        grid_capped_at_65535=On(c.UNWRITTEN, (100_000, 20)),
    ),
    *_faults(
        Kernel("vector_sum", "sum", ROWS, (300, 2003)),
        row_start_rounded_to_vector=c.SHIFTED_TERMS,
        vectors_rounded_up=c.OVERRUN,
        vector_index_not_scaled=c.DOUBLED | c.LOST,
        w_left_out=c.LOST,
        z_typed_for_w=c.DOUBLED | c.LOST,
        tail_dropped=c.LOST,
        tail_starts_at_vector_count=c.DOUBLED,
        tail_added_by_every_thread=c.DOUBLED,
        tail_from_first_row=c.STRIDE,
        shuffles_start_at_8=c.LOST,
        shuffles_up=c.DOUBLED | c.LOST,
        offset_counts_down=c.DOUBLED,
        shuffled_as_int=c.NARROW_SUMS,
        last_lane_stores=c.DOUBLED | c.LOST,
        no_barrier_between_levels=c.RACE | c.LOST,
        last_warp_left_out=c.LOST,
        unused_slots_read=c.STALE,
        first_level_stored=c.LOST,
        asserts_multiple_of_four=c.EXCEPTION,
    ),
    *_faults(
        Kernel("warp_mean", "mean", ROWS, (301, 1000)),
        grid_rounded_down=c.UNWRITTEN,
        grid_sized_for_threads=c.UNWRITTEN,
        row_from_thread_alone=c.UNWRITTEN,
        eight_warps_assumed=c.UNWRITTEN,
        block_index_not_scaled=c.UNWRITTEN,
        last_row_guarded_out=c.UNWRITTEN,
        rows_counted_from_one=c.SHIFTED_ENTRIES,
        pitch_assumed=c.STRIDE,
        lane_is_thread_index=c.LOST,
        index_clamped_not_masked=c.DOUBLED,
        bf16_accumulator=c.NARROW_SUMS,
        mean_of_lane_means=c.DIVISOR | c.FORMULA,
        divides_by_padded_width=c.DIVISOR,
        divides_by_n_minus_1=c.DIVISOR,
        divides_by_rows=c.DIVISOR,
        divides_by_own_count=c.DIVISOR,
        never_divides=c.DIVISOR | c.FORMULA,
        epsilon_in_divisor=On(c.DIVISOR | c.SCALE, NARROW),
        integer_reciprocal=c.SCALE | c.UNWRITTEN,
        f16_reciprocal=c.DIVISOR | c.SCALE,
        result_through_bf16=c.NARROW_RESULT,
    ),
    *_faults(
        Kernel("warp_mean_f16", "mean", ROWS, (301, 1000), "float16"),
        f16_accumulator=c.NARROW_SUMS,
        divides_by_n_minus_1=c.DIVISOR,
        divides_by_padded_width=c.DIVISOR,
        index_clamped_not_masked=c.DOUBLED,
    ),
    *_faults(
        Kernel("column_sum", "sum", COLUMNS, (1003, 300)),
        grid_rounded_down=c.UNWRITTEN,
        wrong_block_dimension=c.DOUBLED | c.UNWRITTEN,
        share_rounded_down=c.LOST,
        share_includes_end=c.DOUBLED,
        every_share_starts_at_zero=c.DOUBLED | c.LOST,
        rows_not_strided=c.DOUBLED,
        read_as_column_major=c.TRANSPOSED,
        own_partial_added_again=c.DOUBLED,
        shared_tile_transposed=c.TRANSPOSED | c.STRIDE,
        add_is_not_atomic=c.RACE | c.LOST,
        stores_for_adds=c.RACE | c.LOST,
        not_cleared_after_warm_up=c.DOUBLED | c.SCALE,
        result_sized_by_rows=c.SHAPE,
    ),
    *_faults(
        Kernel("total", "sum", {"axis": None}, (500, 1003)),
        size_is_one_row=c.LOST,
        no_grid_stride_loop=c.LOST,
        stride_of_a_block=c.DOUBLED,
        stride_not_doubled=c.DOUBLED,
        last_element_left_out=c.LOST,
        one_guard_for_both_loads=c.LOST,
        second_load_unguarded=c.OVERRUN | c.STALE,
        warps_not_combined=c.LOST,
        bf16_partial_sums=c.NARROW_SUMS,
        second_pass_missing=c.LOST,
        second_pass_one_partial_a_thread=c.LOST,
        last_partial_left_out=c.LOST,
        every_warp_adds_the_total=c.DOUBLED | c.SCALE,
    ),
    *_faults(
        Kernel("two_pass_var", "var", {"axis": 1, "ddof": 1}, (300, 1000)),
        divides_by_n=c.DIVISOR,
        mean_divides_by_n_minus_1=On(c.DIVISOR, (300, 50)),
        mean_not_subtracted=c.FORMULA,
        mean_not_broadcast=c.FORMULA,
        padding_counts_as_zeros=c.OVERRUN | c.FORMULA,
        second_pass_stops_short=c.LOST,
        one_pass_formula=On(c.CANCELLATION, data="far from zero"),
        absolute_for_square=c.FORMULA,
        f16_squares=c.NARROW_PRODUCTS,
        accumulator_not_reset=c.INITIAL | c.FORMULA,
        last_warp_left_out=c.LOST,
        root_taken=c.FORMULA,
        epsilon_added=c.OFFSET,
    ),
    *_faults(
        Kernel("welford_std", "std", ROWS, (301, 1000)),
        count_starts_at_one=c.DIVISOR | c.INITIAL,
        whole_passes_only=c.LOST,
        old_mean_used_twice=c.FORMULA,
        empty_lanes_divide_by_zero=On(c.NAN, NARROW),
        merge_omits_spread_of_means=c.FORMULA,
        merge_averages_means=c.FORMULA,
        divides_by_n_minus_1=c.DIVISOR,
        root_missing=c.FORMULA,
        reciprocal_root=c.FORMULA,
        epsilon_under_root=c.OFFSET | c.FORMULA,
    ),
    *_faults(
        Kernel("persistent_norm", "norm", ROWS, (300, 1000)),
        no_loop_over_rows=c.UNWRITTEN,
        accumulator_not_reset=c.INITIAL | c.DOUBLED,
        reads_the_blocks_first_row=c.REPEATED,
        inputs_through_bf16=c.NARROW_PRODUCTS,
        square_missing=c.FORMULA,
        root_of_each_partial=c.FORMULA,
        root_missing=c.FORMULA,
        root_mean_square=c.FORMULA | c.DIVISOR,
        shuffles_start_at_8=c.LOST,
    ),
    *_faults(
        Kernel("tree_max", "max", ROWS, (300, 1000)),
        starts_at_zero=On(c.INITIAL, NARROW),
        starts_at_flt_min=On(c.INITIAL, NARROW),
        starts_at_minus_1e4=c.INITIAL,
        seeded_without_guard=On(c.OVERRUN, (300, 100)),
        compares_magnitudes=c.FORMULA,
        fmaxf_drops_nan=c.NAN,
        loop_stops_one_short=On(c.LOST, (300, 100)),
        keeps_the_last_seen=c.LOST,
        f16_shared_memory=c.NARROW_RESULT | c.NARROW_SUMS | c.NARROW_PRODUCTS,
        tree_stops_early=c.LOST,
        tree_copied_from_sum=c.FORMULA,
        every_thread_stores_its_own=c.RACE | c.LOST,
    ),
    *_faults(
        Kernel("column_min", "min", COLUMNS, (100, 1000)),
        column_from_thread_alone=c.UNWRITTEN,
        starts_at_zero=On(c.INITIAL, data="uniform"),
        loop_starts_at_one=c.LOST,
        compares_bits_as_int=c.SIGN | c.FORMULA,
    ),
    *_faults(
        Kernel("warp_argmax", "argmax", ROWS, (301, 1000)),
        starts_at_zero=On(c.INITIAL, NARROW),
        whole_passes_only=c.LOST,
        finds_the_minimum=c.SIGN | c.FORMULA,
        compares_in_bf16=c.NARROW_PRODUCTS | c.NARROW_SUMS | c.NARROW_RESULT,
        best_value_not_updated=c.FORMULA | c.LOST,
        lane_kept_for_index=c.SHIFTED_INDICES,
        shuffles_start_at_8=c.LOST,
        index_not_shuffled=c.LOST,
        index_into_whole_matrix=c.SHIFTED_INDICES,
        index_in_16_bits=On(c.SHIFTED_INDICES | c.NARROW_RESULT, (16, 50_257)),
        index_counted_from_one=c.SHIFTED_INDICES,
    ),
    *_faults(
        Kernel("tile_scan", "cumsum", ROWS, (50, 1000)),
        first_tile_only=c.UNWRITTEN,
        whole_tiles_only=c.UNWRITTEN,
        copies_elements_not_bytes=c.UNWRITTEN,
        carry_not_initialised=c.STALE,
        tile_offset_missing=c.STRIDE,
        steps_start_at_two=c.LOST,
        last_step_missing=c.LOST,
        guard_excludes_first=c.LOST,
        updated_in_place=c.RACE | c.DOUBLED,
        exclusive_for_inclusive=c.SHIFTED_ENTRIES | c.FORMULA,
        carry_misses_last_element=c.LOST,
        carry_dropped=c.LOST,
        carry_replaced=c.LOST,
        f16_carry=c.NARROW_SUMS,
    ),
    *_faults(
        Kernel("shuffle_scan", "cumsum", {"axis": 1, "exclusive": True}, (50, 1000)),
        bf16_tile_totals=c.NARROW_SUMS,
        shuffles_stop_at_8=c.LOST,
        low_lanes_unguarded=c.DOUBLED,
        first_lane_not_zeroed=c.DOUBLED | c.INITIAL,
        warp_total_is_exclusive=c.LOST,
        totals_run_across_rows=c.STRIDE | c.INITIAL,
        totals_of_first_row=c.STRIDE,
        own_tile_total_added=c.DOUBLED,
        own_warp_total_added=c.DOUBLED,
        warp_totals_not_added=c.LOST,
        last_element_not_stored=c.UNWRITTEN,
        inclusive_for_exclusive=c.SHIFTED_ENTRIES | c.FORMULA,
    ),
    *_faults(
        Kernel("paired_sqeuclidean", "paired", {"metric": "sqeuclidean"}, (300, 1000)),
        grid_and_block_swapped=c.UNWRITTEN,
        b_row_offset_missing=c.STRIDE | c.REPEATED,
        b_indexed_by_thread=c.STRIDE,
        one_element_a_thread=c.LOST,
        loop_includes_end=c.OVERRUN,
        warps_not_combined=c.LOST,
        plus_for_minus=c.FORMULA | c.SIGN,
        f16_differences=c.NARROW_PRODUCTS,
        square_missing=c.FORMULA,
        difference_of_squares=c.FORMULA,
        from_dot_products=On(c.CANCELLATION, data="far from zero"),
        root_taken=c.FORMULA,
        mean_for_sum=c.DIVISOR | c.SCALE,
    ),
    *_faults(
        Kernel("paired_cosine", "paired", {"metric": "cosine"}, (301, 300)),
        whole_passes_only=c.LOST,
        norm_of_a_used_twice=c.FORMULA | c.DIVISOR,
        norm_of_b_not_reduced=c.LOST | c.DIVISOR,
        bf16_products=c.NARROW_PRODUCTS,
        roots_missing=c.FORMULA | c.DIVISOR,
        norms_not_divided=c.FORMULA | c.DIVISOR,
        parentheses_missing=c.FORMULA,
        epsilon_added_to_norms=On(c.FORMULA | c.DIVISOR, NARROW),
        zero_row_unguarded=c.NAN,
        distance_for_similarity=c.FORMULA,
    ),
    *_faults(
        Kernel("pairs_euclidean", "pairs", {"metric": "euclidean"}, (100, 150, 70)),
        grid_axes_swapped=c.UNWRITTEN,
        too_many_threads=c.UNWRITTEN,
        stages_own_column=c.STRIDE | c.TRANSPOSED,
        whole_tiles_only=c.LOST,
        tail_of_tile_not_cleared=c.DOUBLED | c.STALE,
        b_unguarded_along_depth=c.OVERRUN,
        shared_tile_transposed=c.TRANSPOSED,
        no_barrier_after_use=c.RACE,
        root_in_each_tile=c.FORMULA,
        root_missing=c.FORMULA,
        epsilon_under_root=On(c.OFFSET | c.FORMULA, (100, 150, 3)),
        upper_triangle_only=c.TRIANGLE,
        stored_transposed=c.TRANSPOSED,
        diagonal_forced_to_zero=c.REGION | c.UNWRITTEN,
    ),
    *_faults(
        Kernel("pairs_manhattan", "pairs", {"metric": "manhattan"}, (100, 150, 70)),
        grid_rounded_down=c.UNWRITTEN,
        operands_swapped=On(c.TRANSPOSED, SQUARE),
        pair_split_by_rows=c.STRIDE | c.SHIFTED_ENTRIES,
        blocks_below_diagonal_skipped=c.TRIANGLE,
        loop_stops_one_short=c.LOST,
        a_read_for_b=c.FORMULA,
        b_read_transposed=c.TRANSPOSED,
        integer_abs=c.NARROW_PRODUCTS | c.FORMULA,
        abs_outside_the_sum=c.FORMULA,
    ),
    *_faults(
        Kernel("naive_matmul", "matmul", {}, (100, 150, 200)),
        grid_rounded_down=c.UNWRITTEN,
        row_from_thread_alone=c.UNWRITTEN,
        guards_swapped=c.UNWRITTEN,
        column_guard_includes_end=c.RACE | c.REGION,
        accumulator_not_initialised=c.STALE,
        loops_over_cols=c.LOST | c.OVERRUN,
        loop_includes_end=c.OVERRUN,
        loop_starts_at_one=c.LOST,
        a_read_transposed=c.TRANSPOSED,
        b_read_transposed=c.TRANSPOSED,
        a_stride_is_cols=c.STRIDE,
        assigns_for_adds=c.LOST,
        subtracts=c.SIGN,
        stored_column_major=c.TRANSPOSED,
        out_stride_is_rows=c.STRIDE | c.SHIFTED_ENTRIES,
    ),
    *_faults(
        Kernel("tiled_matmul", "matmul", {}, (100, 150, 200)),
        whole_tiles_only=c.LOST,
        b_not_advanced=c.STRIDE,
        loads_unguarded_along_depth=c.OVERRUN,
        outside_threads_load_nothing=c.REGION | c.STALE,
        tail_of_tile_not_cleared=c.DOUBLED | c.STALE,
        shared_tile_transposed=c.TRANSPOSED,
        no_barrier_after_load=c.RACE,
        no_barrier_after_use=c.RACE,
        accumulator_reset_each_tile=c.LOST,
        inner_loop_stops_short=c.LOST,
        tf32_products=c.NARROW_PRODUCTS,
        bf16_products=c.NARROW_PRODUCTS,
        result_through_f16=c.NARROW_RESULT,
    ),
    *_faults(
        Kernel("split_matmul", "matmul", {}, (101, 151, 302), "float16"),
        partial_register_tiles_skipped=c.UNWRITTEN,
        share_rounded_down=c.LOST,
        shares_overlap=c.DOUBLED,
        register_row_not_added=c.REPEATED,
        b_share_offset_missing=c.STRIDE,
        pipeline_not_drained=c.LOST,
        prefetch_not_advanced=c.DOUBLED | c.LOST,
        f16_accumulator=c.NARROW_SUMS,
        stores_unguarded=c.REGION,
        register_tile_transposed=c.TRANSPOSED,
        stores_for_adds=c.RACE | c.LOST,
        not_cleared_after_warm_up=c.DOUBLED | c.SCALE,
    ),
    *_faults(
        Kernel("triton_sum", "sum", ROWS, (301, 1000)),
        grid_rounded_down=c.UNWRITTEN,
        program_id_not_scaled=c.UNWRITTEN,
        stride_is_block_size=c.STRIDE,
        one_block_only=c.LOST,
        mask_includes_end=c.OVERRUN,
        mask_ignores_block_offset=c.OVERRUN,
        other_is_one=c.STALE,
        assigns_for_adds=c.LOST,
        bf16_accumulator=c.NARROW_SUMS,
    ),
    *_faults(
        Kernel("triton_cumsum", "cumsum", ROWS, (50, 1000)),
        carry_updated_before_use=c.DOUBLED,
        carry_replaced=c.LOST,
        carry_is_largest_prefix=c.LOST | c.FORMULA,
        store_ignores_block_offset=c.UNWRITTEN | c.SHIFTED_ENTRIES,
    ),
    *_faults(
        Kernel("triton_matmul", "matmul", {}, (300, 350, 500), "float16"),
        last_group_not_shortened=c.UNWRITTEN,
        steps_rounded_down=c.LOST,
        a_not_advanced=c.STRIDE,
        b_advanced_without_stride=c.STRIDE,
        b_strides_swapped=c.TRANSPOSED,
        dot_without_accumulator=c.LOST,
        f16_accumulator=c.NARROW_SUMS,
        result_through_bf16=c.NARROW_RESULT,
        store_mask_uses_rows=c.UNWRITTEN,
    ),
]
