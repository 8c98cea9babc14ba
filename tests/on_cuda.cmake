# The tests that run again with FRIT_TEST_DEVICE set to a GPU.

set(device_sources ops/test_cases.c jit/test_random_graphs.c jit/test_semantics_calls.c
    jit/test_semantics_memory.c jit/test_semantics_scale.c jit/test_semantics_values.c
    jit/test_training.c jit/test_edge_shapes.c jit/test_nans.c export/test_device.c)

# tests/ir/test_graph.c is the target ir_graph.
function(name_test source result)
  string(REGEX REPLACE "test_|\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  set(${result} ${name} PARENT_SCOPE)
endfunction()

# Calls add_cuda_test(NAME PROGRAM FILTER [VARIABLE=VALUE...]), which the includer defines, for each
# part. `seeds` is the number of random graphs of each family.
function(add_cuda_tests seeds scale_filter)
  add_cuda_test(training jit_training "*/*")
  add_cuda_test(semantics_values jit_semantics_values "*/*")
  add_cuda_test(semantics_calls jit_semantics_calls "*/*")
  add_cuda_test(semantics_memory jit_semantics_memory "*/*")
  add_cuda_test(semantics_scale jit_semantics_scale ${scale_filter})
  add_cuda_test(case_values ops_cases "cases/compiled_values*")
  add_cuda_test(case_gradients ops_cases "cases/compiled_gradients*")
  add_cuda_test(nans jit_nans "nans/*")
  add_cuda_test(edge_shapes jit_edge_shapes "*/*")
  foreach(family mixed views indexing reductions dots training loops)
    add_cuda_test(random_${family} jit_random_graphs random_graphs/${family} FRIT_TEST_COUNT=${seeds})
  endforeach()
endfunction()
