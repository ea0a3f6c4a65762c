/* What a statement in the binary log may have done to a table. It errs towards a gap. */
#pragma once

#include "store/binlog/event.h"

typedef enum {
    EFFECT_GAP = 1,     /* data may have changed, and we cannot tell which */
    EFFECT_ALTERED = 2, /* the schema has changed */
    EFFECT_MOVED = 4,   /* and columns may have other places in a row */
} Effect;

/* Whether it only marks a transaction: the common case, told quickly. */
bool statement_is_marker(Bytes text);

/* Effect bits; with EFFECT_GAP, `why` is set. */
unsigned statement_effect(const BinlogEvent *event, const Table *table, GString *why);
