/* What exactness is measured against: inexact f32 loops at the widest vectors, on several threads
 * that take equal shares of the rows. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

enum { CHAINS = 4, STEP = CHAINS * LANES };

typedef float vector __attribute__((vector_size(4 * LANES)));

typedef struct share {
    const float *a, *b;
    float *out;
    int64_t first, end, cols;
    pthread_t thread;
} share;

static inline vector load(const float *first) {
    vector loaded;
    memcpy(&loaded, first, sizeof loaded);
    return loaded;
}

static inline float add_row(const float *a, const float *b, int64_t cols, bool distance) {
    vector sums[CHAINS] = {0};
    int64_t k = 0;
    for (; k + STEP <= cols; k += STEP) {
        for (int64_t c = 0; c < CHAINS; c++) {
            const vector x = load(a + k + c * LANES), d = x - load(b + k + c * LANES);
            sums[c] += distance ? d * d : x;
        }
    }
    const vector all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    float total = 0;
    for (int lane = 0; lane < LANES; lane += 4)
        total += (all[lane] + all[lane + 1]) + (all[lane + 2] + all[lane + 3]);
    for (; k < cols; k++)
        total += distance ? (a[k] - b[k]) * (a[k] - b[k]) : a[k];
    return total;
}

static void *add_share(void *argument) {
    const share own = *(share *)argument;
    for (int64_t row = own.first; row < own.end; row++) {
        const float *a = own.a + row * own.cols;
        own.out[row] = own.b ? add_row(a, own.b + row * own.cols, own.cols, true)
                             : add_row(a, a, own.cols, false);
    }
    return NULL;
}

/* The sum of each row of `a` or, unless `b` is NULL, its squared distance to that of `b`. False if
 * the threads cannot be started. */
bool plain_rows(const float *a, const float *b, int64_t rows, int64_t cols, float *out,
                int64_t threads) {
    share *shares = calloc((size_t)threads, sizeof *shares);
    if (!shares)
        return false;
    for (int64_t t = 0; t < threads; t++)
        shares[t] = (share){.a = a,
                            .b = b,
                            .out = out,
                            .first = rows * t / threads,
                            .end = rows * (t + 1) / threads,
                            .cols = cols};
    int64_t started = 1;
    while (started < threads &&
           pthread_create(&shares[started].thread, NULL, add_share, &shares[started]) == 0)
        started++;
    add_share(&shares[0]);
    for (int64_t t = 1; t < started; t++)
        pthread_join(shares[t].thread, NULL);
    free(shares);
    return started == threads;
}
