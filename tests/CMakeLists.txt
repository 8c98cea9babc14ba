find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
if(support)
  add_library(test_support STATIC ${support})
  target_include_directories(test_support PUBLIC .)
  target_link_libraries(test_support PUBLIC frit_internal PkgConfig::criterion)
endif()

add_library(test_environment OBJECT environment.c)

add_subdirectory(fuzz)

include(on_cuda.cmake)
include(standin/toolkit.cmake)
if(cuda_major)
  add_subdirectory(standin)
endif()

# Criterion succeeds when it finds no tests, and when something fails after a test has ended.
set(signs_of_failure "Tested: 0 ;Assertion Failed;ERROR: [A-Za-z]+Sanitizer")

# The default linker takes about a second for each program, which is ten times as long as mold.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=mold HAS_MOLD)

# One program for each test_*.c. Those in a folder named cuda or standin are linked to the
# stand-in driver, and so need the toolkit.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
if(FRIT_SANITIZE)
  # It stands in for the allocator, as a sanitizer does.
  list(REMOVE_ITEM tests jit/test_steady_state.c)
  # A sanitizer's allocator is not safe across a fork.
  list(REMOVE_ITEM tests jit/test_fork.c)
  # Its time goes to generated code and the emulator, where a sanitizer sees nothing.
  list(REMOVE_ITEM tests export/test_aarch64.c)
endif()
foreach(source ${tests})
  name_test(${source} name)
  string(REGEX MATCH "(^|/)(cuda|standin)/" on_standin ${source})
  if(on_standin AND NOT cuda_major)
    add_skipped_test(${name})
    continue()
  endif()
  add_executable(${name} ${source} $<TARGET_OBJECTS:test_environment>)
  if(on_standin)
    target_link_libraries(${name} PRIVATE standin_libraries)
  endif()
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:test_support> frit_internal PkgConfig::criterion)
  target_link_options(${name} PRIVATE $<$<BOOL:${HAS_MOLD}>:-fuse-ld=mold>)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "${signs_of_failure}")
endforeach()

target_compile_definitions(files_graphs PRIVATE TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
if(TARGET export_aarch64)
  target_compile_definitions(export_aarch64 PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
endif()
target_link_options(jit_disk PRIVATE LINKER:--wrap=write)

# This test stands between frit and its allocators. A static LLVM would be caught up in that.
if(FRIT_STATIC_LLVM)
  target_compile_definitions(jit_allocation_failures PRIVATE ARENAS_ONLY)
else()
  target_link_options(jit_allocation_failures PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=free
    LINKER:--wrap=asprintf,--wrap=__asprintf_chk)
endif()
target_link_options(jit_allocation_failures PRIVATE
  LINKER:--wrap=arena_alloc,--wrap=arena_copy,--wrap=vec_grow)

# The same programs on the stand-in's device number `ordinal`, which it makes an `architecture`.
function(add_cuda_test name program filter)
  set(name cuda_${architecture}_${name})
  if(NOT cuda_major)
    add_skipped_test(${name})
    return()
  endif()
  add_test(NAME ${name} COMMAND ${program} --filter ${filter})
  set(libraries LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/standin:$ENV{LD_LIBRARY_PATH})
  string(REGEX REPLACE ":$" "" libraries ${libraries})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${libraries};FRIT_TEST_DEVICE=cuda:${ordinal};${ARGN}"
    FAIL_REGULAR_EXPRESSION "${signs_of_failure};stand-in fault")
endfunction()

option(FRIT_FEW_CUDA_TESTS "Run only a sample of the tests on the stand-in driver" OFF)
set(ordinal 0)
foreach(architecture sm_90 sm_75 newest)
  if(FRIT_FEW_CUDA_TESTS)
    add_cuda_test(training jit_training "*/*")
    add_cuda_test(semantics_calls jit_semantics_calls "*/*")
    add_cuda_test(random_graphs jit_random_graphs "random_graphs/*" FRIT_TEST_COUNT=3)
    break()
  endif()
  # The architectures share nearly all their code, so only the first has many random graphs.
  set(seeds 8)
  if(ordinal EQUAL 0)
    set(seeds 20)
    add_cuda_test(control ops_control "*/*")
    add_cuda_test(export export_device exported/runs_on_later_gpus)
  endif()
  # The longest sums are left to real GPUs.
  add_cuda_tests(${seeds} "scale/@(the_mean*|views*|*_compiles)")
  math(EXPR ordinal "${ordinal} + 1")
endforeach()

if(FRIT_REQUIRE_CUDA)
  set_tests_properties(codegen_cuda_compile PROPERTIES ENVIRONMENT FRIT_REQUIRE_CUDA=1)
endif()

# python/test_command.py has the details. This one also runs under the sanitizers.
add_test(NAME command COMMAND frit_command explain ${CMAKE_CURRENT_SOURCE_DIR}/files/version1/model.frit)

# A sanitized library loads only into a sanitized program.
if(NOT FRIT_SANITIZE)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check
           ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
endif()

# One test for each python/test_*.py and jax/test_*.py. Python_EXECUTABLE must have the packages of
# the requirements.txt of both folders.
if(FRIT_PYTHON AND NOT FRIT_SANITIZE)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py jax/test_*.py)
  foreach(source ${python_tests})
    cmake_path(GET source STEM name)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    string(REPLACE "test_" "${folder}_" name ${name})
    if(name MATCHES cuda AND NOT cuda_major)
      add_skipped_test(${name})
      continue()
    endif()
    add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${source})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
    if(name MATCHES cuda)
      set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
                   LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/standin)
    endif()
  endforeach()
endif()
