#include "core/feed.h"

#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

struct feed feed_create(const struct ginc_program *program) {
    return (struct feed){
        .counts = allocate(program->dim_count, sizeof(size_t)),
        .inputs = allocate(program->input_count, sizeof(void *)),
        .outputs = allocate(program->output_count, sizeof(float *)),
    };
}

void feed_destroy(struct feed *feed) {
    free(feed->counts);
    free(feed->inputs);
    free(feed->outputs);
}

void feed_copy(const struct ginc_program *program, struct feed *to, const struct feed *from) {
    struct feed copy = *from;
    copy.counts = memcpy(to->counts, from->counts, program->dim_count * sizeof(size_t));
    copy.inputs = memcpy(to->inputs, from->inputs, program->input_count * sizeof(void *));
    copy.outputs = memcpy(to->outputs, from->outputs, program->output_count * sizeof(float *));
    *to = copy;
}
