#include "train/progress.h"

#include "support/error.h"
#include "support/machine.h"
#include "train/step.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { LINE_BYTES = 160, WIDEST_BAR = 30 };

struct progress progress_begin(size_t first_step, size_t total_steps) {
    return (struct progress){
        .is_terminal = stderr_is_terminal(),
        .first_step = first_step,
        .total_steps = total_steps,
        .started = steady_seconds(),
        .curve = {first_step},
    };
}

static int describe(const struct progress *progress, size_t step, double loss, char *line) {
    double elapsed = steady_seconds() - progress->started;
    if (progress->total_steps == ENDLESS)
        return snprintf(line, LINE_BYTES, "step %zu  loss %.4f  %.0f tokens/s", step, loss,
                        (double)progress->tokens / elapsed);
    size_t left = (size_t)(elapsed * (double)(progress->total_steps - step) /
                               (double)(step - progress->first_step) +
                           0.5);
    return snprintf(line, LINE_BYTES,
                    "step %zu/%zu  loss %.4f  %.0f tokens/s  %zu:%02zu:%02zu left", step,
                    progress->total_steps, loss, (double)progress->tokens / elapsed, left / 3600,
                    left / 60 % 60, left % 60);
}

static void draw_bar(struct progress *progress, size_t step) {
    struct winsize size;
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    char line[LINE_BYTES], bar[WIDEST_BAR + 4] = "";
    int width = columns - describe(progress, step, progress->loss, line) - 4;
    width = width >= WIDEST_BAR ? WIDEST_BAR : width / 10 * 10; /* so that it seldom changes */
    if (width > 0 && progress->total_steps != ENDLESS) {
        static const char full[] = "==============================";
        int filled = (int)((size_t)width * step / progress->total_steps);
        snprintf(bar, sizeof bar, "[%-*.*s] ", width, filled, full);
    }
    fprintf(stderr, "\r%s%.*s\033[K", bar, columns - 1, line);
    progress->is_drawn = true;
    progress->drawn = steady_seconds();
}

void progress_step(struct progress *progress, size_t step, size_t tokens, double loss) {
    size_t done = step - progress->first_step;
    progress->tokens += tokens;
    loss_curve_add(&progress->curve, loss);
    progress->loss += (loss - progress->loss) / (double)(done < 50 ? done : 50);
    if (progress->is_terminal &&
        (steady_seconds() - progress->drawn > 0.1 || step == progress->total_steps))
        draw_bar(progress, step);
}

void progress_log(const struct progress *progress, size_t step, double loss) {
    char line[LINE_BYTES];
    describe(progress, step, loss, line);
    if (!progress->is_terminal)
        say("%s", line);
}

void progress_metrics(struct progress *progress, size_t step, json_t *metrics) {
    byte_array line = {0};
    const char *key;
    json_t *value;
    json_object_foreach(metrics, key, value) {
        if (json_is_real(value)) {
            char *part = format_string("  %s %.4f", key, json_real_value(value));
            append_bytes(&line, part, strlen(part));
            free(part);
        }
    }
    progress_end_line(progress);
    say("step %zu%s", step, line.items ? line.items : "");
    free(line.items);
}

void progress_end_line(struct progress *progress) {
    if (progress->is_drawn)
        fputc('\n', stderr);
    progress->is_drawn = false;
}
