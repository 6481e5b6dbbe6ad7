/* lazy_rows.h: the optimizer's update for an embedding table, of which a batch reads few rows.
 *
 * A dense optimizer moves every row at every step, and streaming the table through memory each time
 * can cost more than the model does. But a row that a batch does not read has a zero gradient, so
 * its update can wait. The last steps' scalars are kept, and a row's missed updates are applied
 * back to back, in cache, before it is next read. The arithmetic, and so every bit, is the dense
 * one's. Each step also brings one slice of the table up to date, which bounds the wait.
 *
 * A row whose state is still all zeros is idle, as those of most rare tokens are. A second call of
 * ginc_map_rows, which names no gradient, may follow the table's own. Its loop is the same update
 * with those zeros written in, which spares idle rows a root and a division for each element. */
#pragma once

#include "devices/cpu/team.h"
#include "devices/device.h"
#include "kernels/kernel.h"

struct lazy_rows;

/* Null unless that call of the update is a table's own. Only the rows that the device owns are ever
 * touched. */
struct lazy_rows *lazy_rows_create(struct device *device, size_t call_index);
void lazy_rows_destroy(struct lazy_rows *table);

/* Every worker calls these. `rows` may be null, for the whole table. */
void lazy_rows_catch_up(struct lazy_rows *table, struct worker *worker, const int32_t *rows,
                        size_t count);
/* `args` are the loop's. The gradient has one row for each of `rows`. */
void lazy_rows_update(struct lazy_rows *table, struct worker *worker, void *const *args,
                      const int32_t *rows, size_t count);
