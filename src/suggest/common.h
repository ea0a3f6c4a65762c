/* The users that pairs of users share. */
#pragma once

#include "suggest/network.h"

/* Writes what the two users asked about share, or a record for every pair that shares anyone. */
bool common_write(int file, const Network *network, const Question *question, GError **error);
