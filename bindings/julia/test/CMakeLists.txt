# The package is precompiled once, into a depot of the build's own.
set(julia ${FRIT_JULIA} --startup-file=no --project=${PROJECT_SOURCE_DIR}/bindings/julia)
set(environment
  FRIT_LIBRARY=$<TARGET_FILE:frit> JULIA_DEPOT_PATH=${CMAKE_CURRENT_BINARY_DIR}/depot:
  OPENBLAS_NUM_THREADS=1)
if(TARGET standin_cuda)
  list(APPEND environment FRIT_TEST_STANDIN=$<TARGET_FILE_DIR:standin_cuda>)
endif()

add_test(NAME julia_precompile COMMAND ${julia} -e "using Frit, Serialization, Statistics")
set_tests_properties(julia_precompile PROPERTIES ENVIRONMENT "${environment}" FIXTURES_SETUP julia)

# Most of the tests' code runs once, and is quicker to interpret. `processes` starts Julia afresh,
# with its usual options.
function(add_julia_test name)
  add_test(NAME julia_${name}
           COMMAND ${julia} --threads=2 --compile=min -O0 ${CMAKE_CURRENT_SOURCE_DIR}/runtests.jl ${ARGN})
  set_tests_properties(julia_${name} PROPERTIES ENVIRONMENT "${environment}" FIXTURES_REQUIRED julia)
endfunction()

add_julia_test(package numbers arrays solving spectral calls state autodiff control callbacks ode
               complex fft nn training frameworks resources files names manual)
add_julia_test(processes processes)

# This installs Lux and Flux, and is skipped where they cannot be had.
add_test(NAME julia_lux_and_flux
         COMMAND ${FRIT_JULIA} --startup-file=no --project=${CMAKE_CURRENT_SOURCE_DIR}/frameworks -O0
                 ${CMAKE_CURRENT_SOURCE_DIR}/frameworks/runtests.jl)
set_tests_properties(julia_lux_and_flux PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77
                     TIMEOUT 3600)
