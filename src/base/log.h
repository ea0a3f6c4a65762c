#pragma once

#include <glib.h>
#include <syslog.h>

/* One line on standard error, with a priority prefix when that is the journal. Thread-safe. */
void log_line(int priority, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
