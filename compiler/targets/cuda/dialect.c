/* Loops as CUDA kernels. Each thread takes a few neighbouring columns of one row. */
#include "targets/cuda/cuda.h"

static size_t thread_width(const struct loop *loop) {
    return loop->cols % 4 == 0 ? 4 : loop->cols % 2 == 0 ? 2 : 1;
}

/* What varies along a row moves between memory and registers in one piece. */
static const char *cuda_argument(struct loop_arguments *out, const struct loop_arg *arg,
                                 size_t index, const char *name) {
    static const char *const types[] = {"float", "uint32_t", "__nv_bfloat16", "__half"};
    struct arena *arena = out->pointers.arena;
    const char *pointer = arena_printf(arena, "(%s *)launch.args[%zu]", types[arg->dtype], index);
    const char *shape = shape_text(arena, arg->shape);
    if (arg->access == ACCESS_SINGLE || arg->access == ACCESS_BY_ROW) {
        text_printf(&out->pointers, "    const auto *%s = %s; /* %s */\n", name, pointer, shape);
        return element_text(arena, name, arg->access);
    }
    if (arg->loaded)
        text_printf(&out->loads, "        auto %s = ginc_load<WIDTH>(%s + first%s); /* %s */\n",
                    name, pointer, arg->access == ACCESS_EACH ? "" : " % COLS", shape);
    else
        text_printf(&out->loads, "        ginc_piece<%s, WIDTH> %s; /* %s */\n", types[arg->dtype],
                    name, shape);
    if (arg->stored)
        text_printf(&out->stores, "        ginc_store(%s + first, %s);\n", pointer, name);
    return arena_printf(arena, "%s.at[i]", name);
}

static void export_loop(struct text *out, const struct loop *loop, const char *name) {
    text_printf(out, "extern \"C\" const ginc_gpu_loop %s[] = {{loops::%s, %zu}};\n", name, name,
                thread_width(loop));
}

const struct c_dialect cuda_c = {
    .opening = "#include <ginc/gpu.h>\n\n#ifndef __cplusplus",
    .closing = "\n#endif\n",
    .code_template = "gpu_loops.c.in",
    .loop_template = "gpu_loop.c.in",
    .loop_type = "extern const struct ginc_gpu_loop",
    .loop_suffix = "[]",
    .reserved_words = "and catch class delete first friend i launch loops new not operator or "
                      "private public template this throw try using virtual xor ",
    .argument = cuda_argument,
    .export_loop = export_loop,
    .thread_width = thread_width,
};
