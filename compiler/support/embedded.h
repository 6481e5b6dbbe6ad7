/* embedded.h: the templates and the presets, which the build copies into ginc. */
#pragma once

struct embedded_file {
    const char *name, *text;
};

/* Each list ends with a null name. */
extern const struct embedded_file embedded_templates[], embedded_presets[];

/* Null if there is no such file. */
const char *embedded_text(const struct embedded_file *files, const char *name);
