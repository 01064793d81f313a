/* Shares the running sums' work among threads. */
#include "cpu/kmeans/kernels.h"

#include "cpu/cpu.h"
#include "search/engine.h"

enum {
    WORDS = 3, /* of a ball */
    LINE_WORDS = 8,
    ROWS_PER_TABLE_ROW = 16, /* with fewer, adding up a table more takes longer than it saves */
    TASK_ELEMENTS = 1 << 18
};

static int64_t row_elements(const rf_matrix *x) {
    return rf_is_sparse(x) ? x->entries / x->rows + 1 : x->cols;
}

rf_status rf_open_running_sums(rf_context *context, const rf_pairs_job *job,
                               rf_running_sums *sums) {
    const rf_matrix *x = &job->a;
    const int64_t k = job->b.rows, lanes = context->isa->kmeans->lanes / 2;
    const int64_t pitch = WORDS * rf_round_up(x->cols, lanes);
    const int64_t count_pitch = rf_round_up(k, LINE_WORDS);
    const int64_t table_words = k * pitch + count_pitch, row_words = rf_divide_up(x->rows, 2);
    const int64_t useful = x->rows * row_elements(x) / (ROWS_PER_TABLE_ROW * k * x->cols);
    const int64_t most = rf_max(rf_min(context->threads, useful), 1);
    const int64_t word = 2 * sizeof(double); /* as it counts against the room */
    const int64_t room =
        rf_budget_room(&context->host_memory, (most * table_words + row_words) * word) / word;
    const int64_t tables = (room - row_words) / table_words;
    *sums = (rf_running_sums){context, *x, job->b, tables, pitch, .count_pitch = count_pitch};
    if (tables < 1)
        return RF_OK;
    sums->sums =
        rf_allocate(context, tables * table_words + row_words, sizeof(double), "the centres' sums");
    if (!sums->sums)
        return RF_ERROR_MEMORY;
    sums->counts = (int64_t *)(sums->sums + tables * k * pitch);
    sums->summed = (int32_t *)(sums->counts + tables * count_pitch);
    RF_TRY(rf_set_bytes(context, sums->sums, 0, tables * table_words * (int64_t)sizeof(double)));
    return rf_set_bytes(context, sums->summed, UINT8_MAX, x->rows * (int64_t)sizeof(int32_t));
}

typedef struct moving {
    const rf_running_sums *sums;
    const int64_t *labels;
    int64_t *stamps;
    int64_t step, each; /* rows or centres in a task */
    atomic_bool some_left;
} moving;

static void move_rows(void *argument, int64_t task, int worker) {
    const moving *work = argument;
    const rf_running_sums *sums = work->sums;
    sums->context->isa->kmeans->move_rows(sums, work->labels, task * work->each,
                                          rf_min((task + 1) * work->each, sums->x.rows), worker);
}

static void round_centres(void *argument, int64_t task, int worker) {
    (void)worker;
    moving *work = argument;
    const rf_running_sums *sums = work->sums;
    const int64_t end = rf_min((task + 1) * work->each, sums->centres.rows);
    for (int64_t centre = task * work->each; centre < end; centre++) {
        int64_t count = 0;
        for (int64_t table = 0; table < sums->tables; table++)
            count += sums->counts[table * sums->count_pitch + centre];
        if (count == 0 || work->stamps[centre] != work->step)
            continue;
        if (sums->context->isa->kmeans->round_centre(sums, centre, count))
            work->stamps[centre] = -1;
        else
            work->some_left = true;
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the tasks write `stamps` */
rf_status rf_move_by_running_sums(rf_running_sums *sums, const int64_t *labels, int64_t *stamps,
                                  int64_t step, bool *all_moved) {
    enum { ROW_ELEMENTS = 8, ROUNDING_ELEMENTS = 8 }; /* what a row, and a result, is worth */
    rf_context *context = sums->context;
    moving work = {sums, labels, stamps, step,
                   .each = TASK_ELEMENTS / (row_elements(&sums->x) + ROW_ELEMENTS) + 1};
    RF_TRY(rf_parallel(context, (int)sums->tables, rf_divide_up(sums->x.rows, work.each), move_rows,
                       &work));
    work.each = TASK_ELEMENTS / (sums->x.cols * (sums->tables + ROUNDING_ELEMENTS)) + 1;
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(sums->centres.rows, work.each),
                       round_centres, &work));
    *all_moved = !work.some_left;
    return RF_OK;
}
