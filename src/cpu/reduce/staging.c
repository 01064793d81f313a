/* Staging dense elements of any type and strides as contiguous f32 or f64. */
#include "cpu/reduce/read.h"

/* Runs of `length` elements: `runs` of them for each of `rows` rows. Strides count elements. The
 * runs of a row are staged one after another, and rows are staged `pitch` bytes apart. */
typedef struct box {
    const char *first;
    int64_t length, stride, runs, run_stride, rows, row_stride, pitch;
    int64_t ahead; /* bytes from an element to one worth prefetching */
} box;

/* Shorter runs are converted with no call for each. */
enum { LONG_RUN = 32 };

RF_INLINE void convert_vector(const char *first, rf_type from, int64_t k, rf_type to, void *out) {
    if (to == RF_F64) {
        rf_store_lane(out, RF_F64, k, rf_load_lane(first, from, k));
    } else {
        const rf_lane_floats floats = rf_load_lane_floats(first, from, k);
        memcpy((float *)out + k, &floats, sizeof floats);
    }
}

RF_INLINE void convert_run(bool is_long, const char *first, rf_type from, int64_t stride,
                           int64_t count, int64_t ahead, rf_type to, void *out) {
    const int64_t size = rf_type_size(from), step = rf_max(RF_LINE_BYTES / 2 / size, RF_LANES);
    int64_t k = 0;
    for (; is_long && stride == 1 && k + step <= count; k += step) {
        rf_prefetch((uintptr_t)first + (uintptr_t)(ahead + k * size));
        RF_UNROLL
        for (int64_t j = 0; j < step; j += RF_LANES)
            convert_vector(first, from, k + j, to, out);
    }
    for (; stride == 1 && k + RF_LANES <= count; k += RF_LANES) {
        rf_prefetch((uintptr_t)first + (uintptr_t)(ahead + k * size));
        convert_vector(first, from, k, to, out);
    }
    for (; stride == 0 && k + RF_LANES <= count; k += RF_LANES)
        rf_store_lane(out, to, k, rf_splat(rf_load(first, from, 0)));
    for (; is_long && (to == RF_F64 || from == RF_F32) && k + RF_LANES <= count; k += RF_LANES) {
        rf_lane x = {0};
        RF_UNROLL
        for (int j = 0; j < RF_LANES; j++)
            x[j] = rf_load(first, from, (k + j) * stride);
        rf_prefetch((uintptr_t)first + (uintptr_t)(ahead + k * stride * size));
        rf_store_lane(out, to, k, x);
    }
    for (; k < count; k++) {
        if (to == RF_F64)
            ((double *)out)[k] = rf_load(first, from, k * stride);
        else
            ((float *)out)[k] = (float)rf_load(first, from, k * stride);
        __asm__(""); /* vectorising so few steps would only add overhead */
    }
}

RF_INLINE void convert_long(rf_type from, rf_type to, const void *first, int64_t stride,
                            int64_t count, int64_t ahead, void *out) {
    convert_run(true, first, from, stride, count, ahead, to, out);
}

RF_INLINE void convert_short(rf_type from, rf_type to, box in, char *out) {
    const int64_t size = rf_type_size(from), staged = in.length * rf_type_size(to);
    for (int64_t row = 0; row < in.rows; row++)
        for (int64_t run = 0; run < in.runs; run++) {
            const char *first = in.first + (row * in.row_stride + run * in.run_stride) * size;
            rf_prefetch((uintptr_t)first + (uintptr_t)in.ahead);
            convert_run(false, first, from, in.stride, in.length, in.ahead, to,
                        out + row * in.pitch + run * staged);
        }
}

/* This calls CONVERT(from, to) with both types as constants. */
#define CONVERT_TYPE(id, Stored, kind, result, load)                                               \
    case id:                                                                                       \
        if ((result) == RF_F64 || to == RF_F64)                                                    \
            CONVERT(id, RF_F64);                                                                   \
        else                                                                                       \
            CONVERT(id, RF_F32);                                                                   \
        break;

static void stage_long(rf_type from, const void *first, int64_t stride, int64_t count,
                       int64_t ahead, rf_type to, void *out) {
#define CONVERT(from, to) convert_long(from, to, first, stride, count, ahead, out)
    switch (from) { RF_ELEMENT_TYPES(CONVERT_TYPE) }
#undef CONVERT
}

static void stage_box(const box *in, rf_type from, rf_type to, char *out) {
    if (in->length < LONG_RUN) {
#define CONVERT(from, to) convert_short(from, to, *in, out)
        switch (from) { RF_ELEMENT_TYPES(CONVERT_TYPE) }
#undef CONVERT
        return;
    }
    for (int64_t row = 0; row < in->rows; row++)
        for (int64_t run = 0; run < in->runs; run++)
            stage_long(from,
                       in->first +
                           (row * in->row_stride + run * in->run_stride) * rf_type_size(from),
                       in->stride, in->length, in->ahead, to,
                       out + row * in->pitch + run * in->length * rf_type_size(to));
}

void rf_stage_run(rf_type from, const void *first, int64_t count, rf_type to, void *out) {
    stage_long(from, first, 1, count, RF_LEAD_BYTES, to, out);
}

