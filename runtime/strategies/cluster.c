/* What any kind of cluster does with its broadcast and its reduction. */
#include "strategies/strategy.h"
#include "support/memory.h"
#include "support/signals.h"

#include <signal.h>
#include <stdlib.h>

enum { FLOATS_IN_A_MESSAGE = 1 << 20 };

bool ranks_agree(struct cluster *cluster, bool ok, struct error *error) {
    if (!cluster)
        return ok;
    int news[] = {ok ? 0 : (int)(cluster->size - cluster->rank), stop_signal()};
    cluster->ops->largest(news, 2);
    if (news[1] && !stop_signal())
        raise(news[1]);
    if (!news[0])
        return true;
    size_t first_failed = cluster->size - (size_t)news[0];
    cluster->ops->broadcast(error, sizeof *error, first_failed);
    return first_failed && fail(error, "rank %zu: %s", first_failed, error->text);
}

void broadcast_tensor(struct cluster *cluster, struct device *device, ginc_id id) {
    const struct ginc_tensor *tensor = &device->program->tensors[id];
    size_t step = FLOATS_IN_A_MESSAGE / tensor->cols + 1;
    step = step < tensor->rows ? step : tensor->rows;
    float *buffer = allocate(step * tensor->cols, sizeof(float));
    struct error reported_later;
    for (size_t first = 0; first < tensor->rows; first += step) {
        struct row_range rows = {first, first + step < tensor->rows ? first + step : tensor->rows};
        if (cluster->rank == 0)
            device->ops->read(device, id, rows, buffer, &reported_later);
        cluster->ops->broadcast(buffer, (rows.end - first) * tensor->cols * sizeof(float), 0);
        if (cluster->rank > 0)
            device->ops->write(device, id, rows, buffer, &reported_later);
    }
    free(buffer);
}
