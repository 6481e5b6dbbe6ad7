/* The matrix products against a plain chain of multiply-adds, for each build of the kernels. */
#include "kernels/kernel.h"
#include "kernels/tuning.h"
#include "support/build_config.h"
#include "support/machine.h"
#include "unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77 };

struct trial {
    size_t rows, cols, depth;
    struct ginc_options options;
    bool adds;
    enum ginc_dtype a_dtype, b_dtype;
    int lowest_power; /* the operands' sizes range from 2 to this power, up to 1 */
};

/* The nearest value with so many significant bits. */
static float with_bits(float x, int bits) {
    int power;
    double fraction = frexpf(x, &power);
    return (float)ldexp(nearbyint(ldexp(fraction, bits)), power - bits);
}

static float as_operand(float x) {
    return fabsf(with_bits(x, 8)) < 0x1p-56f ? 0 : with_bits(x, 8);
}

static uint16_t half_bits(float x, enum ginc_dtype dtype) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if (dtype == GINC_BF16)
        return (uint16_t)(bits >> 16);
    return (uint16_t)((bits >> 16 & 0x8000) | ((bits & 0x7FFFFFFF) - (112u << 23)) >> 13);
}

/* `values` is [rows, cols]. The view is as the kernel takes it, with NaNs in the slack. */
struct operand {
    float *values;
    struct view view;
};

static struct operand draw_operand(uint64_t *seed, size_t rows, size_t cols, bool is_transposed,
                                   enum ginc_dtype dtype, int lowest_power) {
    size_t bytes = rows * cols * ginc_dtype_bytes(dtype) + KERNEL_SLACK;
    struct operand x = {calloc(rows * cols + 1, sizeof(float)),
                        {memset(malloc(bytes), 0xFF, bytes), is_transposed ? cols : rows,
                         is_transposed ? rows : cols, dtype}};
    lowest_power = dtype == GINC_F16 && lowest_power < -13 ? -13 : lowest_power;
    for (size_t i = 0; i < rows * cols; i++) {
        double size = ldexp(1 + draw(seed), -(int)draw_between(seed, 1, (size_t)-lowest_power));
        /* A value of nine bits lies halfway between two bfloat16s, half of the time. */
        int bits = dtype == GINC_BF16 ? 8 : dtype == GINC_F16 ? 11 : i % 3 ? 24 : 9;
        float value = x.values[i] = with_bits((float)(draw(seed) < 0.5 ? size : -size), bits);
        size_t place = is_transposed ? i % cols * rows + i / cols : i;
        if (dtype == GINC_F32)
            ((float *)x.view.data)[place] = value;
        else
            ((uint16_t *)x.view.data)[place] = half_bits(value, dtype);
    }
    return x;
}

static void run(const struct ginc_kernel *kernel, struct job job, struct ginc_options options) {
    job.call = &(struct ginc_call){kernel, .options = options};
    job.rows = job.operands[0].rows;
    job.cols = job.operands[0].cols;
    size_t bytes = round_up(kernel->workspace_bytes(&job, 0) + KERNEL_SLACK, 64);
    void *workspace = memset(aligned_alloc(64, bytes), 0xFF, bytes);
    kernel->cut(&job);
    for (size_t task = 0; task < job.row_parts * job.col_parts; task++)
        kernel->run(&job, task, workspace);
    free(workspace);
}

/* `tolerance` is a share of the sum of the terms' sizes. */
static void check_trial(const struct ginc_kernel *kernel, struct trial t, double tolerance,
                        uint64_t *seed) {
    struct operand a =
        draw_operand(seed, t.rows, t.depth, t.options.transpose_a, t.a_dtype, t.lowest_power);
    struct operand b =
        draw_operand(seed, t.depth, t.cols, t.options.transpose_b, t.b_dtype, t.lowest_power);
    struct operand c = draw_operand(seed, t.rows, t.cols, false, GINC_F32, t.lowest_power);
    run(kernel,
        (struct job){.operands = {c.view, a.view, b.view},
                     .adds = t.adds,
                     .threads = draw_between(seed, 1, 5)},
        t.options);
    for (size_t i = 0; kernel != &ginc_matmul && i < t.rows * t.depth; i++)
        a.values[i] = as_operand(a.values[i]);
    for (size_t i = 0; kernel != &ginc_matmul && i < t.depth * t.cols; i++)
        b.values[i] = as_operand(b.values[i]);
    for (size_t i = 0; i < t.rows * t.cols; i++) {
        float sum = t.adds ? c.values[i] : 0, found = ((float *)c.view.data)[i];
        double size = fabsf(sum);
        for (size_t k = 0; k < t.depth; k++) {
            float x = a.values[i / t.cols * t.depth + k], y = b.values[k * t.cols + i % t.cols];
            sum = fmaf(x, y, sum);
            size += fabs((double)x * y);
        }
        CHECK(fabs((double)found - sum) <= tolerance * size,
              "%s of %zu by %zu by %zu, flips %d %d, types %d %d: element %zu is %a, not %a",
              kernel->name, t.rows, t.depth, t.cols, t.options.transpose_a, t.options.transpose_b,
              t.a_dtype, t.b_dtype, i, found, sum);
    }
    void *owned[] = {a.values, a.view.data, b.values, b.view.data, c.values, c.view.data};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
}

