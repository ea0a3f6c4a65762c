/* Tells the engine what the load saw in each target, since the load is not kept. */
#pragma once

#include "run/load.h"

/* `canonical` is from ids_canonical_map. */
bool held_hand_over(Job *job, const Load *load, const User *canonical, GError **error);
