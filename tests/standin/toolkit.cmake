# Finds what the stand-in needs of the CUDA toolkit. Sets cuda_major only if all of it is there.

set(cuda_roots ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(FRIT_CUDA_INCLUDE cublasLt.h HINTS ${cuda_roots} PATH_SUFFIXES include)
find_library(FRIT_NVRTC NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12
             HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib)

if(FRIT_NVRTC AND EXISTS ${FRIT_CUDA_INCLUDE}/cuda.h AND EXISTS ${FRIT_CUDA_INCLUDE}/nvrtc.h)
  file(STRINGS ${FRIT_CUDA_INCLUDE}/cuda.h cuda_version REGEX "define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
  if(cuda_version GREATER_EQUAL 12000)
    math(EXPR cuda_major "${cuda_version} / 1000")
  endif()
endif()

if(NOT cuda_major AND DEFINED ENV{FRIT_REQUIRE_CUDA})
  message(FATAL_ERROR "The CUDA tests need cuda.h, cublasLt.h and NVRTC, from version 12 on. "
                      "Install the CUDA toolkit, and set CUDA_HOME.")
endif()

function(add_skipped_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: no CUDA toolkit")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()
