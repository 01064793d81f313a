/* The matches in staged rows, by stream compaction. Threads mark and count the matches of each
 * chunk of the buffer. A prefix sum then tells where each chunk's go, in order. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

enum { LONGEST_CHUNK = 1 << 14 };

typedef struct compaction {
    const rf_pairs_job *job;
    const struct rf_pairs_kernels *kernels;
    int64_t pairs, chunk_length;
    uint64_t *marks;
    int64_t *starts; /* the matches before each chunk */

    /* The current batch. */
    int64_t first_chunk;
    rf_match_columns to;
} compaction;

int64_t rf_compacting_bytes(int64_t pairs) {
    return (pairs / RF_MARKS_PER_WORD + pairs / RF_LEAST_COMPACTED + 3) * (int64_t)sizeof(int64_t);
}

static rf_range chunk_at(const compaction *work, int64_t chunk) {
    return (rf_range){chunk * work->chunk_length,
                      rf_min((chunk + 1) * work->chunk_length, work->pairs)};
}

/* Nothing is written up to the diagonal. With all its bits set, a value is NaN. */
static void drop_lower_triangle(const rf_pairs_job *job, rf_range places) {
    const int64_t size = rf_type_size(job->type), width = job->stride;
    for (int64_t r = places.first / width; r * width < places.end; r++) {
        const int64_t first = rf_max(r * width, places.first);
        const int64_t end = rf_min(r * width + job->first_row + r + 1, places.end);
        if (first < end)
            memset((char *)job->values + first * size, -1, (size_t)((end - first) * size));
    }
}

static void mark_chunk(void *argument, int64_t chunk, int worker) {
    (void)worker;
    const compaction *work = argument;
    const rf_pairs_job *job = work->job;
    const rf_range places = chunk_at(work, chunk);
    if (job->self)
        drop_lower_triangle(job, places);
    work->starts[chunk + 1] = work->kernels->mark(
        job, (const char *)job->values + places.first * rf_type_size(job->type), rf_length(places),
        job->cutoff, true, work->marks + places.first / RF_MARKS_PER_WORD);
}

/* A place's row is the high word of (place + 1) floor((2^64 - 1) / width). That product is below
 * (place + 1) 2^64 / width by at most place + 1, so this holds while (place + 1) width < 2^64. */
RF_INLINE void write_chunk_as(const compaction *work, int64_t chunk, size_t size) {
    const rf_range places = chunk_at(work, chunk);
    const int64_t width = work->job->stride, top = work->job->first_row;
    const uint64_t inverse = UINT64_MAX / (uint64_t)width;
    const char *from = work->job->values;
    const rf_match_columns to = work->to;
    int64_t m = work->starts[chunk] - work->starts[work->first_chunk];
    for (int64_t first = places.first; first < places.end; first += RF_MARKS_PER_WORD)
        for (uint64_t word = work->marks[first / RF_MARKS_PER_WORD]; word; word &= word - 1, m++) {
            const int64_t place = first + __builtin_ctzll(word);
            const int64_t r = (int64_t)rf_multiply_high((uint64_t)place + 1, inverse);
            to.i[m] = top + r;
            to.j[m] = place - r * width;
            memcpy((char *)to.values + (size_t)m * size, from + (size_t)place * size, size);
        }
}

/* Each thread takes one run of chunks, since two that fault in the same huge page would wait. */
typedef struct batch_writing {
    const compaction *work;
    int64_t chunks, threads;
} batch_writing;

static void write_chunks(void *argument, int64_t task, int worker) {
    (void)worker;
    const batch_writing *batch = argument;
    const compaction *work = batch->work;
    const int64_t end = work->first_chunk + (task + 1) * batch->chunks / batch->threads;
    for (int64_t c = work->first_chunk + task * batch->chunks / batch->threads; c < end; c++)
        if (work->job->type == RF_F64)
            write_chunk_as(work, c, sizeof(double));
        else
            write_chunk_as(work, c, sizeof(float));
}

rf_status rf_compact_matches(rf_context *context, const rf_stage *stage, const void *output) {
    const rf_match_output *out = output;
    const int64_t pairs = stage->job.row_count * stage->job.stride;
    compaction work = {
        .job = &stage->job,
        .kernels = context->isa->pairs,
        .pairs = pairs,
        .chunk_length = out->capacity < LONGEST_CHUNK ? RF_LEAST_COMPACTED : LONGEST_CHUNK,
        .marks = stage->scratch,
        .starts = (int64_t *)stage->scratch + rf_divide_up(pairs, RF_MARKS_PER_WORD)};
    const int64_t chunks = rf_divide_up(pairs, work.chunk_length);
    int64_t *starts = work.starts;
    RF_TRY(rf_parallel(context, rf_threads_for(context, (double)pairs / 2), chunks, mark_chunk,
                       &work));
    starts[0] = 0;
    for (int64_t c = 0; c < chunks; c++)
        starts[c + 1] += starts[c];

    for (int64_t end = 0; end < chunks; work.first_chunk = end) {
        while (end < chunks && starts[end + 1] - starts[work.first_chunk] <= out->capacity)
            end++;
        const int64_t count = starts[end] - starts[work.first_chunk];
        if (count == 0)
            continue;
        const int threads = rf_threads_for(context, 6 * (double)count);
        RF_TRY(rf_open_batch(out, count, &work.to));
        RF_TRY(rf_parallel(context, threads, threads, write_chunks,
                           &(batch_writing){&work, end - work.first_chunk, threads}));
        RF_TRY(rf_close_batch(out, count, work.to));
    }
    return RF_OK;
}
