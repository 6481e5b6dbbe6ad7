/* config_limits.h: the sizes past which a config is refused rather than left to exhaust the
 * machine. */
#pragma once

enum {
    MAX_GIN_FILE_BYTES = 16 << 20,
    MAX_NESTING = 200, /* of brackets, and of includes */
    MAX_REFERENCE_DEPTH = 1000,
    MAX_VALUE_BYTES = 64 << 20,
    MAX_EVALUATION_STEPS = 10000000,
    MAX_LAYERS = 4096,
    MAX_BUCKETS = 1024, /* of relative positions */
};
