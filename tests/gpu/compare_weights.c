/* Usage: compare_weights A.safetensors B.safetensors. Prints the largest difference between the
 * weights of two exports of one model. */
#include "support/files.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    byte_array files[2] = {0};
    struct error error = {"give two exports of one model"};
    uint64_t header = 0;
    bool ok = argc == 3 && read_whole_file(argv[1], SIZE_MAX, &files[0], &error) &&
              read_whole_file(argv[2], SIZE_MAX, &files[1], &error) &&
              files[0].count == files[1].count && files[0].count > sizeof header;
    if (ok)
        memcpy(&header, files[0].items, sizeof header);
    header += sizeof header;
    ok = ok && header < files[0].count && !memcmp(files[0].items, files[1].items, header);
    double largest = 0;
    for (size_t at = header; ok && at + sizeof(float) <= files[0].count; at += sizeof(float)) {
        float a, b;
        memcpy(&a, files[0].items + at, sizeof a);
        memcpy(&b, files[1].items + at, sizeof b);
        largest = isfinite(a - b) ? fmax(largest, fabsf(a - b)) : 1e30;
    }
    if (ok)
        printf("%g\n", largest);
    else
        say("%s", error.text);
    free(files[0].items);
    free(files[1].items);
    return !ok;
}
