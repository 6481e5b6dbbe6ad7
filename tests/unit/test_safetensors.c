/* Tensors that are too large for one chunk, against the bytes that the format prescribes. */
#include "infer/tensor_files.h"

#include "unit.h" /* last, since cmocka's `fail` is a macro */

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 1000, COLS = 300, COUNT = 3, FLOATS = ROWS * COLS };

/* The joined tensor's second part is listed after another tensor. */
static const struct named_tensor tensors[COUNT] = {
    {.name = "joined", .rows = ROWS, .cols = COLS, .part = 0, .parts = 2},
    {.name = "plain", .rows = ROWS, .cols = COLS},
    {.name = "joined", .rows = ROWS, .cols = COLS, .part = 1, .parts = 2},
};

static char folder[] = "/tmp/ginc-test.XXXXXX";
static const char name[] = "model.safetensors";

static float value_at(size_t index, size_t row, size_t col) {
    return (float)(index * FLOATS + row * COLS + col);
}

/* `context` is the row at which the last tensor is not finite. */
static bool fetch(void *context, size_t index, size_t first, size_t end, float *to,
                  struct error *error) {
    (void)error;
    for (size_t row = first; row < end; row++)
        for (size_t col = 0; col < COLS; col++)
            *to++ =
                index == COUNT - 1 && row == *(size_t *)context ? NAN : value_at(index, row, col);
    return true;
}

static bool write_file(size_t bad_row, struct error *error) {
    return safetensors_write(folder, name, tensors, COUNT, (struct tensor_source){fetch, &bad_row},
                             error);
}

static void check_bytes(void) {
    struct error error;
    byte_array file = {0};
    char *path = join_path(folder, name);
    CHECK(read_whole_file(path, SIZE_MAX, &file, &error), "%s", error.text);
    uint64_t header;
    memcpy(&header, file.items, sizeof header);
    assert_int_equal(file.count, sizeof header + header + sizeof(float[COUNT][FLOATS]));
    const float *joined = (const void *)(file.items + sizeof header + header);
    const float *plain = joined + (size_t)2 * FLOATS;
    for (size_t row = 0; row < ROWS; row++)
        for (size_t col = 0; col < COLS; col++)
            CHECK(joined[2 * row * COLS + col] == value_at(0, row, col) &&
                      joined[(2 * row + 1) * COLS + col] == value_at(2, row, col) &&
                      plain[row * COLS + col] == value_at(1, row, col),
                  "row %zu, column %zu", row, col);
    free(file.items);
    free(path);
}

TEST(a_file_is_written_in_chunks_and_a_failure_leaves_the_old_one) {
    struct error error;
    assert_true(2 * rows_in_chunk(&tensors[1]) < ROWS);
    CHECK(write_file(ROWS, &error), "%s", error.text);
    check_bytes();
    assert_false(write_file(ROWS - 1, &error));
    assert_string_equal(error.text, "the tensor 'joined' is not finite");
    check_bytes();
    path_list names = list_folder(folder);
    assert_int_equal(names.count, 1);
    free_paths(&names);
}

static size_t rows_received;

static bool receive(struct device *device, ginc_id id, struct row_range rows, const float *from,
                    struct error *error) {
    (void)device, (void)error;
    assert_int_equal(rows.first, rows_received);
    for (; rows_received < rows.end; rows_received++)
        for (size_t col = 0; col < COLS; col++)
            CHECK(*from++ == value_at(id, rows_received, col), "row %zu, column %zu", rows_received,
                  col);
    return true;
}

TEST(a_device_gets_every_row_of_a_tensor_once) {
    struct error error;
    struct safetensors file;
    struct device device = {&(struct ginc_device){.write = receive}};
    CHECK(write_file(ROWS, &error) && safetensors_open(&file, folder, name, &error), "%s",
          error.text);
    for (ginc_id i = 0; i < COUNT; i++) {
        rows_received = 0;
        CHECK(load_tensor(&device, i, &file, &tensors[i], &error), "%s", error.text);
        assert_int_equal(rows_received, ROWS);
    }
    safetensors_close(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_written_in_chunks_and_a_failure_leaves_the_old_one),
        cmocka_unit_test(a_device_gets_every_row_of_a_tensor_once),
    };
    if (!mkdtemp(folder))
        return EXIT_FAILURE;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove_files(folder, (const char *[]){name, NULL});
    return failures;
}