/* Where short runs lie far apart, prefetching goes some runs ahead. */
static int64_t lead_of(const box *in, int64_t size) {
    enum { RUNS_AHEAD = 16 };
    const int64_t apart = (in->rows > 1 ? in->row_stride : in->run_stride) * size;
    const int64_t bytes = in->length * (in->rows > 1 ? in->runs : 1) * size;
    return RUNS_AHEAD * imaxabs(apart) > RF_LEAD_BYTES && bytes < RF_LEAD_BYTES ? RUNS_AHEAD * apart
                                                                                : RF_LEAD_BYTES;
}

/* Stages `count` steps of `depth` > 0 loops, from step `index` on, for each of the box's rows. */
static void stage_steps(const rf_fold *fold, int operand, const rf_loop *loops, int depth,
                        int64_t index, int64_t count, box in, char *out) {
    const rf_type from = fold->x[operand].type;
    const int64_t size = rf_type_size(from);
    const rf_loop *inner = &loops[depth - 1], *next = &loops[rf_max(depth - 2, 0)];
    const char *origin = in.first;
    in.stride = inner->stride[operand];
    in.run_stride = next->stride[operand];
    for (int64_t run = index / inner->length, at = index % inner->length; count > 0; at = 0) {
        in.first = origin + (rf_offset_in(loops, depth - 1, operand, run) + at * in.stride) * size;
        in.length = rf_min(count, inner->length - at);
        in.runs = in.length < inner->length
                      ? 1
                      : rf_min(count / in.length, next->length - run % next->length);
        in.ahead = lead_of(&in, size);
        stage_box(&in, from, fold->type, out);
        out += in.runs * in.length * rf_type_size(fold->type);
        count -= in.runs * in.length;
        run += in.runs;
    }
}

void rf_stage_dense(const rf_fold *fold, int operand, int64_t position, int64_t count, char *out) {
    const rf_matrix *x = &fold->x[operand];
    const rf_nest *nest = fold->nest;
    const box in = {.first = x->data, .rows = 1};
    const rf_loop plain[] = {{fold->segments.total, {x->row_stride, x->row_stride}, 0},
                             {x->cols, {x->col_stride, x->col_stride}, 0}};
    if (nest) {
        stage_steps(fold, operand, nest->loops, nest->kept + nest->reduced, position, count, in,
                    out);
        return;
    }
    const int64_t row = position / x->cols, col = position % x->cols;
    if (count <= x->cols - col)
        stage_long(x->type, rf_element_address(x, row, col), x->col_stride, count, RF_LEAD_BYTES,
                   fold->type, out);
    else
        stage_steps(fold, operand, plain, 2, position, count, in, out);
}

void rf_stage_across(const rf_fold *fold, int operand, int64_t segment, const rf_panel *panel,
                     char *out) {
    const rf_matrix *x = &fold->x[operand];
    const int64_t size = rf_type_size(x->type);
    box in = {.length = panel->width,
              .stride = x->row_stride,
              .runs = 1,
              .row_stride = x->col_stride,
              .pitch = panel->stride[operand],
              .ahead = RF_LEAD_BYTES};
    for (int64_t row = 0; row < panel->depth; row += in.rows, out += in.rows * in.pitch) {
        in.rows = rf_min(panel->depth - row, rf_run_from(fold, panel->row + row));
        in.first =
            (const char *)x->data + rf_element_offset(fold, operand, panel->row + row) * size;
        if (fold->nest && fold->nest->kept > 1) {
            stage_steps(fold, operand, fold->nest->loops, fold->nest->kept, segment, panel->width,
                        in, out);
        } else {
            in.first += segment * x->row_stride * size;
            stage_box(&in, x->type, fold->type, out);
        }
    }
}

/* ---- What is done to elements once they are staged ---- */

/* A word without its last 11 bits has at most 53, so each of its two parts is a double. */
static void take_parts(rf_type type, rf_word_part part, rf_lane *staged, int64_t count) {
    const int64_t kept = part == RF_WHOLE_WORD ? -1 : part == RF_LAST_BITS ? 0x7ff : ~0x7ff;
    for (int64_t v = 0; v * RF_LANES < count; v++) {
        const rf_lane_mask words = (rf_lane_mask)staged[v] & kept;
        const rf_lane x =
            type == RF_I64 ? rf_load_lane(&words, RF_I64, 0) : rf_load_lane(&words, RF_U64, 0);
        staged[v] =
            part == RF_WHOLE_WORD ? rf_select(rf_abs(x) < 0x1p53, x, rf_splat(rf_nan())) : x;
    }
}

RF_INLINE void drop_weights(rf_type type, const rf_lane *x, rf_lane *weights, int64_t count) {
    for (int64_t v = 0; v * rf_lanes_of(type) < count; v++)
        weights[v] = rf_blend(rf_nan_as(type, x[v]), (rf_lane){0}, weights[v]);
}

void rf_adjust_elements(const rf_fold *fold, rf_worker *worker, int64_t place, int64_t count) {
    rf_lane *const staged[] = {worker->staged[0] + place / RF_VECTOR_BYTES,
                               worker->staged[1] + place / RF_VECTOR_BYTES};
    const double scale = fold->scale;
    for (int64_t v = 0; scale != 0 && v * RF_LANES < count; v++)
        staged[0][v] *= scale;
    for (int k = 0; k < 2; k++)
        if (fold->words[k])
            take_parts(fold->words[k], fold->parts[k], staged[k], count);
    if (fold->skip_nan && fold->operands == 2)
        RF_AS(fold->type, drop_weights, staged[0], staged[1], count);
}
