/* csv.h: RFC 4180 on standard output, in the form that spreadsheets open without asking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct csv_writer {
    bool has_begun;
    size_t cells; /* so far in this row */
    bool is_blank;
};

/* Text that a spreadsheet would run as a formula gets an apostrophe before it. */
void csv_add_cell(struct csv_writer *writer, const char *text, size_t length);
void csv_end_row(struct csv_writer *writer);
