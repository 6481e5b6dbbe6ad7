/* arrow.h: Parquet files, Arrow files and streams, and the folders that `datasets` saves, as rows
 * of JSON. Apache Arrow's libraries do the decoding, and are loaded when the first file is opened.
 * Only one batch of rows is in memory at a time. */
#pragma once

#include "formats/records.h"
#include "support/files.h"

/* By its first bytes. False for anything but a regular file. */
bool looks_like_arrow(const char *path);

/* Whether `save_to_disk` wrote it, for a Dataset or a DatasetDict. */
bool looks_like_arrow_folder(const char *folder);
/* Appends such a folder's files, in order. `split` may be null, unless there are several. */
bool arrow_list_folder(const char *folder, const char *split, path_list *paths,
                       struct error *error);

struct arrow_file;

struct arrow_file *arrow_open(const char *path, struct error *error);
void arrow_close(struct arrow_file *file);

/* The columns by name, in order, without pandas' unnamed index. The file owns it. Each has:
 *   "type"     "text", "integer", "real", "boolean", "bytes", "object", "null", or "other" for
 *              dates, times and decimals. For a list, this is the type of its items.
 *   "is_list"  true, for a list
 *   "fields"   an object's own columns, in this same form
 *   "names"    the class names that `datasets` recorded for these integers, if it did */
json_t *arrow_schema(const struct arrow_file *file);
/* The "names" of a column, or of a field such as "meta.label"; or null. */
json_t *arrow_class_names(const struct arrow_file *file, const char *column);

/* From the next row on, only these columns are decoded. Names that the file lacks are ignored. */
void arrow_select(struct arrow_file *file, const char *const *names, size_t count);

/* The caller owns the row. Classes stay integers. NaN and infinities are null, as pandas writes
 * them in JSON. Values of the type "other" are text, and so are bytes that are UTF-8; other bytes
 * are {"bytes": COUNT}. After a failure, the file can only be closed. */
enum read_result arrow_next(struct arrow_file *file, json_t **row, struct error *error);
