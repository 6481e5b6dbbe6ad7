/* progress.h: how far a run is, on standard error: a bar on a terminal, plain lines otherwise. */
#pragma once

#include "train/report.h"

struct progress {
    bool is_terminal, is_drawn;
    size_t first_step, total_steps, tokens;
    double started, drawn, loss;
    struct loss_curve curve;
};

struct progress progress_begin(size_t first_step, size_t total_steps);
void progress_step(struct progress *progress, size_t step, size_t tokens, double loss);
/* A plain line, unless there is a bar. */
void progress_log(const struct progress *progress, size_t step, double loss);
void progress_metrics(struct progress *progress, size_t step, json_t *metrics);
/* Ends the bar's line, so that other text can follow. */
void progress_end_line(struct progress *progress);
