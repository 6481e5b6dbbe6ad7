#include "jobs.h"

#include "../unit/unit.h" /* last, since cmocka's `fail` is a macro */

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77, MARGIN = GPU_ALIGNMENT };

struct gpu_queue queue;
char image[MEMORY_BYTES];
size_t used;
static char *memory, first_result[MEMORY_BYTES];

int open_gpu(void) {
    size_t gpus;
    if (!count_gpus(&gpus, &queue.error)) {
        say("skipped: %s", queue.error.text);
        return SKIPPED;
    }
    if (!gpu_queue_open(&queue, 0) || !CUDA(&queue, cudaMalloc, (void **)&memory, MEMORY_BYTES) ||
        !CUDA(&queue, cudaMalloc, &queue.blas_workspace, BLAS_WORKSPACE_BYTES)) {
        say("%s", queue.error.text);
        return EXIT_FAILURE;
    }
    return 0;
}

static uint16_t narrow(float x, enum ginc_dtype dtype) {
    uint32_t bits;
    x = dtype == GINC_F16 ? x * 0x1p-112f : x; /* which moves the exponent's bias */
    memcpy(&bits, &x, sizeof bits);
    return dtype == GINC_BF16
               ? (uint16_t)((bits + 0x8000) >> 16)
               : (uint16_t)((bits >> 16 & 0x8000) | ((bits + 0x1000) >> 13 & 0x7FFF));
}

double value_at(struct gpu_view view, size_t i) {
    const char *place = image + ((char *)view.data - memory) + i * ginc_dtype_bytes(view.dtype);
    uint32_t bits = 0;
    float x;
    memcpy(&bits, place, ginc_dtype_bytes(view.dtype));
    if (view.dtype == GINC_F16 && (bits & 0x7C00) == 0x7C00)
        return NAN;
    bits = view.dtype == GINC_BF16  ? bits << 16
           : view.dtype == GINC_F16 ? (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13
                                    : bits;
    memcpy(&x, &bits, sizeof x);
    return view.dtype == GINC_F16 ? x * 0x1p112 : x;
}

struct gpu_view place(const double *values, size_t rows, size_t cols, enum ginc_dtype dtype) {
    struct gpu_view view = {memory + used, rows, cols, cols, dtype};
    size_t bytes = round_up(rows * cols * ginc_dtype_bytes(dtype) + MARGIN, GPU_ALIGNMENT);
    CHECK(used + bytes <= MEMORY_BYTES, "the sample is too large");
    void *start = memset(image + used, 0xFF, bytes);
    for (size_t i = 0; values && i < rows * cols; i++) {
        if (dtype == GINC_F32)
            ((float *)start)[i] = (float)values[i];
        else if (dtype == GINC_I32)
            ((uint32_t *)start)[i] = (uint32_t)values[i];
        else
            ((uint16_t *)start)[i] = narrow((float)values[i], dtype);
    }
    used += bytes;
    return view;
}

void run(const struct ginc_kernel *kernel, const struct gpu_job *job) {
    queue.workspace_bytes = 0;
    queue.is_planning = true;
    kernel->launch(job);
    queue.is_planning = false;
    struct gpu_view workspace = place(NULL, 1, queue.workspace_bytes / 4, GINC_F32);
    queue.workspace = workspace.data;
    char *const destinations[] = {first_result, image};
    for (size_t turn = 0; turn < 2; turn++) {
        (void)CUDA(&queue, cudaMemcpyAsync, memory, image, used, cudaMemcpyHostToDevice,
                   queue.stream);
        kernel->launch(job);
        (void)CUDA(&queue, cudaMemcpyAsync, destinations[turn], memory, used,
                   cudaMemcpyDeviceToHost, queue.stream);
        CHECK(CUDA(&queue, cudaStreamSynchronize, queue.stream), "%s", queue.error.text);
    }
    CHECK(!memcmp(image, first_result, used), "%s gives other bits the second time", kernel->name);
    CHECK(isnan(value_at(workspace, workspace.cols)), "%s wrote past its workspace", kernel->name);
}

void check_close(const char *name, struct gpu_view found, struct matrix wanted,
                 enum ginc_dtype dtype, double least_scale) {
    size_t count = wanted.rows * wanted.cols;
    double largest = least_scale, tolerance = dtype == GINC_BF16  ? 2e-2
                                              : dtype == GINC_F16 ? 3e-3
                                                                  : 1e-5;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(wanted.at[i]));
    for (size_t i = 0; i < count; i++)
        CHECK(fabs(value_at(found, i) - wanted.at[i]) <= tolerance * largest,
              "%s in type %d, [%zu, %zu]: element %zu is %g, not %g", name, dtype, wanted.rows,
              wanted.cols, i, value_at(found, i), wanted.at[i]);
    for (size_t i = count; i < count + MARGIN / 4; i++)
        CHECK(isnan(value_at(found, i)), "%s wrote past its result", name);
}

void coarsen_leaves(struct sample *s) {
    const struct graph *g = s->world.graph;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (node->op->kind != OP_LEAF || node->home->place != GINC_WEIGHTS)
            continue;
        const struct matrix *m = map_get(&s->world.leaves, node->home->name);
        for (size_t i = 0; i < m->rows * m->cols; i++)
            m->at[i] = round(m->at[i] * 64) / 64;
    }
}
