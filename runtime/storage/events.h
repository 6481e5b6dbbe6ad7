/* events.h: TensorBoard's files, which are TFRecords of Event messages. The caller checks the
 * stream for errors. */
#pragma once

#include <stdio.h>

struct moment {
    size_t step;
    double time; /* Unix seconds */
};

/* Every file starts with this. */
void write_version_event(FILE *stream, struct moment moment);
void write_scalar_event(FILE *stream, struct moment moment, const char *tag, float value);
void write_text_event(FILE *stream, struct moment moment, const char *tag, const char *markdown);
