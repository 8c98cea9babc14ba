cmake_minimum_required(VERSION 3.20)

file(STRINGS include/frit/core.h version_line REGEX "define FRIT_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(frit VERSION ${version} LANGUAGES C)

option(FRIT_TESTS "Build the tests, which need Criterion" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -ffp-contract=off)

find_package(OpenMP REQUIRED)
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-22 llvm-config REQUIRED)
execute_process(COMMAND ${LLVM_CONFIG} --includedir OUTPUT_VARIABLE llvm_include OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${LLVM_CONFIG} --libfiles OUTPUT_VARIABLE llvm_library OUTPUT_STRIP_TRAILING_WHITESPACE)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(frit_internal STATIC ${sources})
target_include_directories(frit_internal PUBLIC include src)
target_include_directories(frit_internal SYSTEM PRIVATE ${llvm_include})
target_link_libraries(frit_internal PUBLIC OpenMP::OpenMP_C ${llvm_library} m)

if(FRIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
