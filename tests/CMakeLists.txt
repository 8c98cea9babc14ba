find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
if(support)
  add_library(test_support STATIC ${support})
  target_include_directories(test_support PUBLIC .)
  target_link_libraries(test_support PUBLIC frit_internal PkgConfig::criterion)
endif()

include(standin/toolkit.cmake)
if(cuda_major)
  add_subdirectory(standin)
elseif(FRIT_REQUIRE_CUDA)
  message(FATAL_ERROR "The CUDA tests need the toolkit's cuda.h, cublasLt.h and NVRTC; set CUDA_HOME")
endif()

# One program for each test_*.c; tests/ir/test_graph.c is the target ir_graph. Those in a folder
# named cuda or standin are linked to the stand-in driver, and so need the toolkit.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${tests})
  string(REGEX REPLACE "test_|\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  string(REGEX MATCH "(^|/)(cuda|standin)/" on_standin ${source})
  if(on_standin AND NOT cuda_major)
    add_skipped_test(${name})
    continue()
  endif()
  add_executable(${name} ${source})
  if(on_standin)
    target_link_libraries(${name} PRIVATE standin_libraries)
  endif()
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:test_support> frit_internal PkgConfig::criterion)
  add_test(NAME ${name} COMMAND ${name})
  # Criterion succeeds when it finds no tests, and when a leak is reported after a test has ended.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Tested: 0 ;ERROR: [A-Za-z]+Sanitizer")
endforeach()

if(FRIT_REQUIRE_CUDA)
  set_tests_properties(codegen_cuda_compile PROPERTIES ENVIRONMENT FRIT_REQUIRE_CUDA=1)
endif()

# A sanitized library loads only into a sanitized program.
if(NOT FRIT_SANITIZE)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check
           ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
endif()

# One test for each python/test_*.py. Python_EXECUTABLE must have the packages of
# python/requirements.txt.
if(FRIT_PYTHON AND NOT FRIT_SANITIZE)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
  foreach(source ${python_tests})
    cmake_path(GET source STEM name)
    string(REPLACE "test_" "python_" name ${name})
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
