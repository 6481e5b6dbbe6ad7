/* Preloaded, it holds up the first checkpoint's last act until the run has logged HELD_UNTIL. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_logged(const char *line) {
    char text[4096] = "";
    FILE *file = fopen("held/metrics.jsonl", "r");
    if (!file || !line)
        abort();
    size_t length = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    return length && strstr(text, line);
}

int rename(const char *from, const char *to) { // NOLINT(readability-inconsistent-*)
    for (int tries = 0; strstr(to, "checkpoints/step-") && !is_logged(getenv("HELD_UNTIL"));
         tries++)
        if (tries > 6000 || usleep(10000) != 0)
            abort();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
