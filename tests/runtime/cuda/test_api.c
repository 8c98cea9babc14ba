/* frit's own declarations of the driver and cuBLASLt agree with the toolkit's headers. */
#include <criterion/criterion.h>
#include <cublasLt.h>
#include <cuda.h>
#include <stddef.h>

extern const long long declared_cuda_facts[];

Test(cuda_api, constants_and_layouts) {
    const long long *declared = declared_cuda_facts;
#define FACT(number) cr_expect_eq(*declared++, (long long)(number), "%s", #number);
#include "support/cuda_facts.def"
}

#define TEXT_OF(symbol) #symbol

/* A name that the headers turn into another is an old version of its call. */
#define CHECK_CALL(Result, name, symbol, parameters)                                      \
    cr_expect(__builtin_types_compatible_p(__typeof__(symbol), Result parameters), name); \
    cr_expect_str_eq(name, TEXT_OF(symbol));

Test(cuda_api, driver_calls) {
#define CALL(field, symbol, parameters) CHECK_CALL(CUresult, #symbol, symbol, parameters)
#include "runtime/cuda/driver.def"
#undef CALL
}

Test(cuda_api, blas_calls) {
#define CALL(field, symbol, parameters) CHECK_CALL(cublasStatus_t, #symbol, symbol, parameters)
#include "runtime/cuda/blas.def"
#undef CALL
}
