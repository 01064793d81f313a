#include "cpu/scan/line.h"

#include "cpu/cpu.h"
#include "cpu/stage.h"

const double *rf_split_loaded(const rf_scan_job *job, int count, double *x, double *rests) {
    const rf_type type = job->x.matrix.type;
    bool split = false;
    for (int k = 0; job->skip_nan && k < count; k++)
        x[k] = rf_is_nan(x[k]) ? 0 : x[k];
    for (int k = 0; rf_is_long_integer(type) && k < count; k++) {
        const bool small = rf_bits(x[k]) >> 53 == 0;
        const rf_term term =
            small ? (rf_term){(double)(int64_t)rf_bits(x[k]), 0} : rf_term_of(x[k], type);
        x[k] = term.value;
        rests[k] = term.rest;
        split |= term.rest != 0;
    }
    memset(x + count, 0, RF_SCAN_PADDING * sizeof *x);
    if (split)
        memset(rests + count, 0, RF_SCAN_PADDING * sizeof *rests);
    return split ? rests : NULL;
}

/* Loads a block of steps from `step` on, and gives what rf_split_loaded does. */
static const double *stage(const rf_scan_job *job, int64_t line, int64_t step, int64_t end,
                           rf_scan_block *block, double *rests) {
    const rf_matrix *x = &job->x.matrix;
    const bool plain = rf_is_plain(&job->x) && !rf_is_sparse(x);
    const int count = block->count = (int)rf_min(end - step, RF_SCAN_BLOCK);
    if (plain && (job->width > 1 || x->cols == 1)) {
        rf_stage_run(x, step * x->row_stride + line * x->col_stride, x->row_stride, count,
                     block->x);
    } else if (plain && rf_is_flat(x)) {
        rf_stage_run(x, step, 1, count, block->x);
    } else if (job->width > 1) {
        for (int k = 0; k < count; k++)
            block->x[k] = rf_load_element(&job->x, step + k, line);
    } else {
        int64_t row = step / x->cols, col = step % x->cols;
        for (int64_t done = 0, part; done < count; done += part, row++, col = 0) {
            part = rf_min(x->cols - col, count - done);
            rf_stage_row(&job->x, row, col, part, block->x + done);
        }
    }
    return rf_split_loaded(job, count, block->x, rests);
}

static bool goes_on(const rf_scan_call *call, int64_t step, const rf_scan_block *block) {
    return !rf_interrupted_between(call->context, step, step + block->count);
}

void rf_sum_line(const rf_scan_call *call, int64_t line, rf_steps steps, rf_superacc *total) {
    rf_running_sum sum = {.spilt = total};
    rf_superacc_clear(total, RF_FORMULA_SUM);
    rf_scan_block block;
    double room[RF_SCAN_BLOCK + RF_SCAN_PADDING], parts[2 * RF_SCAN_PADDING];
    for (int64_t step = steps.first; step < steps.end; step += block.count) {
        const double *rests = stage(call->job, line, step, steps.end, &block, room);
        const int found = call->context->isa->scan->total(&block, parts);
        for (int k = 0; k < (found ? found : block.count); k++)
            rf_running_add(&sum, found ? parts[k] : block.x[k]);
        for (int k = 0; rests && k < block.count; k++)
            rf_running_add(&sum, rests[k]);
        if (!goes_on(call, step, &block))
            break;
    }
    rf_running_flush(&sum);
}

static void list_heads(const rf_segments *segments, rf_heads *heads, int64_t step,
                       rf_scan_block *block) {
    int count = 0;
    for (; heads->next < step + block->count; rf_pass_head(segments, heads))
        block->head[count++] = (int)(heads->next - step);
    block->heads = count;
    block->head[count] = block->count;
}

/* The results of a line among others are not next to each other, so they pass through `spare`. */
static bool scan_by_vectors(const rf_scan_call *call, const rf_scan_block *block, int64_t place,
                            rf_running_sum *sum) {
    const rf_scan_job *job = call->job;
    const int64_t size = rf_type_size(job->type);
    double *words = sum->words, spare[RF_SCAN_BLOCK];
    char *out = (char *)job->out + place * size;
    /* What has been spilt would have to be dropped at a head. */
    if (words[RF_NON_FINITE] != 0 || (block->heads && words[RF_RADIUS] != 0) ||
        !call->context->isa->scan->along(job, block, words, job->width > 1 ? (void *)spare : out))
        return false;
    for (int64_t k = 0; job->width > 1 && k < block->count; k++)
        if (size == sizeof(float))
            memcpy(out + k * job->width * size, (char *)spare + k * size, sizeof(float));
        else
            memcpy(out + k * job->width * size, (char *)spare + k * size, (size_t)size);
    /* A low word that has grown would spill sooner. */
    const rf_ball normal = rf_two_sum(words[RF_HIGH], words[RF_LOW]);
    if (rf_is_finite(normal.lo)) {
        words[RF_HIGH] = normal.hi;
        words[RF_LOW] = normal.lo;
    }
    return true;
}

static void scan_exactly(rf_scan_call *call, const rf_scan_block *block, const double *rests,
                         int64_t place, rf_running_sum *sum) {
    for (int k = 0, h = 0; k < block->count; k++, place += call->job->width) {
        if (k == block->head[h]) {
            rf_running_clear(sum);
            h++;
        }
        if (!rf_running_step(sum, call->job, (rf_term){block->x[k], rests ? rests[k] : 0}, place))
            rf_atomic_min(&call->overflow, place);
    }
}

void rf_scan_line(rf_scan_call *call, int64_t line, rf_steps steps, rf_superacc *carry) {
    const rf_scan_job *job = call->job;
    rf_superacc own;
    rf_scratch scratch;
    rf_running_sum sum = {.spilt = carry ? carry : &own, .scratch = &scratch};
    if (carry)
        rf_running_resume(&sum);
    else
        rf_superacc_clear(&own, RF_FORMULA_SUM);
    rf_heads heads = rf_heads_from(&job->segments, steps.first);
    rf_scan_block block;
    double room[RF_SCAN_BLOCK + RF_SCAN_PADDING];
    for (int64_t step = steps.first; step < steps.end; step += block.count) {
        const double *rests = stage(job, line, step, steps.end, &block, room);
        const int64_t place = step * job->width + line;
        list_heads(&job->segments, &heads, step, &block);
        if (rests || !scan_by_vectors(call, &block, place, &sum))
            scan_exactly(call, &block, rests, place, &sum);
        if (!goes_on(call, step, &block))
            break;
    }
    if (sum.fallbacks)
        call->context->fallbacks += sum.fallbacks;
}
