/* A row's neighbours so far, with the farthest first, kept in that row's part of the caller's
 * output.
 *
 * Where values are f32 and indices fit, a neighbour is `packed` into one integer in the array of
 * indices, which orders it by a single comparison. From its top, that holds the value's rank, the
 * index, and the value's sign, since -0 ranks with +0. Otherwise both arrays are used as they are.
 * Callers make `packed` a constant.
 *
 * A vacancy has the first threshold and an index beyond the base's rows, so any pair that passes
 * the cut-off displaces it. A long heap fills from its end, as in Floyd's method. Only its first
 * vacancy is stored, whose index is beyond the rows by the place of the last. */
#ifndef RF_CPU_SEARCH_HEAP_H
#define RF_CPU_SEARCH_HEAP_H

#include "cpu/search/order.h"

enum {
    RF_HEAP_CHILDREN = 4,
    RF_LONGEST_SORTED = 32 /* a packed heap of up to this size is kept in order */
};

typedef struct rf_heap {
    void *values;
    uint64_t *indices;
    uint64_t vacant; /* the least index of a vacancy */
    rf_type type;
    bool lower_is_nearer, packed;
} rf_heap;

typedef struct rf_neighbour {
    double value;
    uint64_t index;
} rf_neighbour;

RF_INLINE bool rf_can_pack(const rf_pairs_job *job) {
    return job->type == RF_F32 && job->b.rows <= INT32_MAX / 2;
}

RF_INLINE rf_heap rf_heap_of(const rf_pairs_job *job, int64_t i, bool packed) {
    const int64_t start = (i - job->first_row) * job->stride;
    const rf_type type = packed || job->type != RF_F64 ? RF_F32 : RF_F64;
    return (rf_heap){(char *)job->values + start * rf_type_size(type),
                     (uint64_t *)job->indices + start,
                     (uint64_t)job->b.rows,
                     type,
                     rf_lower_is_nearer(job->metric),
                     packed};
}

/* ---- Neighbours as a heap holds them. Their values are not NaN. ---- */

#define RF_ZERO_RANK 0x80000000U

RF_INLINE rf_neighbour rf_heap_encode(rf_heap heap, rf_neighbour x) {
    if (!heap.packed)
        return x;
    const uint32_t bits = rf_bits32((float)x.value), negative = bits >> 31, size = bits & INT32_MAX;
    const uint64_t rank =
        negative != heap.lower_is_nearer ? RF_ZERO_RANK + size : RF_ZERO_RANK - size;
    return (rf_neighbour){0, rank << 32 | x.index << 1 | negative};
}

RF_INLINE rf_neighbour rf_heap_decode(rf_heap heap, rf_neighbour x) {
    if (!heap.packed)
        return x;
    const uint32_t rank = (uint32_t)(x.index >> 32), index = (uint32_t)x.index >> 1;
    const uint32_t size = rank > RF_ZERO_RANK ? rank - RF_ZERO_RANK : RF_ZERO_RANK - rank;
    return (rf_neighbour){(double)rf_from_bits32((uint32_t)x.index << 31 | size), index};
}

RF_INLINE rf_neighbour rf_heap_get(rf_heap heap, int64_t place) {
    return (rf_neighbour){heap.packed ? 0 : rf_load(heap.values, heap.type, place),
                          heap.indices[place]};
}

RF_INLINE void rf_heap_put(rf_heap heap, int64_t place, rf_neighbour x) {
    if (!heap.packed)
        rf_store(heap.values, heap.type, place, x.value);
    heap.indices[place] = x.index;
}

RF_INLINE bool rf_is_farther(rf_heap heap, rf_neighbour x, rf_neighbour y) {
    if (heap.packed)
        return x.index > y.index;
    const double sign = heap.lower_is_nearer ? -1 : 1;
    return rf_ranks_before(y.value * sign, (int64_t)y.index, x.value * sign, (int64_t)x.index);
}

/* ---- Keeping the order ---- */

RF_INLINE bool rf_is_sorted(rf_heap heap, int64_t size) {
    return heap.packed && size <= RF_LONGEST_SORTED;
}

RF_INLINE int64_t rf_farther_place(rf_heap heap, int64_t one, int64_t other) {
    const int64_t second = rf_is_farther(heap, rf_heap_get(heap, other), rf_heap_get(heap, one));
    return one + (-second & (other - one));
}

RF_INLINE void rf_sift_down(rf_heap heap, int64_t size, int64_t place, rf_neighbour x) {
    _Static_assert(RF_HEAP_CHILDREN == 4, "they meet in two rounds");
    enum { GRANDCHILDREN = RF_HEAP_CHILDREN * RF_HEAP_CHILDREN, KEYS_IN_A_LINE = 8 };
    const int64_t last = size - 1;
    for (int64_t first = RF_HEAP_CHILDREN * place + 1; first < size;
         first = RF_HEAP_CHILDREN * place + 1) {
        for (int64_t ahead = 0; ahead <= GRANDCHILDREN; ahead += KEYS_IN_A_LINE)
            __builtin_prefetch(&heap.indices[rf_min(RF_HEAP_CHILDREN * first + 1 + ahead, last)]);
        const int64_t child = rf_farther_place(
            heap, rf_farther_place(heap, first, rf_min(first + 1, last)),
            rf_farther_place(heap, rf_min(first + 2, last), rf_min(first + 3, last)));
        if (!rf_is_farther(heap, rf_heap_get(heap, child), x))
            break;
        rf_heap_put(heap, place, rf_heap_get(heap, child));
        place = child;
    }
    rf_heap_put(heap, place, x);
}

