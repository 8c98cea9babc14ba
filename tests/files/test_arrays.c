/* Archives and .npy files from C. tests/python checks them against other implementations. */
#include "files/folder.h"

#include <errno.h>
#include <sys/stat.h>

TestSuite(arrays, .init = enter_folder, .fini = leave_folder);

static const int16_t six[] = {1, 2, 3, 4, 5, 6};

/* Takes the buffer. */
static void expect_six(frit_buffer *buffer) {
    cr_assert(buffer, "%s", frit_last_error());
    frit_shape shape = frit_buffer_shape(buffer);
    cr_assert(frit_buffer_dtype(buffer) == FRIT_INT16 && shape.rank == 2 && shape.dims[0] == 2);
    cr_expect_arr_eq(frit_buffer_data(buffer), six, sizeof six);
    frit_buffer_free(buffer);
}

Test(arrays, an_archive_keeps_order_contents_and_metadata) {
    frit_buffer *buffer = frit_buffer_new(FRIT_INT16, FRIT_SHAPE(2, 3), six);
    frit_buffer *number = frit_buffer_from_float(0.5);
    frit_archive *archive = frit_archive_new();
    cr_assert(!frit_archive_add(archive, "z", buffer) && !frit_archive_add(archive, "a", number));
    EXPECT_FAILURE(frit_archive_add(archive, "z", buffer), FRIT_ERROR_VALUE, "two arrays");
    EXPECT_FAILURE(frit_archive_add(archive, "\xff", buffer), FRIT_ERROR_VALUE, "not UTF-8");
    frit_buffer_write(buffer, (int16_t[6]){0}, sizeof six);
    frit_archive_set_metadata(archive, "step", "1");
    frit_archive_set_metadata(archive, "step", "2\t\"3\"");
    cr_assert_eq(frit_archive_save(archive, "a.safetensors"), FRIT_OK);
    frit_archive_free(archive);
    frit_buffer_free(buffer);
    frit_buffer_free(number);

    archive = frit_archive_load("a.safetensors");
    cr_assert_eq(frit_archive_count(archive), 2);
    cr_expect_str_eq(frit_archive_name(archive, 0), "z");
    expect_six(frit_archive_get(archive, "z"));
    cr_expect_eq(frit_archive_metadata_count(archive), 1);
    cr_expect_str_eq(frit_archive_metadata(archive, "step"), "2\t\"3\"");
    cr_expect_null(frit_archive_metadata(archive, "epoch"));
    EXPECT_FAILURE(!frit_archive_get(archive, "b"), FRIT_ERROR_VALUE, "no array is named \"b\"");
    EXPECT_FAILURE(!frit_archive_name(archive, 2), FRIT_ERROR_INDEX, "no entry 2");
    frit_archive_free(archive);
    cr_expect_eq(count_files(), 1);
}

static frit_buffer *load_npy(const char *header, const void *data, size_t size) {
    char bytes[256] = "\x93NUMPY\1";
    int length = snprintf(bytes + 10, 128, "%s", header);
    bytes[8] = (char)length;
    memcpy(bytes + 10 + length, data, size);
    write_file("x.npy", bytes, 10 + (size_t)length + size);
    return frit_buffer_load("x.npy");
}

Test(arrays, npy_takes_either_layout_and_byte_order) {
    expect_six(load_npy("{'shape': (2, 3), 'fortran_order': True, 'descr': '>i2'}\n",
                        "\0\1\0\4\0\2\0\5\0\3\0\6", sizeof six));
    frit_buffer *view = frit_buffer_borrow(
        FRIT_INT16, FRIT_SHAPE(2, 3), (int16_t[]){1, 4, 2, 5, 3, 6}, (int64_t[]){2, 4}, NULL, NULL);
    cr_assert_eq(frit_buffer_save(view, "x.npy"), FRIT_OK);
    frit_buffer_free(view);
    expect_six(frit_buffer_load("x.npy"));
}

Test(arrays, a_bad_npy_file_is_refused) {
    const char *header = "{'descr': '<i2', 'fortran_order': False, 'shape': (5,), }";
    EXPECT_FAILURE(!load_npy(header, six, 12), FRIT_ERROR_VALUE, "x.npy is inconsistent");
    for (int size = 10 + (int)strlen(header) + 9; size >= 0; size--)
        EXPECT_FAILURE(!truncate("x.npy", size) && !frit_buffer_load("x.npy"), FRIT_ERROR_VALUE,
                       "x.npy is truncated");
    EXPECT_FAILURE(!load_npy("{'descr': '|O'}", six, 0), FRIT_ERROR_TYPE, "element type '|O'");
    EXPECT_FAILURE(!load_npy("{'descr': '<f4'}", six, 0), FRIT_ERROR_VALUE, "it needs");
}

Test(arrays, failures_of_the_file_system_leave_errno) {
    frit_buffer *number = frit_buffer_from_int(1);
    EXPECT_FAILURE(frit_buffer_save(number, "no/x.npy") && errno == ENOENT, FRIT_ERROR_FILE,
                   "cannot write no/x.npy");
    EXPECT_FAILURE(!frit_archive_load(".") && errno == EISDIR, FRIT_ERROR_FILE, "cannot read .");
    cr_assert(!mkfifo("pipe", 0600));
    EXPECT_FAILURE(!frit_buffer_load("pipe"), FRIT_ERROR_FILE, "not a regular file");
    EXPECT_FAILURE(frit_buffer_save(number, "pipe"), FRIT_ERROR_FILE, "not a regular file");
    frit_buffer_free(number);
}
