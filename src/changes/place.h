/* Places in the binary log, as the state keeps them: {server, config, file, offset, born}. */
#pragma once

#include "base/json.h"
#include "store/binlog/binlog.h"
#include "store/state/state.h"

/* Up to where the watch has finished: a place, with another as `since`, from which on it has read
 * the log for this configuration. Or {lost: why}. */
#define STATE_WATCH_PLACE "watch_place"
#define STATE_WATCH_GAP "watch_gap" /* {time, why} */

/* `*value` is NULL if there is none, and an empty object if it cannot be understood. */
bool place_load(State *state, const char *name, json_t **value, GError **error);

/* Setting NULL removes it. */
bool place_store(State *state, const char *name, const json_t *value, GError **error);

/* Where the log ends now. */
json_t *place_of_end(Db *db, const Config *config, GError **error);

/* A copy of `place` at another position. */
json_t *place_moved(const json_t *place, const BinlogPosition *position);

/* False if it is no place. */
bool place_position(const json_t *place, BinlogPosition *position);

/* Whether both are places, and agree on `what`: "server" or "config". */
bool place_shares(const json_t *a, const json_t *b, const char *what);
