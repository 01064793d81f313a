/* The sink for a cut-off. A batch is the matches of a block: threads gather them in any order in
 * a buffer of fixed size, and the calling thread sorts them and hands them over. A block that
 * overflows the buffer is done again in smaller parts, so memory does not depend on the matches.
 * If many pairs match, staged.h takes the place of all this. */
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

#define PURPOSE "a batch of matches"

enum {
    LARGEST_BATCH = 1 << 19, /* malloc keeps that much for the next call */
    SMALL_BATCH = 1 << 16,   /* it takes no huge pages */
    SMALLEST_BATCH = 16,
    LONGEST_PAGE = 256,  /* threads take the buffer a page at a time */
    FIRST_HEIGHT = 16384 /* rows before the first batch */
};

typedef struct page {
    _Alignas(RF_CACHE_LINE) rf_range unused;
} page;

typedef struct batch {
    rf_cpu_sink sink;
    rf_pair_block block;
    int64_t capacity, page_length;
    _Atomic int64_t taken;
    int64_t count; /* once they are gathered */

    page *pages;              /* one for each thread */
    rf_match *found, *sorted; /* i is -1 in the unused end of a page */
    int64_t *starts;          /* capacity + 1 */
} batch;

static void lay_out(batch *matches, rf_arena *arena, int threads) {
    matches->pages = rf_place(arena, threads, sizeof(page));
    matches->found = rf_place(arena, matches->capacity, sizeof(rf_match));
    matches->sorted = rf_place(arena, matches->capacity, sizeof(rf_match));
    matches->starts = rf_place(arena, matches->capacity + 1, sizeof(int64_t));
}

/* ---- Gathering ---- */

static double threshold(rf_cpu_sink *sink, int64_t i, int64_t from) {
    (void)from;
    return rf_cutoff_of(sink->job, i);
}

/* Copies matches to a thread's pages, as far as there is room. */
RF_INLINE void append(batch *matches, int worker, const rf_match *found, int64_t count) {
    rf_range *unused = &matches->pages[worker].unused;
    while (count > 0) {
        if (rf_length(*unused) == 0) {
            const int64_t first = matches->sink.full
                                      ? matches->capacity
                                      : atomic_fetch_add(&matches->taken, matches->page_length);
            if (first + matches->page_length > matches->capacity) {
                matches->sink.full = true;
                return;
            }
            *unused = (rf_range){first, first + matches->page_length};
        }
        const int64_t part = count == 1 ? 1 : rf_min(count, rf_length(*unused));
        memcpy(matches->found + unused->first, found, (size_t)part * sizeof *found);
        unused->first += part;
        found += part;
        count -= part;
    }
}

static double offer(rf_cpu_sink *sink, int worker, int64_t i, int64_t j, double value,
                    int64_t from) {
    batch *matches = (batch *)sink;
    const rf_range cols = matches->block.cols;
    if (rf_qualifies(sink->job, i, j, value) && j >= cols.first && j < cols.end)
        append(matches, worker, &(rf_match){i, j, value}, 1);
    return threshold(sink, i, from);
}

static void offer_all(rf_cpu_sink *sink, int worker, const rf_match *found, int64_t count) {
    batch *matches = (batch *)sink;
    if (!rf_has_selection(&sink->job->filters) &&
        rf_length(matches->block.cols) == sink->job->b.rows)
        append(matches, worker, found, count);
    else
        for (const rf_match *m = found; m < found + count; m++)
            offer(sink, worker, m->i, m->j, m->value, 0);
}

static rf_status gather(batch *matches, rf_cpu_search *search) {
    matches->taken = 0;
    matches->sink.full = false;
    memset(matches->pages, 0, (size_t)search->threads * sizeof(page));
    RF_TRY(rf_cpu_search_run(search, matches->block));
    matches->count = matches->taken;
    for (int worker = 0; worker < search->threads; worker++) {
        const rf_range unused = matches->pages[worker].unused;
        matches->count -= rf_length(unused);
        for (int64_t place = unused.first; place < unused.end; place++)
            matches->found[place].i = -1;
    }
    return RF_OK;
}

/* ---- Handing over ---- */

static void insertion_sort(rf_match *row, int64_t count) {
    for (int64_t m = 1; m < count; m++) {
        const rf_match next = row[m];
        int64_t place = m;
        for (; place > 0 && row[place - 1].j > next.j; place--)
            row[place] = row[place - 1];
        row[place] = next;
    }
}

