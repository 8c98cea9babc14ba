# The device tests for a real GPU, with no need of Criterion. scripts/gpu-check runs them.

cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH tests)
include(${tests}/on_cuda.cmake)

file(GLOB support CONFIGURE_DEPENDS ${tests}/support/*.c)
add_library(test_runner STATIC runner.c ${support})
target_include_directories(test_runner PUBLIC ${tests})
target_include_directories(test_runner SYSTEM PUBLIC .) # its macros may get no message
target_link_libraries(test_runner PUBLIC frit_internal ${CMAKE_DL_LIBS})

foreach(source ${device_sources} ops/test_control.c)
  name_test(${source} name)
  add_executable(${name} ${tests}/${source})
  target_link_libraries(${name} PRIVATE test_runner)
endforeach()

function(add_cuda_test name program filter)
  add_test(NAME cuda_${name} COMMAND ${program} --filter ${filter})
  set_tests_properties(cuda_${name} PROPERTIES ENVIRONMENT "FRIT_TEST_DEVICE=cuda;${ARGN}")
endfunction()

option(FRIT_REHEARSAL "Build the stand-in driver too, and cut the tests down to suit it" OFF)
if(FRIT_REHEARSAL)
  set(ENV{FRIT_REQUIRE_CUDA} 1)
  include(${tests}/standin/toolkit.cmake)
  add_subdirectory(${tests}/standin standin)
  add_cuda_tests(2 "scale/views*")
else()
  add_cuda_tests(60 "*/*")
  add_cuda_test(control ops_control "*/*")
  add_cuda_test(export_as_ptx export_device exported/runs_on_later_gpus)
endif()
add_cuda_test(export export_device exported/runs_on_its_own_target)
set_tests_properties(cuda_semantics_memory PROPERTIES RUN_SERIAL ON)
