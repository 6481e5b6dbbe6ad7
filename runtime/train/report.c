#include "train/report.h"

#include "support/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CURVE_WIDTH = 60, CURVE_HEIGHT = 8, MOST_LABELS_SHOWN = 8 };

bool stderr_is_terminal(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
}

void loss_curve_add(struct loss_curve *curve, double loss) {
    if (curve->steps >> curve->doublings == CURVE_POINTS) {
        for (size_t i = 0; i < CURVE_POINTS; i++)
            curve->sums[i] = 2 * i < CURVE_POINTS ? curve->sums[2 * i] + curve->sums[2 * i + 1] : 0;
        curve->doublings++;
    }
    curve->sums[curve->steps++ >> curve->doublings] += loss;
}

void draw_loss_curve(const struct loss_curve *curve) {
    size_t points = curve->steps >> curve->doublings;
    size_t width = points < CURVE_WIDTH ? points : CURVE_WIDTH;
    double means[CURVE_WIDTH] = {0}, low = INFINITY, high = -INFINITY;
    for (size_t x = 0; x < width; x++) {
        size_t begin = x * points / width, end = (x + 1) * points / width;
        for (size_t i = begin; i < end; i++)
            means[x] += curve->sums[i] / (double)((end - begin) << curve->doublings);
        low = fmin(low, means[x]);
        high = fmax(high, means[x]);
    }
    if (!(high > low))
        return;
    say("%s", "");
    for (int y = CURVE_HEIGHT - 1; y >= 0; y--) {
        char row[CURVE_WIDTH + 1] = "";
        for (size_t x = 0; x < width; x++)
            row[x] = lround((means[x] - low) / (high - low) * (CURVE_HEIGHT - 1)) == y ? '*' : ' ';
        say("%9.4g |%s", low + (high - low) * y / (CURVE_HEIGHT - 1), row);
    }
    say("%10s loss, from step %zu to %zu", "", curve->first_step + 1,
        curve->first_step + curve->steps);
}

static void print_confusion(const struct ginc_task *task, const char *name, const json_t *table) {
    char line[1024];
    say("%s", "");
    say("  %s: a row for each true label, a column for each predicted one", name);
    for (size_t row = 0; row <= task->label_count; row++) {
        int used = snprintf(line, sizeof line, "  %-12.12s", row ? task->labels[row - 1] : "");
        for (size_t col = 0; col < task->label_count; col++) {
            size_t capacity = sizeof line - (size_t)used;
            json_t *count = json_array_get(json_array_get(table, row - 1), col);
            used += row ? snprintf(line + used, capacity, " %7lld", json_integer_value(count))
                        : snprintf(line + used, capacity, " %7.7s", task->labels[col]);
        }
        say("%s", line);
    }
}

void print_metrics_table(const struct ginc_task *task, json_t *metrics) {
    const char *name;
    json_t *value;
    size_t width = 0;
    json_object_foreach(metrics, name, value) {
        width = strlen(name) > width ? strlen(name) : width;
    }
    say("%s", "");
    json_object_foreach(metrics, name, value) {
        if (json_is_number(value))
            say(json_is_real(value) ? "  %-*s  %10.4g" : "  %-*s  %10.0f", (int)width, name,
                json_number_value(value));
    }
    json_object_foreach(metrics, name, value) {
        if (json_is_array(value) && task->labels && task->label_count <= MOST_LABELS_SHOWN)
            print_confusion(task, name, value);
    }
    say("%s", "");
}
