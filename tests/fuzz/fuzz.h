/* Each .c file here is a libFuzzer target, with first inputs in seeds/NAME. See scripts/fuzz. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
