cmake_minimum_required(VERSION 3.20)

file(STRINGS include/frit/core.h version_line REGEX "define FRIT_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(frit VERSION ${version} DESCRIPTION "A tensor-graph compiler and JIT executor" LANGUAGES C)

option(FRIT_TESTS "Build the tests, which need Criterion" OFF)
option(FRIT_EXAMPLES "Build the examples, which need zlib" OFF)
option(FRIT_BENCH "Build the benchmark" OFF)
option(FRIT_STATIC_LLVM "Link LLVM into the library, with its symbols hidden" OFF)
option(FRIT_WERROR "Make warnings errors" OFF)
set(FRIT_LLVM_VERSION "" CACHE STRING "LLVM's major version; by default, 19 if it is installed")
set(FRIT_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -ffp-contract=off)
if(FRIT_WERROR)
  add_compile_options(-Werror)
endif()
if(FRIT_SANITIZE)
  add_compile_options(-fsanitize=${FRIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FRIT_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/llvm.cmake)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)
set(dependencies frit_llvm OpenMP::OpenMP_C Threads::Threads m)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(frit_objects OBJECT ${sources})
target_include_directories(frit_objects PRIVATE include src)
target_link_libraries(frit_objects PRIVATE ${dependencies})
target_compile_options(frit_objects PRIVATE -fvisibility=hidden -fno-semantic-interposition)
if(FRIT_TESTS OR CMAKE_BUILD_TYPE STREQUAL Debug)
  # The compiler verifies its IR after each pass.
  target_compile_definitions(frit_objects PRIVATE FRIT_VERIFY)
endif()

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(frit SHARED $<TARGET_OBJECTS:frit_objects>)
add_library(frit::frit ALIAS frit)
target_include_directories(frit INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(frit PRIVATE ${dependencies})
# OpenMP's threads outlive any call, so the library is never unloaded from under them.
target_link_options(frit PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(frit PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${exports}
  INSTALL_RPATH_USE_LINK_PATH ON)
include(cmake/install.cmake)

enable_testing()
if(FRIT_EXAMPLES)
  add_subdirectory(examples)
endif()
if(FRIT_BENCH)
  add_subdirectory(bench)
endif()
if(FRIT_TESTS)
  # The same objects, with their internal symbols in reach.
  add_library(frit_internal STATIC $<TARGET_OBJECTS:frit_objects>)
  target_include_directories(frit_internal INTERFACE include src)
  target_link_libraries(frit_internal INTERFACE ${dependencies})
  add_subdirectory(tests)
endif()
