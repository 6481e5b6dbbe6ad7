/* Attention's bias by distance. Laid out as a line, it reaches the scores of consecutive queries as
 * whole vectors. Each sum of its gradient runs in the order of the queries, however they are cut
 * into blocks. */
#include "kernels/attention.h"
#include "kernels/vector.h"

static float *bias_at(struct bias_line line, struct view bias, size_t head, size_t place) {
    size_t reach = bias.rows / 2, past = reach + line.keys;
    return row_of(bias, place < past ? min_size(past - 1 - place, 2 * reach) : 0) + head;
}

void unfold_bias(struct bias_line line, struct view bias, size_t head) {
    for (size_t i = 0; i < line.length; i++)
        line.values[i] = *bias_at(line, bias, head, i);
}

void fold_bias(struct bias_line line, struct view bias, size_t head) {
    for (size_t row = 0; row < bias.rows; row++)
        row_of(bias, row)[head] = 0;
    for (size_t i = 0; i < line.length; i++)
        *bias_at(line, bias, head, i) += line.values[i];
}

INLINE void add_between(struct bias_line line, struct patch scores, const int32_t *positions,
                        bool adds_to_line) {
    for (size_t first = 0, end = 1; first < scores.cols; first = end++) {
        while (end < scores.cols && positions[end] == positions[end - 1] + 1)
            end++;
        for (size_t j = 0; j < scores.rows; j++) {
            float *by_distance = line.values + (size_t)positions[first] + line.keys - 1 - j;
            float *by_query = (float *)scores.first + j * scores.stride + first;
            add_floats(adds_to_line ? by_distance : by_query, adds_to_line ? by_query : by_distance,
                       end - first);
        }
    }
}

void add_bias(struct bias_line line, struct patch scores, const int32_t *positions) {
    add_between(line, scores, positions, false);
}

void add_to_bias(struct bias_line line, struct patch scores, const int32_t *positions) {
    add_between(line, scores, positions, true);
}
