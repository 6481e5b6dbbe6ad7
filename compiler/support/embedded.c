#include "support/embedded.h"

#include "support/text.h"

const char *embedded_text(const struct embedded_file *files, const char *name) {
    while (files->name && !equal(files->name, name))
        files++;
    return files->text;
}
