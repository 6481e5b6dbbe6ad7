/* mirrored.h: the strategies for several GPUs, whose gradients NCCL adds up. */
#pragma once

#include "devices/cuda/gpus.h"
#include "strategies/strategy.h"

typedef void network_fault(const struct error *error);

/* Each GPU takes an equal run of the microbatches, and all get the sum of their gradients in slot
 * 0: of every rank's, if there is a cluster. The work is only queued, so a fault of the network
 * shows at a later wait. `on_fault` may be null. */
void gradient_across_gpus(struct gpus *gpus, const struct feed *microbatches, size_t count,
                          const struct cluster *cluster, network_fault *on_fault);

/* The members of struct ginc_strategy for a process that is alone. */
size_t mirrored_slots(const struct ginc_settings *settings);
void mirrored_gradient(struct device *device, const struct feed *microbatches);
