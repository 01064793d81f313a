/* The neighbours in staged rows. Random pivots narrow a row down to a few more than k values, as in
 * quickselect, but by counting, so that nothing moves. A stable radix sort puts those in order.
 * Values that tie with the pivot are in order already. */
#include "cpu/cpu.h"
#include "cpu/search/order.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, PASSES = 3, SHORT_LIST = 64 };

typedef struct staged_row {
    const rf_pairs_job *job;
    const struct rf_pairs_kernels *kernels;
    const void *values;
    int64_t k;
    uint64_t *marks;
    uint64_t *keys, *spare; /* a key has a column in its low half */
    uint64_t random;
} staged_row;

/* The most values that are sorted. */
static int64_t most_for(int64_t others, int64_t k) {
    return rf_min(k + k / 4 + 1, others);
}

static void lay_out(staged_row *row, rf_arena *arena, int64_t others, int64_t k) {
    row->marks = rf_place(arena, rf_divide_up(others, RF_MARKS_PER_WORD), sizeof(uint64_t));
    row->keys = rf_place(arena, most_for(others, k), sizeof(uint64_t));
    row->spare = rf_place(arena, most_for(others, k), sizeof(uint64_t));
}

int64_t rf_top_k_bytes(int64_t others, int64_t k) {
    staged_row row;
    rf_arena size = {0};
    lay_out(&row, &size, others, k);
    return size.bytes;
}

RF_INLINE double value_at(const staged_row *row, int64_t j) {
    return row->job->type == RF_F64 ? rf_load(row->values, RF_F64, j)
                                    : rf_load(row->values, RF_F32, j);
}

/* ---- Selecting ---- */

static int64_t mark(const staged_row *row, double threshold, bool ties) {
    return row->kernels->mark(row->job, row->values, row->job->b.rows, threshold, ties, row->marks);
}

static double random_value(staged_row *row) {
    return value_at(row, rf_random_place((rf_range){0, row->job->b.rows}, &row->random));
}

/* Gives a value that k reach, and marks those that are nearer, at most `most`. A pivot whose rank
 * is from k to that always ends the loop. */
static double mark_by_pivots(staged_row *row, int64_t most) {
    const rf_metric metric = row->job->metric;
    for (double too_near = rf_nan(), too_far = rf_nan();;) {
        const double pivot = random_value(row);
        if (rf_is_nan(pivot) || rf_passes(metric, pivot, too_near) ||
            rf_passes(metric, too_far, pivot))
            continue;
        if (mark(row, pivot, true) < row->k)
            too_near = pivot;
        else if (mark(row, pivot, false) <= most)
            return pivot;
        else
            too_far = pivot;
    }
}

/* Marks the values that are to be sorted. Gives the value of any neighbours that follow those, or
 * NaN if none do. Even where all could be sorted, one pivot is tried, since most may tie. */
static double mark_nearest(staged_row *row) {
    const int64_t most = most_for(row->job->b.rows, row->k);
    const double cutoff = rf_cutoff_of(row->job, 0), pivot = random_value(row);
    if (rf_passes(row->job->metric, pivot, cutoff) && mark(row, pivot, true) >= row->k &&
        mark(row, pivot, false) <= most)
        return pivot;
    return mark(row, cutoff, true) <= most ? rf_nan() : mark_by_pivots(row, most);
}

/* ---- Sorting ---- */

/* Each key's place is the number of lower ones, which the compiler counts by vectors. */
static void enumeration_sort(const uint64_t *from, int64_t count, uint64_t *to) {
    enum { STEP = 8 };
    _Static_assert((int64_t)SHORT_LIST << PASSES * DIGIT_BITS <= INT32_MAX,
                   "digits and a place fit");
    int32_t keys[SHORT_LIST] = {0}, places[STEP];
    for (int32_t n = 0; n < count; n++)
        keys[n] = (int32_t)(from[n] >> 32) * SHORT_LIST + n;
    for (int64_t first = 0; first < count; first += STEP) {
        memset(places, 0, sizeof places);
        for (int64_t other = 0; other < count; other++)
#pragma GCC unroll 1
            for (int n = 0; n < STEP; n++)
                places[n] += keys[other] < keys[first + n];
        for (int64_t n = first; n < rf_min(first + STEP, count); n++)
            to[places[n - first]] = from[n];
    }
}

RF_INLINE unsigned digit_of(uint64_t key, int pass) {
    return (key >> (32 + pass * DIGIT_BITS)) % DIGITS;
}

/* By the digits above the columns. `from` is used up. */
static void radix_sort(uint64_t *from, int64_t count, uint64_t *to) {
#define EACH_PASS _Pragma("GCC unroll 3") for (int pass = 0; pass < PASSES; pass++)
    _Static_assert(PASSES % 2 == 1, "the last pass writes to `to`");
    uint32_t starts[PASSES][DIGITS] = {0}, totals[PASSES] = {0};
    for (int64_t n = 0; n < count; n++)
        EACH_PASS starts[pass][digit_of(from[n], pass)]++;
    for (int digit = 0; digit < DIGITS; digit++)
        EACH_PASS {
            const uint32_t own = starts[pass][digit];
            starts[pass][digit] = totals[pass];
            totals[pass] += own;
        }
    EACH_PASS {
        const uint64_t *source = pass % 2 ? to : from;
        uint64_t *target = pass % 2 ? from : to;
        for (int64_t n = 0; n < count; n++)
            target[starts[pass][digit_of(source[n], pass)]++] = source[n];
    }
#undef EACH_PASS
}

