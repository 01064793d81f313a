/* Sorting rows by key, and finding the sets that the keys of A and of B make. */
#include "parts/division.h"

#define PURPOSE "sorting rows by key"

/* A digit has about as many values as there are rows, so labels from 0 up take one pass. */
enum { FEWEST_DIGIT_BITS = 8, MOST_DIGIT_BITS = 20 };

static int64_t key_at(const rf_sorted_rows *sorted, int64_t place) {
    return sorted->keys[rf_listed_row(sorted->list, place) - sorted->origin];
}

static bool are_in_order(const int64_t *keys, int64_t count) {
    int64_t n = 1;
    while (n < count && keys[n - 1] <= keys[n])
        n++;
    return n >= count;
}

/* Some bits of a key's distance from the least key. */
typedef struct digit {
    int64_t least;
    int shift, bits;
} digit;

static uint64_t digit_of(digit which, int64_t key) {
    return ((uint64_t)key - (uint64_t)which.least) >> which.shift & ((1U << which.bits) - 1);
}

/* One stable pass. */
static rf_status deal(rf_context *context, const rf_sorted_rows *sorted, digit which,
                      uint32_t *to) {
    const int64_t count = sorted->list.count, values = (int64_t)1 << which.bits;
    RF_RELEASED uint32_t *starts = rf_allocate(context, values + 1, sizeof *starts, PURPOSE);
    if (!starts)
        return RF_ERROR_MEMORY;
    memset(starts, 0, (size_t)(values + 1) * sizeof *starts);
    for (int64_t n = 0; n < count; n++)
        starts[digit_of(which, sorted->keys[n]) + 1]++;
    for (int64_t value = 0; value < values; value++)
        starts[value + 1] += starts[value];
    for (int64_t n = 0; n < count; n++) {
        RF_TRY(rf_progress_poll_at(context, n));
        to[starts[digit_of(which, key_at(sorted, n))]++] = (uint32_t)rf_listed_row(sorted->list, n);
    }
    return RF_OK;
}

static int bits_in(uint64_t x) {
    return 64 - rf_leading_zeros(x | 1);
}

static rf_status radix_sort(rf_context *context, rf_sorted_rows *sorted) {
    const int64_t count = sorted->list.count;
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t n = 0; n < count; n++) {
        least = rf_min(least, sorted->keys[n]);
        most = rf_max(most, sorted->keys[n]);
    }
    const int bits = bits_in((uint64_t)most - (uint64_t)least);
    const int64_t widest =
        rf_min(rf_max(bits_in((uint64_t)count), FEWEST_DIGIT_BITS), MOST_DIGIT_BITS);
    RF_RELEASED uint32_t *spare = NULL;
    for (digit which = {least, 0, (int)rf_divide_up(bits, rf_divide_up(bits, widest))};
         which.shift < bits; which.shift += which.bits) {
        if (!spare)
            spare = rf_allocate(context, count, sizeof *spare, PURPOSE);
        if (!spare)
            return RF_ERROR_MEMORY;
        RF_TRY(deal(context, sorted, which, spare));
        uint32_t *before = (uint32_t *)sorted->list.rows;
        sorted->list = (rf_row_list){spare, 0, count};
        spare = before;
    }
    return RF_OK;
}

rf_status rf_sort_rows(rf_context *context, const rf_mover *mover, const int64_t *keys,
                       int64_t first, int64_t count, rf_sorted_rows *sorted) {
    *sorted = (rf_sorted_rows){{NULL, first, count}, keys + first, first, NULL};
    if (mover->download) {
        sorted->keys = sorted->fetched = rf_allocate(context, count, sizeof *keys, PURPOSE);
        if (!sorted->fetched)
            return RF_ERROR_MEMORY;
        RF_TRY(
            mover->download(context, sorted->fetched, keys + first, (size_t)count * sizeof *keys));
    }
    return are_in_order(sorted->keys, count) ? RF_OK : radix_sort(context, sorted);
}

void rf_release_sorted(rf_context *context, rf_sorted_rows *sorted) {
    rf_release(context, (void *)sorted->list.rows);
    rf_release(context, sorted->fetched);
    *sorted = (rf_sorted_rows){0};
}

/* The first place from `from` on whose key is above `key`, or equal to it unless `beyond`. Steps
 * double, so the time goes by the logarithm of the distance. */
static int64_t find_key(const rf_sorted_rows *sorted, int64_t from, int64_t key, bool beyond) {
#define REACHED(place) (beyond ? key_at(sorted, place) > key : key_at(sorted, place) >= key)
    int64_t end = from;
    for (int64_t step = 1; end < sorted->list.count && !REACHED(end); step *= 2) {
        from = end + 1;
        end += step;
    }
    return RF_FIRST_WHERE(place, from, rf_min(end, sorted->list.count), REACHED(place));
#undef REACHED
}

rf_status rf_find_sets(rf_context *context, const rf_sorted_rows *a, const rf_sorted_rows *b,
                       rf_part **sets, int64_t *count) {
    const uint64_t span = (uint64_t)key_at(a, a->list.count - 1) - (uint64_t)key_at(a, 0);
    const int64_t most = span < (uint64_t)a->list.count ? (int64_t)span + 1 : a->list.count;
    *count = 0;
    *sets = rf_allocate(context, most, sizeof **sets, PURPOSE);
    if (!*sets)
        return RF_ERROR_MEMORY;
    for (int64_t i = 0, end = 0; i < a->list.count;) {
        RF_TRY(rf_progress_poll_at(context, *count));
        const int64_t key = key_at(a, i), next = find_key(a, i + 1, key, true);
        const int64_t j = a == b ? i : find_key(b, end, key, false);
        end = a == b ? next : find_key(b, j, key, true);
        (*sets)[(*count)++] =
            (rf_part){key,         (uint32_t)(a->list.first + i), (uint32_t)(next - i),
                      (uint32_t)j, (uint32_t)(end - j),           true};
        i = next;
    }
    return RF_OK;
}