RF_INLINE void rf_vacate_heap(rf_heap heap, int64_t size, double threshold) {
    const bool sorted = rf_is_sorted(heap, size);
    const rf_neighbour vacancy = {threshold, heap.vacant + (uint64_t)(size - 1)};
    for (int64_t place = 0; place < (sorted ? size : rf_min(size, 1)); place++)
        rf_heap_put(heap, place, rf_heap_encode(heap, vacancy));
}

/* Of a heap that is not kept sorted. */
RF_INLINE int64_t rf_vacancies(rf_heap heap) {
    return rf_max((int64_t)(rf_heap_decode(heap, rf_heap_get(heap, 0)).index - heap.vacant) + 1, 0);
}

/* Puts x in place of the farthest, which it is nearer than. In a sorted heap, each place takes the
 * middle one of itself, its successor and x. */
RF_INLINE void rf_replace_farthest(rf_heap heap, int64_t size, rf_neighbour x) {
    if (!rf_is_sorted(heap, size)) {
        const int64_t place = rf_max(rf_vacancies(heap) - 1, 0);
        heap.indices[0] -= heap.packed ? 2 : 1; /* one vacancy fewer, or x overwrites it */
        rf_sift_down(heap, size, place, x);
        return;
    }
    uint64_t carried = x.index;
    for (int64_t place = 0; place + 1 < size; place++) {
        const uint64_t next = heap.indices[place + 1];
        heap.indices[place] = next > carried ? next : carried;
        carried = next < x.index ? next : x.index;
    }
    heap.indices[size - 1] = carried;
}

/* ---- Sorting ---- */

RF_INLINE void rf_heap_swap(rf_heap heap, int64_t one, int64_t other) {
    const rf_neighbour x = rf_heap_get(heap, one);
    rf_heap_put(heap, one, rf_heap_get(heap, other));
    rf_heap_put(heap, other, x);
}

/* Lomuto's scheme around a random neighbour, with no branch to mispredict. Gives where that ends.
 */
RF_INLINE int64_t rf_heap_partition(rf_context *context, rf_heap heap, rf_range range,
                                    uint64_t *random) {
    const int64_t last = range.end - 1;
    rf_heap_swap(heap, rf_random_place(range, random), last);
    const rf_neighbour pivot = rf_heap_get(heap, last);
    int64_t place = range.first;
    for (int64_t k = range.first; k < last && !rf_interrupted_at(context, k); k++) {
        const bool nearer = rf_is_farther(heap, pivot, rf_heap_get(heap, k));
        rf_heap_swap(heap, k, place);
        place += nearer;
    }
    rf_heap_swap(heap, place, last);
    return place;
}

RF_INLINE void rf_insertion_sort(rf_heap heap, rf_range range) {
    for (int64_t next = range.first + 1; next < range.end; next++) {
        const rf_neighbour x = rf_heap_get(heap, next);
        int64_t place = next;
        for (; place > range.first && rf_is_farther(heap, rf_heap_get(heap, place - 1), x); place--)
            rf_heap_put(heap, place, rf_heap_get(heap, place - 1));
        rf_heap_put(heap, place, x);
    }
}

/* Leaves the nearest first, from the place that it gives on, unless it is interrupted. In its
 * quicksort the longer part waits, so that the other is at most half of the range. */
RF_INLINE int64_t rf_sort_heap(rf_context *context, rf_heap heap, int64_t size) {
    enum { SHORT_RANGE = 10 };
    if (size == 0 || rf_is_sorted(heap, size)) {
        for (int64_t place = 0; place < size / 2; place++)
            rf_heap_swap(heap, place, size - 1 - place);
        return 0;
    }
    const int64_t first = rf_vacancies(heap);
    uint64_t random = RF_FIRST_RANDOM;
    rf_range waiting[64];
    waiting[0] = (rf_range){first, size};
    for (int count = 1; count > 0 && !context->cancelling;) {
        const rf_range range = waiting[--count];
        if (rf_length(range) <= SHORT_RANGE) {
            rf_insertion_sort(heap, range);
            continue;
        }
        const int64_t place = rf_heap_partition(context, heap, range, &random);
        const int longer_first = place - range.first > range.end - place;
        waiting[count + !longer_first] = (rf_range){range.first, place};
        waiting[count + longer_first] = (rf_range){place + 1, range.end};
        count += 2;
    }
    return first;
}

#endif
