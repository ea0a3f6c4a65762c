/* A pair that may be wrong in one target. */
#pragma once

#include "target/target.h"

typedef enum {
    SUSPECT_DIFFERS = 1, /* `have` and `want` were seen to differ at `since` */
    SUSPECT_MAY_CREATE_KEY =
        2,               /* all that its owner should have is suspect too: the key may be created */
    SUSPECT_CROWDED = 4, /* see Entry */
    SUSPECT_WRITTEN = 8,
    SUSPECT_EXTRA = 16,      /* it was counted as extra, not as missing */
    SUSPECT_UNCHECKED = 32,  /* no scan has counted it among the checked */
    SUSPECT_UNREADABLE = 64, /* its last observation failed, or met a lock */
} SuspectFlag;

typedef struct {
    Pair pair;
    int32_t have, want;
    uint32_t since;   /* by suspect_clock */
    uint32_t origin;  /* likewise: when it first became suspect */
    uint32_t counted; /* how much of the report's missing or extra it is; 0 until confirmed */
    uint8_t target, flags, writes;
} Suspect;

/* Milliseconds, which wrap: compare them by suspect_age. */
uint32_t suspect_clock(void);

static inline double suspect_age(uint32_t now, uint32_t then)
{
    return (int32_t)(now - then) / 1000.0;
}

static inline Suspect suspect_new(const Target *target, Pair pair, unsigned flags, uint32_t now)
{
    return (Suspect){.pair = pair,
                     .since = now,
                     .origin = now,
                     .target = (uint8_t)target->index,
                     .flags = (uint8_t)flags};
}

static inline GArray *suspects_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Suspect));
}
