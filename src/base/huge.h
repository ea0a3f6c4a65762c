#pragma once

#include <stdint.h>
#include <sys/mman.h>

/* For a large array that is about to be filled and then read at random: huge pages spare it most
 * page faults and TLB misses. Only a hint. */
static inline void pages_prefer_huge(void *array, size_t bytes)
{
    const uintptr_t huge = 2 << 20;
    size_t skipped = -(uintptr_t)array % huge;
    if (bytes >= skipped + huge)
        madvise((char *)array + skipped, (bytes - skipped) / huge * huge, MADV_HUGEPAGE);
}
