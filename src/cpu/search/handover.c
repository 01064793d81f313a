/* Giving the rest of a task to a sharper engine, which packs its rows in the task's scratch. */
#include "cpu/search/engine.h"

typedef struct successor {
    rf_cpu_plan plan;
    rf_task task;
} successor;

static void *place_piece(rf_arena *arena, const rf_cpu_plan *plan, rf_side side, int64_t rows) {
    const rf_cpu_engine *engine = plan->engine;
    return rf_place(arena, engine->pack ? engine->piece_bytes(plan, side, (rf_range){0, rows}) : 0,
                    1);
}

static successor lay_out(rf_arena *arena, const rf_cpu_engine *engine, const rf_cpu_plan *plan) {
    successor next = {.plan = *plan};
    const rf_block_shape best = engine->best_shape(plan);
    next.plan.engine = engine;
    next.plan.ranks = false;
    next.plan.shape = (rf_block_shape){rf_min(plan->shape.height, best.height),
                                       rf_min(plan->shape.width, best.width)};
    next.task.a = place_piece(arena, &next.plan, RF_SIDE_A, next.plan.shape.height);
    next.task.b = place_piece(arena, &next.plan, RF_SIDE_B, next.plan.shape.width);
    next.task.scratch = rf_place(arena, engine->scratch_bytes(&next.plan), 1);
    return next;
}

int64_t rf_hand_over_bytes(const rf_cpu_engine *engine, const rf_cpu_plan *plan) {
    rf_arena size = {0};
    lay_out(&size, engine, plan);
    return size.bytes;
}

void rf_hand_over(const rf_cpu_engine *engine, const rf_cpu_plan *plan, const rf_task *task,
                  rf_range rows) {
    successor next = lay_out(&(rf_arena){task->scratch, 0}, engine, plan);
    const rf_block_shape shape = next.plan.shape;
    const rf_range cols = task->block.cols;
    rf_pair_block *block = &next.task.block;
    next.task.worker = task->worker;
    next.task.hints = task->hints;
    if (plan->ranks)
        plan->sink->open_rows(plan->sink, rows);
    for (int64_t i = rows.first; i < rows.end; i += shape.height) {
        block->rows = (rf_range){i, rf_min(i + shape.height, rows.end)};
        if (engine->pack)
            engine->pack(&next.plan, RF_SIDE_A, block->rows, next.task.a, next.task.scratch);
        for (int64_t j = cols.first + rf_first_column(plan, i, cols);
             j < cols.end && !rf_interrupted(plan->context); j += shape.width) {
            block->cols = (rf_range){j, rf_min(j + shape.width, cols.end)};
            if (engine->pack)
                engine->pack(&next.plan, RF_SIDE_B, block->cols, next.task.b, next.task.scratch);
            engine->compare(&next.plan, &next.task);
        }
    }
    if (plan->ranks)
        plan->sink->close_rows(plan->sink, rows);
}
