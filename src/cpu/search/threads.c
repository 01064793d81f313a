#include "cpu/search/threads.h"

typedef struct row_loop {
    rf_rows_fn task;
    void *argument;
    rf_range rows;
    int64_t step;
} row_loop;

static void run_rows(void *argument, int64_t number, int worker) {
    (void)worker;
    const row_loop *loop = argument;
    const int64_t first = loop->rows.first + number * loop->step;
    loop->task(loop->argument, (rf_range){first, rf_min(first + loop->step, loop->rows.end)});
}

rf_status rf_for_rows(rf_context *context, rf_range rows, double cycles, rf_rows_fn task,
                      void *argument) {
    row_loop loop = {task, argument, rows, 1 + (int64_t)(RF_SHARE_OF_WORK / (cycles + 1))};
    return rf_parallel(context, rf_threads_for(context, cycles * (double)rf_length(rows)),
                       rf_divide_up(rf_length(rows), loop.step), run_rows, &loop);
}
