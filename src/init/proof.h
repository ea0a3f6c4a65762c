/* Agreement in a sample is not proof. So each target is compared whole, as a check would, and stays
 * on only if its differences look like lost writes: rare, small and scattered. */
#pragma once

#include "init/study.h"

/* Switches off what a repair would refuse or should not touch, narrows what a filter or a mode puts
 * right, and has each target say what a repair would do. */
bool proof_perform(const Study *study, GError **error);
