/* Host memory that is aligned to a cache line and, if it is large, in huge pages. */
#ifndef RF_CORE_PAGES_H
#define RF_CORE_PAGES_H

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Faulting in a large block 4 KiB at a time can cost more than the work that fills it. The
 * caller frees it. NULL if there is no memory. */
static inline void *rf_allocate_pages(size_t bytes) {
    enum { LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20 };
    const bool huge = bytes >= (size_t)2 * HUGE_PAGE_BYTES;
    void *block;
    if (posix_memalign(&block, huge ? HUGE_PAGE_BYTES : LINE_BYTES, bytes) != 0)
        return NULL;
    if (huge)
        (void)madvise(block, bytes, MADV_HUGEPAGE); /* only advice */
    return block;
}

#endif
