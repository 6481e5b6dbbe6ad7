#include "targets/target.h"

#include "passes/passes.h"

bool fit_graphs(const struct target *target, enum ginc_dtype dtype, entry_graphs graphs) {
    for (struct entry_graph *entry = graphs.items; entry < graphs.items + graphs.count; entry++) {
        if (entry->largest && target->fit) {
            entry->graph = target->fit(entry->graph, entry->largest);
            if (!verify_graph(entry->graph, "fitting to the device"))
                return false;
        }
        if (entry->largest && dtype != GINC_F32) {
            entry->graph =
                mix_precision(entry->graph, (struct precision){dtype, target->stores_16_bits});
            if (!verify_graph(entry->graph, "mixing precision"))
                return false;
        }
    }
    return true;
}
