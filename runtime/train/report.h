/* report.h: what a person at a terminal sees at the end, on standard error. */
#pragma once

#include "ginc/program.h"

#include <jansson.h>

enum { CURVE_POINTS = 128 };

/* Mean losses over equal stretches of steps, which double in length whenever the points run out. */
struct loss_curve {
    size_t first_step, steps, doublings;
    double sums[CURVE_POINTS];
};

/* Whether standard error is a terminal that takes escape codes. */
bool stderr_is_terminal(void);
void loss_curve_add(struct loss_curve *curve, double loss);
void draw_loss_curve(const struct loss_curve *curve);
void print_metrics_table(const struct ginc_task *task, json_t *metrics);