/* By each byte of the columns that differs among them, from the lowest. */
static void radix_sort(rf_match *row, int64_t count, rf_match *spare) {
    uint64_t differing = 0;
    for (int64_t m = 1; m < count; m++)
        differing |= (uint64_t)(row[m].j ^ row[0].j);
    rf_match *from = row, *to = spare;
    for (int shift = 0; differing; shift += 8, differing >>= 8) {
        int32_t starts[257] = {0};
        for (const rf_match *m = from; m < from + count; m++)
            starts[(m->j >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (const rf_match *m = from; m < from + count; m++)
            to[starts[m->j >> shift & 255]++] = *m;
        to = from;
        from = from == row ? spare : row;
    }
    if (from != row)
        memcpy(row, from, (size_t)count * sizeof *row);
}

static void order_columns(rf_match *row, int64_t count, rf_match *spare) {
    enum { SHORT_ROW = 48 };
    int64_t ordered = 1;
    while (ordered < count && row[ordered - 1].j < row[ordered].j)
        ordered++;
    if (ordered < count && count <= SHORT_ROW)
        insertion_sort(row, count);
    else if (ordered < count)
        radix_sort(row, count, spare);
}

/* A counting sort. */
static void sort_by_row(const batch *matches) {
    const int64_t top = matches->block.rows.first, height = rf_length(matches->block.rows);
    const rf_match *end = matches->found + matches->taken;
    rf_match *restrict sorted = matches->sorted;
    int64_t *restrict starts = matches->starts;
    memset(starts, 0, (size_t)(height + 1) * sizeof *starts);
    for (const rf_match *m = matches->found; m < end; m++)
        if (m->i >= 0)
            starts[m->i - top + 1]++;
    for (int64_t r = 0; r < height; r++)
        starts[r + 1] += starts[r];
    for (const rf_match *m = matches->found; m < end; m++)
        if (m->i >= 0)
            sorted[starts[m->i - top]++] = *m;
}

/* It stops at a match that is out of order, and gives whether there was none. No value is NaN. */
static bool split(const rf_match *from, int64_t count, rf_type type, rf_match_columns to) {
    int64_t last_i = -1, last_j = 0;
    for (int64_t m = 0; m < count; m++) {
        const rf_match next = from[m];
        if (next.i - last_i < (next.j < last_j) || next.i < 0)
            return false;
        last_i = to.i[m] = next.i;
        last_j = to.j[m] = next.j;
        if (type == RF_F64)
            ((double *)to.values)[m] = next.value;
        else
            ((float *)to.values)[m] = (float)next.value;
    }
    return true;
}

/* Matches often come in order, or in order within each row. */
static rf_status hand_over(const batch *matches, rf_match_output out) {
    const rf_type type = matches->sink.job->type;
    const int64_t count = matches->count;
    if (count == 0)
        return RF_OK;
    rf_match_columns to;
    out.buffer = (int64_t *)matches->sorted;
    RF_TRY(rf_open_batch(&out, count, &to));
    if (!split(matches->found, count, type, to)) {
        sort_by_row(matches);
        out.buffer = (int64_t *)matches->found;
        if (!out.room)
            RF_TRY(rf_open_batch(&out, count, &to));
        while (!split(matches->sorted, count, type, to))
            for (int64_t r = 0, start = 0; start < count; start = matches->starts[r++])
                order_columns(matches->sorted + start, matches->starts[r] - start, matches->found);
    }
    return rf_close_batch(&out, count, to);
}

/* ---- Blocks ---- */

/* The next block's shape. It doubles after a batch that filled under a quarter of the buffer. After
 * an overflow it is half the `pairs` that filled the buffer. Columns are split only in a block of
 * one row, so that matches stay in order. */
static rf_block_shape reshaped(const batch *matches, rf_block_shape shape, int64_t pairs) {
    const int64_t others = matches->sink.job->b.rows;
    if (!matches->sink.full && matches->taken > matches->capacity / 4)
        return shape;
    if (!matches->sink.full)
        return shape.width < others
                   ? (rf_block_shape){1, rf_min(2 * shape.width, others)}
                   : (rf_block_shape){rf_min(2 * shape.height, matches->capacity), others};
    const int64_t height = rf_length(matches->block.rows), width = rf_length(matches->block.cols);
    if (height == 1)
        return (rf_block_shape){1, rf_max(rf_min(width, pairs) / 2, 1)};
    return (rf_block_shape){rf_max(rf_min(height, pairs / others) / 2, 1), others};
}

static rf_status stream(batch *matches, rf_cpu_search *search, rf_match_output out) {
    const rf_range rows = rf_window(matches->sink.job);
    const int64_t others = matches->sink.job->b.rows;
    rf_block_shape shape = {rf_min(FIRST_HEIGHT, matches->capacity), others};
    const double matching = search->plan.chosen.problem.matching;
    if (matching > 0.02) /* less may be chance */
        shape.height = (int64_t)fmin((double)shape.height, 1 + 0.7 * (double)matches->capacity /
                                                                   (matching * (double)others));
    matches->page_length =
        rf_min(rf_max(matches->capacity / (16 * (int64_t)search->threads), 1), LONGEST_PAGE);

    for (int64_t i = rows.first, j = 0; i < rows.end;) {
        matches->block = (rf_pair_block){{i, rf_min(i + (j == 0 ? shape.height : 1), rows.end)},
                                         {j, rf_min(j + shape.width, others)}};
        const int64_t before = search->pairs_done;
        RF_TRY(gather(matches, search));
        shape = reshaped(matches, shape, search->pairs_done - before);
        if (matches->sink.full) {
            search->pairs_reported = rf_max(search->pairs_reported, search->pairs_done);
            search->pairs_done = before;
            continue;
        }
        RF_TRY(hand_over(matches, out));
        j = matches->block.cols.end % others;
        i = j == 0 ? matches->block.rows.end : i;
    }
    return RF_OK;
}

static int64_t batch_bytes(batch *matches, int threads) {
    rf_arena size = {0};
    lay_out(matches, &size, threads);
    return size.bytes;
}

/* Clearing a large batch's first huge pages can take longer than a small search. The sample may be
 * low, so this leaves room for far more matches than it shows. */
static int64_t likely_capacity(const rf_cpu_search *search, const rf_pairs_job *job,
                               rf_match_output out) {
    const double pairs = (double)job->row_count * (double)job->b.rows;
    if (search->stage.job.values)
        return out.room ? SMALLEST_BATCH : LARGEST_BATCH;
    const double share = 2 * search->plan.chosen.problem.matching + 0.05;
    return (int64_t)fmin(fmax(share * pairs, SMALL_BATCH), LARGEST_BATCH);
}

static rf_status run_batches(batch *matches, rf_cpu_search *search, rf_match_output out) {
    rf_context *context = search->plan.context;
    matches->capacity = rf_min(matches->capacity, likely_capacity(search, matches->sink.job, out));
    void *memory = rf_allocate(context, batch_bytes(matches, context->threads), 1, PURPOSE);
    if (!memory)
        return RF_ERROR_MEMORY;
    lay_out(matches, &(rf_arena){memory, 0}, context->threads);
    out.buffer = (int64_t *)matches->found;
    out.capacity = out.room ? INT64_MAX : matches->capacity;
    const rf_status status = search->stage.job.values
                                 ? rf_run_staged(search, rf_compact_matches, &out)
                                 : stream(matches, search, out);
    rf_release(context, memory);
    return status;
}

static rf_status find_matches(rf_context *context, const rf_pairs_job *job, rf_match_output out) {
    batch matches = {.sink = {.job = job,
                              .symmetry = job->self ? RF_ABOVE_DIAGONAL : RF_ALL_PAIRS,
                              .threshold = threshold,
                              .offer = offer,
                              .offer_all = offer_all}};
    /* A third of the memory, but no more than twice what every pair would take. */
    const int64_t match_bytes = 2 * sizeof(rf_match) + sizeof(int64_t);
    const double wanted = fmin(2 * (double)job->row_count * (double)job->b.rows, LARGEST_BATCH);
    const int64_t room = rf_budget_room(&context->host_memory, RF_TOO_LARGE) / 3;
    matches.capacity = rf_max(rf_min((int64_t)wanted, room / match_bytes), SMALLEST_BATCH);
    matches.sink.may_stage = matches.capacity >= rf_min(RF_LEAST_COMPACTED, (int64_t)wanted);

    /* The search is planned beside the largest batch, and then tells how much of that is needed. */
    const uint64_t largest = (uint64_t)batch_bytes(&matches, context->threads);
    RF_TRY(rf_budget_take(&context->host_memory, largest, PURPOSE));
    rf_cpu_search search;
    rf_status status = rf_cpu_search_open(&search, context, &matches.sink);
    rf_budget_return(&context->host_memory, largest);
    if (status == RF_OK)
        status = run_batches(&matches, &search, out);
    rf_cpu_search_close(&search);
    return status;
}

rf_status rf_cpu_matches_undivided(rf_context *context, const rf_pairs_job *job,
                                   rf_match_fn receive, void *user) {
    return find_matches(context, job, (rf_match_output){.receive = receive, .user = user});
}

rf_status rf_cpu_matches_into(rf_context *context, const rf_pairs_job *job, rf_match_room_fn room,
                              void *user) {
    return find_matches(context, job, (rf_match_output){.room = room, .user = user});
}
