/* mirrored.h: the strategies for several GPUs, whose gradients NCCL adds up. */
#pragma once

#include "devices/cuda/gpus.h"
#include "strategies/strategy.h"

/* Each GPU takes an equal run of the microbatches, and leaves their sum in its slot 0. */
void share_out_gradients(struct gpus *gpus, const struct feed *microbatches, size_t count);
/* Adds up every slot 0, on all ranks if there is a cluster, and gives each GPU the sum. The sum is
 * only queued, so a fault of the network shows at a later wait. `on_fault` may be null. */
typedef void network_fault(const struct error *error);
void sum_across_gpus(struct gpus *gpus, const struct cluster *cluster, network_fault *on_fault);

/* The members of struct ginc_strategy for a process that is alone. */
size_t mirrored_slots(const struct ginc_settings *settings);
void mirrored_gradient(struct device *device, const struct feed *microbatches);
