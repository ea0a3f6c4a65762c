/* `defaults_file`: what the options of a my.cnf mean for a connection. Each means what it does to
 * the stock client, or has no bearing on where we connect and as whom, or is an error. */
#pragma once

#include "config/types.h"

/* Fills in what `server` lacks, and sets its `defaults`. Errors name the file and the line. */
bool defaults_read(Server *server, const char *path, GError **error);

/* The last value of an option such as "ssl-crl". NULL if it is empty, or no file has it. */
const char *defaults_value(const Server *server, const char *name);

/* The file, perhaps an included one, which has that value. */
const char *defaults_path(const Server *server, const char *name);
