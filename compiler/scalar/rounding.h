/* rounding.h: the nearest value that a 16-bit type holds, ties to even, as a float. */
#pragma once

#include "scalar/scalar.h"

extern const struct routine bfloat16_routine, float16_routine, tf32_routine;
