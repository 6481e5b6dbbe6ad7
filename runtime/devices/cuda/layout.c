/* Where each tensor lies in a replica's memory. */
#include "devices/cuda/replica.h"
#include "kernels/kernel.h"

/* Regions are rounded up to ROW_UNIT rows, so that even a 16-bit column is aligned for cuBLASLt. */
enum { ROW_UNIT = GPU_ALIGNMENT / 2 };

static size_t region_rows(size_t dim, const size_t *counts) {
    return dim == GINC_FIXED ? 1 : round_up(counts[dim], ROW_UNIT);
}

size_t port_bytes(const struct ginc_port *port, const size_t *counts) {
    size_t rows = port->dim == GINC_FIXED ? 1 : counts[port->dim];
    return rows * port->cols * ginc_dtype_bytes(port->dtype);
}

size_t input_offset(const struct gpu_frame *frame, uint32_t input) {
    const struct ginc_entry *entry = frame->entry;
    const struct ginc_port *ports = frame->replica->program->inputs;
    size_t offset = 0;
    for (size_t i = 0; i < entry->read_count && entry->reads[i] != input; i++)
        offset += round_up(port_bytes(&ports[entry->reads[i]], frame->counts), GPU_ALIGNMENT);
    return offset;
}

/* The fixed region comes first, so its tensors never move. */
struct gpu_frame gpu_frame(const struct replica *replica, const struct ginc_entry *entry,
                           const size_t *counts, size_t slot) {
    struct gpu_frame frame = {.replica = replica,
                              .entry = entry,
                              .area = entry == replica->entries.update ? replica->update_area
                                                                       : replica->batch_area,
                              .slot = slot};
    for (size_t dim = 0; dim < replica->program->dim_count; dim++) {
        frame.counts[dim] = counts ? counts[dim] : entry->regions[dim].max_rows;
        frame.regions[dim] = frame.scratch_bytes;
        frame.scratch_bytes +=
            round_up(entry->regions[dim].scratch * region_rows(dim, frame.counts), GPU_ALIGNMENT);
    }
    frame.input_bytes = input_offset(&frame, NOT_DECLARED);
    return frame;
}

float *gradient_slot(const struct replica *replica, size_t slot) {
    return (void *)(replica->gradients +
                    slot * round_up(replica->program->gradient_bytes, GPU_ALIGNMENT));
}

static char *address_of(const struct gpu_frame *frame, ginc_id id) {
    const struct replica *replica = frame->replica;
    const struct ginc_tensor *tensor = &replica->program->tensors[id];
    switch (tensor->place) {
    case GINC_SCRATCH:
        return frame->area.scratch + frame->regions[tensor->count] +
               tensor->offset * region_rows(tensor->count, frame->counts);
    case GINC_KEY:
        return (char *)(replica->keys + id);
    case GINC_INPUT:
        return tensor->offset == replica->norm_input
                   ? (char *)replica->norm
                   : frame->area.inputs + input_offset(frame, (uint32_t)tensor->offset);
    case GINC_GRADIENTS:
        return (char *)gradient_slot(replica, frame->slot) + tensor->offset;
    case GINC_COPIES:
        return replica->copies + tensor->offset;
    case GINC_CACHE:
        return replica->cache + tensor->offset;
    case GINC_STATE:
        return replica->state + tensor->offset;
    default:
        return replica->weights + tensor->offset;
    }
}

struct gpu_view gpu_frame_view(const struct gpu_frame *frame, ginc_id id) {
    const struct ginc_tensor *tensors = frame->replica->program->tensors, *tensor = &tensors[id];
    ginc_id base = tensor->base ? tensor->base : id;
    size_t stride = tensors[base].cols, first = tensor->first_row * stride + tensor->first_col;
    return (struct gpu_view){
        .data = id && frame->replica->block
                    ? address_of(frame, base) + first * ginc_dtype_bytes(tensor->dtype)
                    : NULL,
        .rows = tensor->count == GINC_FIXED ? tensor->rows : frame->counts[tensor->count],
        .cols = tensor->cols,
        .stride = stride,
        .dtype = tensor->dtype,
    };
}

struct gpu_view gpu_stored_view(const struct replica *replica, ginc_id id) {
    struct gpu_frame frame = gpu_frame(replica, replica->entries.forward, NULL, 0);
    return gpu_frame_view(&frame, id);
}
