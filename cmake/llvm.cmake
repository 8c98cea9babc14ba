# Defines the target frit_llvm. It asks llvm-config, since LLVM's own CMake package needs a C++
# compiler and the development files of libraries that frit does not use.

if(FRIT_LLVM_VERSION)
  set(llvm_versions ${FRIT_LLVM_VERSION})
else()
  set(llvm_versions 19 22 21 20 18 17 16 15)
endif()
list(TRANSFORM llvm_versions PREPEND llvm-config- OUTPUT_VARIABLE llvm_config_names)
find_program(LLVM_CONFIG NAMES ${llvm_config_names} llvm-config DOC "The llvm-config to build with")
if(NOT LLVM_CONFIG)
  message(FATAL_ERROR "LLVM was not found. Install LLVM 19 with its headers (llvm-19-dev on Debian "
                      "and Ubuntu), or pass -DLLVM_CONFIG=/path/to/llvm-config. "
                      "-DFRIT_LLVM=OFF builds frit for CUDA alone.")
endif()

function(ask_llvm_config variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm_config(llvm_version --version)
string(REGEX MATCH "^[0-9]+" llvm_major ${llvm_version})
if(llvm_major LESS 15 OR (FRIT_LLVM_VERSION AND NOT llvm_major EQUAL FRIT_LLVM_VERSION))
  set(found ${LLVM_CONFIG})
  unset(LLVM_CONFIG CACHE)
  list(JOIN llvm_versions ", " wanted)
  message(FATAL_ERROR "${found} is LLVM ${llvm_version}, but this build needs one of: ${wanted}. "
                      "Install it and configure again, or pass -DLLVM_CONFIG=/path/to/llvm-config.")
endif()
message(STATUS "Found LLVM: ${LLVM_CONFIG} (${llvm_version})")

add_library(frit_llvm INTERFACE IMPORTED)
ask_llvm_config(llvm_include --includedir)
target_include_directories(frit_llvm INTERFACE ${llvm_include})

if(FRIT_STATIC_LLVM)
  ask_llvm_config(llvm_libraries --link-static --libfiles orcjit passes x86 aarch64)
  ask_llvm_config(llvm_system_libraries --link-static --system-libs)
  list(FILTER llvm_system_libraries EXCLUDE REGEX "z3|xml2") # only parts that are dropped use them
  target_link_libraries(frit_llvm INTERFACE ${llvm_libraries} ${llvm_system_libraries} stdc++)
  # Not for programs: Criterion finds tests in sections that nothing refers to.
  set(is_shared "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>")
  target_link_options(frit_llvm INTERFACE
    LINKER:--exclude-libs,ALL "$<${is_shared}:LINKER:--gc-sections>")
else()
  ask_llvm_config(llvm_libraries --link-shared --libfiles)
  target_link_libraries(frit_llvm INTERFACE ${llvm_libraries})
endif()
