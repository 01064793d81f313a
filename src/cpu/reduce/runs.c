/* Finding runs, and staging them: expanding CSR, pairing its entries and leaving out NaN. */
#include "cpu/reduce/read.h"

/* Columns `col` up to `col + count` of a CSR row, zeros included. */
static void expand_row(const rf_matrix *x, int64_t row, int64_t col, int64_t count, rf_type type,
                       void *out) {
    memset(out, 0, (size_t)(count * rf_type_size(type)));
    const int64_t end = rf_row_start(x, row + 1);
    for (int64_t entry = rf_find_entry(x, row, col); entry < end; entry++) {
        const int64_t k = rf_entry_column(x, entry) - col;
        if (k >= count)
            break;
        rf_store(out, type, k, rf_load(x->data, x->type, entry));
    }
}

void rf_stage_elements(const rf_fold *fold, int operand, int64_t position, int64_t count,
                       char *out) {
    const rf_matrix *x = &fold->x[operand];
    if (!fold->nest && rf_is_flat(x)) {
        rf_stage_run(x->type, (const char *)x->data + position * rf_type_size(x->type), count,
                     fold->type, out);
        return;
    }
    if (!rf_is_sparse(x)) {
        rf_stage_dense(fold, operand, position, count, out);
        return;
    }
    for (int64_t row = position / x->cols, col = position % x->cols; count > 0; row++, col = 0) {
        const int64_t part = rf_min(count, x->cols - col);
        expand_row(x, x->rows == 1 ? 0 : row, col, part, fold->type, out);
        out += part * rf_type_size(fold->type);
        count -= part;
    }
}

/* Pairs `count` entries of row `row` of operand `side`, after the first `skip`, with the other
 * operand's elements. A column that both hold counts on side 0, and gives two zeros on side 1. */
RF_INLINE void stage_partners_as(rf_type own_type, rf_type other_type, const rf_fold *fold,
                                 int side, int64_t row, int64_t skip, int64_t count,
                                 char *const *out, int64_t place) {
    const rf_matrix *own = &fold->x[side], *other = &fold->x[1 - side];
    const int64_t first = rf_row_start(own, own->rows == 1 ? 0 : row) + skip;
    const int64_t other_row = other->rows == 1 ? 0 : row, end = rf_row_start(other, other_row + 1);
    int64_t next = rf_find_entry(other, other_row, rf_entry_column(own, first));
    for (int64_t k = 0; k < count; k++) {
        const int64_t col = rf_entry_column(own, first + k);
        while (next < end && rf_entry_column(other, next) < col)
            next++;
        const bool both = next < end && rf_entry_column(other, next) == col;
        rf_store(out[side], fold->type, place + k,
                 both && side == 1 ? 0 : rf_load(own->data, own_type, first + k));
        rf_store(out[1 - side], fold->type, place + k,
                 both && side == 0 ? rf_load(other->data, other_type, next) : 0);
    }
}

static void stage_partners(const rf_fold *fold, int side, int64_t row, int64_t skip, int64_t count,
                           char *const *out, int64_t place) {
    const rf_type own = fold->x[side].type, other = fold->x[1 - side].type;
#define STAGE(id, Stored, kind, result, load)                                                      \
    if (own == (id) && other == (id))                                                              \
        stage_partners_as(id, id, fold, side, row, skip, count, out, place);                       \
    else
    RF_FLOATING_TYPES(STAGE)
#undef STAGE
    stage_partners_as(own, other, fold, side, row, skip, count, out, place);
}

static void stage_entry_pairs(const rf_fold *fold, char *const *out, int64_t row, int64_t position,
                              int64_t count) {
    const int64_t skip = position - rf_first_position(fold, row);
    const int64_t in_first = rf_entries_before(fold->x, row + 1) - rf_entries_before(fold->x, row);
    const int64_t part = rf_max(0, rf_min(count, in_first - skip));
    if (part > 0)
        stage_partners(fold, 0, row, skip, part, out, 0);
    if (part < count)
        stage_partners(fold, 1, row, skip + part - in_first, count - part, out, part);
}

RF_INLINE int64_t replace_nan(rf_type type, rf_lane *staged, int64_t count, double filler) {
    int64_t replaced = 0;
    for (int64_t left = count; left > 0; left -= rf_lanes_of(type), staged++) {
        const rf_lane_mask nan = rf_nan_as(type, *staged) & rf_leading_as(type, left);
        *staged = rf_blend(nan, rf_splat_as(type, filler), *staged);
        replaced += __builtin_popcount(rf_mask_bits_as(type, nan));
    }
    return replaced;
}

