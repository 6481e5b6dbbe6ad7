#include "driver/toolchain.h"
#include "support/files.h"
#include "support/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

bool is_program(const char *path) {
    char start[4] = "";
    FILE *file = fopen(path, "rbe");
    bool is_elf = file && fread(start, 1, 4, file) == 4 && !memcmp(start, "\177ELF", 4);
    if (file)
        fclose(file);
    return is_elf;
}

bool check_output_path(struct diag *diag, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return true;
    if (S_ISDIR(status.st_mode))
        return diag_error_hint(diag, (struct span){0}, "choose another with -o",
                               "the output '%s' is a folder", path);
    if (!S_ISREG(status.st_mode))
        return diag_error(diag, (struct span){0}, "the output '%s' is not a plain file", path);
    /* A name such as train.py is the user's. mktemp's have a dot too, but its files are empty. */
    const char *dot = strrchr(path, '.');
    return !dot || strchr(dot, '/') || !status.st_size || is_program(path) ||
           diag_error(diag, (struct span){0}, "will not replace '%s' with a program", path);
}

static bool write_in_place(FILE *file, const char *text) {
    return file && fputs(text, file) != EOF && fflush(file) == 0;
}

bool write_text_output(struct diag *diag, const char *path, const char *text) {
    struct error error;
    struct stat status;
    bool ok;
    if (!path || equal(path, "-")) {
        ok = write_in_place(stdout, text) || fail_errno(&error, "write", "standard output");
    } else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        FILE *device = fopen(path, "we"); /* such as /dev/null, which must not be replaced */
        ok = write_in_place(device, text) || fail_errno(&error, "write", path);
        if (device)
            fclose(device);
    } else {
        ok = write_text_file(NULL, path, text, &error);
    }
    return ok || diag_error(diag, (struct span){0}, "%s", error.text);
}
