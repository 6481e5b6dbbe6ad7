/* span_corruption.h: how much of a piece of text becomes noise, as T5 counts it. The input then has
 * length - tokens + spans + 1 ids, and the target tokens + spans + 1. */
#pragma once
#include "ginc/program.h"

struct noise {
    size_t tokens, spans;
};

/* `length` is at least 2. */
struct noise count_noise(const struct ginc_task *task, size_t length);
/* The most tokens whose input fits in `max_length`, which is at least 3. */
size_t longest_piece(const struct ginc_task *task, size_t max_length);
