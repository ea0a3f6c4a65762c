/* People you may know: for each user, those with the most friends in common. */
#pragma once

#include "suggest/network.h"

/* Writes the best candidates of the user asked about, or of everyone. */
bool candidates_write(int file, const Network *network, const Question *question, GError **error);
