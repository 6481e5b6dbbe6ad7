#include "batch/summed_loss.h"

double loss_divisor(const struct ginc_t5x *t5x, struct loss_counts counts) {
    switch (t5x->divisor) {
    case GINC_BY_REAL_TOKENS:
        return (double)counts.tokens;
    case GINC_BY_TOTAL_TOKENS:
        return (double)counts.places;
    case GINC_BY_SEQUENCE:
        return (double)counts.examples;
    default:
        return t5x->divisor_number;
    }
}

void weigh_summed_loss(const struct batch *batch, struct batch_column *weights) {
    const struct ginc_t5x *t5x = &batch->program->settings.t5x;
    const size_t *starts = weights->dim->starts;
    for (size_t i = 0, first = 0; i < batch->microbatch_count; i++) {
        size_t end = first + batch->microbatches[i].examples;
        double divisor =
            loss_divisor(t5x, (struct loss_counts){.examples = end - first,
                                                   .tokens = starts[end] - starts[first],
                                                   .places = batch->microbatch_size *
                                                             batch->task->target_length});
        for (; first < end; first++) {
            size_t length =
                t5x->divisor == GINC_BY_SEQUENCE ? rows_of_example(weights->dim, first) : 1;
            for (size_t t = starts[first]; t < starts[first + 1]; t++)
                weights->floats[t] = (float)(1 / (divisor * (double)length));
        }
    }
    weights->total = 1;
}