rf_run rf_read_run(const rf_fold *fold, rf_worker *worker, int64_t place, int64_t segment,
                   int64_t position, int64_t count, double filler) {
    const rf_matrix *x = fold->x;
    rf_run run = {0};
    if (fold->direct && fold->layout != RF_ACROSS) {
        for (int k = 0; k < 2; k++)
            run.data[k] = (const char *)x[k].data +
                          (position + segment * fold->gap[k]) * rf_type_size(fold->type);
        return run;
    }
    for (int k = 0; fold->in_place && k < fold->operands; k++) {
        const rf_stretch stretch = rf_stretch_at(fold, k, position, count);
        if (stretch.count < count)
            break;
        run.data[k] = run.data[1] =
            (const char *)x[k].data + stretch.offset * rf_type_size(fold->type);
        if (k == fold->operands - 1)
            return run;
    }
    char *const out[2] = {(char *)worker->staged[0] + place, (char *)worker->staged[1] + place};
    if (fold->layout == RF_ENTRY_PAIRS)
        stage_entry_pairs(fold, out, segment, position, count);
    else if (fold->layout == RF_ENTRIES)
        rf_stage_run(x->type, (const char *)x->data + position * rf_type_size(x->type), count,
                     fold->type, out[0]);
    else
        for (int k = 0; k < fold->operands; k++)
            rf_stage_elements(fold, k, position, count, (char *)worker->staged[k] + place);
    rf_adjust_staged(fold, worker, place, count);
    if (fold->skip_nan && !fold->extreme)
        run.skipped = RF_AS(fold->type, replace_nan, (rf_lane *)out[0], count, filler);
    run.data[0] = out[0];
    run.data[1] = out[1];
    return run;
}

/* Completes runs whose counts and pivots are set. */
RF_INLINE void read_runs(const rf_slice *slice, rf_lane_mask segment, rf_lane_mask position,
                         rf_runs *runs) {
    const rf_fold *fold = slice->batch->fold;
    runs->skipped = rf_splat(0);
    if (fold->direct) {
        for (int k = 0; k < fold->operands; k++) {
            const rf_lane_mask element =
                fold->gap[k] ? position + segment * fold->gap[k] : position;
            const rf_lane_mask bytes = fold->type == RF_F64 ? element * 8 : element * 4;
            runs->address[k] = (intptr_t)fold->x[k].data + bytes;
        }
        return;
    }
    const rf_lane_mask place = rf_lane_numbers() * (RF_STAGED_BYTES / RF_LANES);
    for (int k = 0; k < 2; k++)
        runs->address[k] = (intptr_t)slice->worker->staged[k] + place;
    for (int r = 0; r < RF_LANES; r++) {
        if (runs->count[r] == 0)
            continue;
        const rf_run run = rf_read_run(fold, slice->worker, place[r], segment[r], position[r],
                                       runs->count[r], runs->pivot[r]);
        runs->skipped[r] = (double)run.skipped;
        for (int k = 0; fold->in_place && k < 2; k++)
            runs->address[k][r] = (intptr_t)run.data[k];
    }
}

RF_INLINE rf_lane_mask at_most(rf_lane_mask x, int64_t limit) {
    return (x & (x < limit)) | (limit & (x >= limit));
}

/* The first positions of the segments from `first` on. Beyond the last, they are its end. */
RF_INLINE rf_lane_mask first_positions(const rf_fold *fold, int64_t first) {
    const rf_segments *segments = &fold->segments;
    rf_lane_mask positions = {0};
    if (fold->layout < RF_ENTRIES && first + RF_LANES <= segments->count)
        return segments->offsets ? (rf_lane_mask)rf_load_vector(segments->offsets + first)
                                 : first * segments->length + rf_lane_numbers() * segments->length;
    RF_UNROLL
    for (int r = 0; r < RF_LANES; r++)
        positions[r] = rf_first_position(fold, rf_min(first + r, segments->count));
    return positions;
}

unsigned rf_read_segments(const rf_slice *slice, int64_t lane, rf_runs *runs) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    /* Splitting a long segment costs a kernel call, which only pays beyond two pieces. */
    const int64_t first = batch->first + lane,
                  piece = (fold->direct ? 2 : 1) * rf_piece_length(fold);
    const rf_lane_mask begin = first_positions(fold, first), r = rf_lane_numbers();
    const rf_lane_mask length = first_positions(fold, first + 1) - begin;
    const int64_t pending = batch->retry ? batch->owner->pending[lane / RF_LANES] : RF_ALL_LANES;
    const rf_lane_mask wanted = (r < batch->end - lane) & ((pending >> r & 1) != 0);
    const rf_lane_mask count = (at_most(length, slice->to) - slice->from) & wanted;
    runs->count = count & (count <= piece);
    runs->longest =
        fold->layout < RF_ENTRIES && !fold->segments.offsets
            ? rf_min(fold->segments.length, piece)
            : (int64_t)rf_lane_greatest(__builtin_convertvector(runs->count, rf_lane))[0];
    runs->pivot = batch->attempt.shifted ? batch->owner->pivots[lane / RF_LANES] : rf_splat(0);
    read_runs(slice, first + r, begin + slice->from, runs);
    return rf_mask_bits(count > piece);
}

void rf_read_pieces(const rf_slice *slice, int64_t lane, rf_positions span, rf_runs *runs) {
    const rf_batch *batch = slice->batch;
    const int64_t piece = rf_piece_length(batch->fold);
    const rf_lane_mask position = span.begin + rf_lane_numbers() * piece,
                       left = span.end - position;
    runs->count = at_most(left, piece) & (left > 0);
    runs->longest = piece;
    runs->pivot = rf_splat(rf_filler(batch, lane));
    read_runs(slice, batch->first + lane + (rf_lane_mask){0}, position, runs);
}