/* One of the three sizes crosses the blocks, in turn. 16-bit matrices have even sides. */
static struct trial draw_trial(uint64_t *seed, size_t turn, bool may_narrow_a) {
    struct trial t = {
        .options = {.transpose_a = turn & 1, .transpose_b = turn & 2},
        .adds = draw(seed) < 0.3,
        .a_dtype = may_narrow_a && turn & 4 ? GINC_BF16 : GINC_F32,
        .b_dtype = (enum ginc_dtype[]){GINC_F32, GINC_BF16, GINC_F16}[turn / 8 % 3],
        .lowest_power = -4,
    };
    size_t long_side = turn / 24 % 3;
    t.rows = draw_between(seed, 1, long_side == 0 ? 1100 : draw(seed) < 0.5 ? 20 : 90);
    t.cols = draw_between(seed, 1, long_side == 1 ? 1100 : draw(seed) < 0.3 ? 20 : 100);
    t.depth = draw_between(seed, 0, long_side == 2 ? 1700 : 40);
    size_t *a_side = t.options.transpose_a ? &t.rows : &t.depth;
    size_t *b_side = t.options.transpose_b ? &t.depth : &t.cols;
    *a_side = round_up(*a_side, t.a_dtype == GINC_F32 ? 1 : 2);
    *b_side = round_up(*b_side, t.b_dtype == GINC_F32 ? 1 : 2);
    return t;
}

static void check_kernel(const struct ginc_kernel *kernel, double tolerance) {
    uint64_t seed = 1;
    for (size_t turn = 0; turn < 72; turn++) {
        tuning = (struct tuning){.cache_bytes = draw(&seed) < 0.5 ? SMALLEST_CACHE : LARGEST_CACHE,
                                 .fetches_panels = draw(&seed) < 0.5};
        check_trial(kernel, draw_trial(&seed, turn, kernel != &ginc_matmul), tolerance, &seed);
    }
}

TEST(float32_adds_in_order_whatever_the_tuning) {
    check_kernel(&ginc_matmul, 0);
}

/* A product with a short side has a kernel of its own. These are longer than it takes at a time. */
TEST(float32_adds_in_order_in_long_thin_products) {
    const size_t sizes[][3] = {{6, 100002, 4}, {21, 2, 8300},   {300, 8, 130}, {10, 602, 200},
                               {8, 46, 4200},  {31, 190, 1100}, {64, 1700, 18}};
    uint64_t seed = 3;
    for (size_t turn = 0; turn < 8 * sizeof sizes / sizeof *sizes; turn++) {
        const size_t *size = sizes[turn / 8];
        struct trial t = {.rows = size[0],
                          .cols = size[1],
                          .depth = size[2],
                          .options = {.transpose_a = turn & 1, .transpose_b = turn & 2},
                          .adds = turn & 4,
                          .lowest_power = -4};
        check_trial(&ginc_matmul, t, 0, &seed);
        t.b_dtype = turn / 8 % 2 ? GINC_F16 : GINC_BF16;
        if (!t.adds && !t.options.transpose_a)
            check_trial(&ginc_matmul, t, 0, &seed);
    }
}

TEST(bfloat16_adds_the_rounded_operands_in_order) {
    check_kernel(&ginc_matmul_bfloat16, 0);
}

TEST(onednn_multiplies_the_rounded_operands) {
#if GINC_HAS_ONEDNN
    check_kernel(&ginc_matmul_onednn, 2e-6);
#else
    skip();
#endif
}

/* The CPU's instruction would flush these products, and plain C would not. */
TEST(tiny_operands_count_as_zero) {
    uint64_t seed = 2;
    for (size_t turn = 0; turn < 16; turn++) {
        struct trial t = draw_trial(&seed, turn, true);
        t.depth = 2;
        t.adds = false;
        t.lowest_power = -120;
        check_trial(&ginc_matmul_bfloat16, t, 0, &seed);
    }
}

TEST(what_is_not_finite_stays_so) {
    const uint32_t bits[] = {0x7FFFFFFF, 0xFF800001, 0x7F800000, 0x7F7FFFFF};
    float a[4 + KERNEL_SLACK] = {0}, one[1 + KERNEL_SLACK] = {1}, c[4];
    memcpy(a, bits, sizeof bits);
    run(&ginc_matmul_bfloat16,
        (struct job){.operands = {{c, 4, 1}, {a, 4, 1}, {one, 1, 1}}, .threads = 1},
        (struct ginc_options){0});
    assert_true(isnan(c[0]) && isnan(c[1]) && c[2] == INFINITY && c[3] == INFINITY);
}

int main(void) {
    if (!machine_supports(KERNEL_LEVEL))
        return SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float32_adds_in_order_whatever_the_tuning),
        cmocka_unit_test(float32_adds_in_order_in_long_thin_products),
        cmocka_unit_test(bfloat16_adds_the_rounded_operands_in_order),
        cmocka_unit_test(onednn_multiplies_the_rounded_operands),
        cmocka_unit_test(tiny_operands_count_as_zero),
        cmocka_unit_test(what_is_not_finite_stays_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