/* Lower is nearer, and -0 ranks with +0. */
RF_INLINE uint64_t rank_of(double value, double sign) {
    const uint64_t bits = rf_bits(value * sign + 0.0);
    return bits ^ ((uint64_t)((int64_t)bits >> 63) | (uint64_t)1 << 63);
}

/* Sorts keys whose columns rise, by the leading bits of the range that their ranks span. Gives
 * whether that left bits out. */
static bool sort_roughly(const staged_row *row, uint64_t *keys, int64_t count) {
    const double sign = -rf_score(row->job->metric, 1);
    uint64_t *spare = row->spare, least = UINT64_MAX, greatest = 0;
    for (int64_t n = 0; n < count; n++) {
        const uint64_t rank = spare[n] = rank_of(value_at(row, rf_key_row(keys[n])), sign);
        least = rank < least ? rank : least;
        greatest = rank > greatest ? rank : greatest;
    }
    if (least >= greatest)
        return false;
    const int shift = (int)rf_max(64 - rf_leading_zeros(greatest - least) - PASSES * DIGIT_BITS, 0);
    for (int64_t n = 0; n < count; n++)
        spare[n] = (spare[n] - least) >> shift << 32 | (uint64_t)rf_key_row(keys[n]);
    if (count <= SHORT_LIST)
        enumeration_sort(spare, count, keys);
    else
        radix_sort(spare, count, keys);
    return shift > 0;
}

/* Keys that a rough sort leaves level are sorted again. `ends` has the ends of the runs that are
 * being gone through, each within the one before. */
static void sort(const staged_row *row, int64_t count) {
    uint64_t *keys = row->keys;
    int64_t ends[64 / (PASSES * DIGIT_BITS) + 1] = {count};
    int depth = sort_roughly(row, keys, count) ? 0 : -1;
    for (int64_t first = 0; depth >= 0;) {
        const int64_t last = ends[depth] - 1;
        while (first < last && (keys[first] ^ keys[first + 1]) >> 32)
            first++;
        if (first >= last) {
            first = ends[depth--];
            continue;
        }
        int64_t end = first + 2;
        while (end <= last && (keys[first] ^ keys[end]) >> 32 == 0)
            end++;
        if (sort_roughly(row, keys + first, end - first))
            ends[++depth] = end;
        else
            first = end;
    }
}

/* ---- A row ---- */

RF_INLINE void write_row_as(const staged_row *row, int64_t start, int64_t sorted, double tie,
                            rf_type type) {
    const rf_pairs_job *job = row->job;
    const size_t size = (size_t)rf_type_size(type);
    const char *from = row->values;
    char *values = (char *)job->values + (size_t)start * size;
    int64_t *indices = job->indices + start, place = 0;
    const int64_t k = row->k, others = rf_is_nan(tie) ? 0 : job->b.rows;
    for (; place < sorted; place++) {
        const int64_t j = indices[place] = rf_key_row(row->keys[place]);
        memcpy(values + (size_t)place * size, from + (size_t)j * size, size);
    }
    for (int64_t j = 0; j < others && place < k; j++) {
        indices[place] = j;
        memcpy(values + (size_t)place * size, from + (size_t)j * size, size);
        place += rf_load(from, type, j) == tie;
    }
}

typedef struct ranking {
    rf_context *context;
    const rf_stage *stage;
    const rf_pairs_job *job;
    int64_t step; /* rows in a task */
} ranking;

static void rank_row(rf_context *context, staged_row *row, int64_t i) {
    const rf_pairs_job *job = row->job;
    const double tie = mark_nearest(row);
    int64_t count = 0;
    for (int64_t first = 0; first < job->b.rows; first += RF_MARKS_PER_WORD)
        for (uint64_t word = row->marks[first / RF_MARKS_PER_WORD]; word; word &= word - 1)
            row->keys[count++] = (uint64_t)(first + __builtin_ctzll(word));
    sort(row, count);

    const int64_t start = (i - job->first_row) * job->stride, sorted = rf_min(count, row->k);
    if (job->type == RF_F64)
        write_row_as(row, start, sorted, tie, RF_F64);
    else
        write_row_as(row, start, sorted, tie, RF_F32);
    for (int64_t place = rf_is_nan(tie) ? sorted : row->k;
         place < job->stride && !rf_interrupted_at(context, place); place++) {
        job->indices[start + place] = -1;
        rf_store(job->values, job->type, start + place, rf_nan());
    }
}

static void rank_rows(void *argument, int64_t task, int worker) {
    const ranking *work = argument;
    const rf_pairs_job *job = work->job, *staged = &work->stage->job;
    const int64_t others = job->b.rows, k = rf_min(job->stride, others);
    staged_row row = {job, work->context->isa->pairs, .k = k, .random = RF_FIRST_RANDOM};
    lay_out(&row, &(rf_arena){work->stage->scratch, worker * rf_top_k_bytes(others, k)}, others, k);
    for (int64_t r = task * work->step; r < rf_min((task + 1) * work->step, staged->row_count);
         r++) {
        void *values = (char *)staged->values + r * others * rf_type_size(job->type);
        if (job->self)
            rf_store(values, job->type, staged->first_row + r, rf_nan());
        row.values = values;
        rank_row(work->context, &row, staged->first_row + r);
    }
}

rf_status rf_take_top_k(rf_context *context, const rf_stage *stage, const void *job) {
    enum { PAIRS_PER_TASK = 8192 };
    ranking work = {context, stage, job, rf_divide_up(PAIRS_PER_TASK, stage->job.b.rows)};
    return rf_parallel(context, stage->threads, rf_divide_up(stage->job.row_count, work.step),
                       rank_rows, &work);
}
