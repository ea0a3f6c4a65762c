#pragma once

#include <jansson.h>
#include <stdint.h>

/* A status, in Prometheus's text format. `now` is in seconds since 1970. */
char *metrics_format(const json_t *status, int64_t now);
