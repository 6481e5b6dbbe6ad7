#include "driver/migrating.h"

#include "support/embedded.h"
#include "support/text.h"

#include <string.h>

/* Returns the text before `end`, without the spaces around it, and steps past that `end`. */
static const char *take_until(struct arena *arena, const char **cursor, char end) {
    const char *start = *cursor + strspn(*cursor, " ");
    size_t length = strcspn(start, (const char[]){end, '\0'});
    *cursor = start + length + (start[length] == end);
    while (length && start[length - 1] == ' ')
        length--;
    return arena_copy(arena, start, length);
}

static bool names_flag(struct arena *arena, const char *cell, const char *name) {
    while (*cell) {
        char c = *cell++;
        if (c == '(') /* the flag's values */
            take_until(arena, &cell, ')');
        else if (c == '`' && equal_loosely(take_until(arena, &cell, '`'), name))
            return true;
    }
    return false;
}

static string_list find_rows(struct arena *arena, const char *name) {
    string_list rows = {0};
    const char *system = "";
    for (const char *page = embedded_text(embedded_docs, "migrating.md"); *page;) {
        const char *line = take_until(arena, &page, '\n');
        if (starts_with(line, "## "))
            system = line + strlen("## ");
        if (*line++ != '|')
            continue;
        const char *flags = take_until(arena, &line, '|');
        if (!names_flag(arena, flags, name))
            continue;
        const char *form = take_until(arena, &line, '|'), *notes = take_until(arena, &line, '|');
        PUSH(
            arena, rows,
            arena_printf(arena, "[%s] %s: %s%s%s", system, flags, form, *notes ? ". " : "", notes));
    }
    return rows;
}

string_list find_migration_rows(struct arena *arena, const char *option) {
    /* absl turns a flag off with --noNAME, and FNet's settings are given as --config.NAME. */
    static const char *const prefixes[] = {"", "no", "config.", "noconfig."};
    const char *name = option + strspn(option, "-");
    string_list rows = {0};
    for (size_t i = 0; i < COUNT_OF(prefixes) && !rows.count; i++)
        if (starts_with(name, prefixes[i]))
            rows = find_rows(arena, name + strlen(prefixes[i]));
    return rows;
}
