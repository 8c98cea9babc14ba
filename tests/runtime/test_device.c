/* Devices where there is only the CPU. */
#include "handmade.h"

#include <dlfcn.h>
#include <frit/device.h>
#include <math.h>

Test(device, bad_names_are_refused) {
    const char *names[] = {"", "CPU", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    for (int i = 0; i < 7; i++)
        EXPECT_ERROR(status_of(frit_device_name(names[i])), FRIT_ERROR_VALUE, "no device");
    EXPECT_ERROR(frit_synchronize(NULL), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(status_of(frit_buffer_device(NULL)), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(status_of(frit_buffer_to_device(NULL, "cpu")), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(frit_device_stream("cpu", NULL), FRIT_ERROR_VALUE, "NULL");
}

Test(device, cuda_says_what_is_missing) {
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        cr_skip_test("this machine has a driver");
    frit_buffer *x = vector(0, 1, 2, 3);
    cr_expect_eq(frit_cuda_device_count(), 0);
    EXPECT_ERROR(status_of(frit_buffer_to_device(x, "cuda")), FRIT_ERROR_UNSUPPORTED,
                 "libcuda.so.1");
    EXPECT_ERROR(frit_memory_release("cuda:1"), FRIT_ERROR_UNSUPPORTED, "NVIDIA's driver");
    frit_buffer_free(x);
}

Test(device, the_cpu_is_one_like_any_other) {
    const float numbers[] = {0, 1, 2, 3};
    frit_buffer *reversed =
        frit_buffer_borrow_on("cpu", FRIT_STREAM_NONE, FRIT_FLOAT32, FRIT_SHAPE(4), numbers + 3,
                              (int64_t[]){-4}, NULL, NULL);
    const void *data = NULL;
    frit_buffer *lent = frit_buffer_lend(reversed, FRIT_STREAM_NONE, &data);
    frit_buffer *moved = frit_buffer_to_device(lent, "cpu");
    cr_assert(moved, "%s", frit_last_error());
    cr_expect_arr_eq(data, ((float[]){3, 2, 1, 0}), sizeof numbers);
    cr_expect_eq(frit_buffer_data(moved), data);
    cr_expect_str_eq(frit_buffer_device(moved), "cpu");
    cr_expect_eq(frit_synchronize("cpu"), FRIT_OK);
    free_buffers((frit_buffer *[]){reversed, lent, moved}, 3);
}

Test(device, a_fraction_is_checked) {
    const double bad[] = {0, -0.5, 1.5, NAN};
    for (int i = 0; i < 4; i++)
        EXPECT_ERROR(frit_memory_set_fraction("cpu", bad[i]), FRIT_ERROR_VALUE, "fraction");
    cr_assert_eq(frit_memory_set_fraction("cpu", 1e-30), FRIT_OK);
    EXPECT_ERROR(status_of(frit_buffer_from_int(1)), FRIT_ERROR_MEMORY, " 1 allowed");
}
