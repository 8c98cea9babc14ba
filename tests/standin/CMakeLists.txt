# The stand-in driver, under the names that the real libraries have. See standin.h.

file(GLOB standin_sources CONFIGURE_DEPENDS common.c driver/*.c ptx/*.c)
add_library(standin_cuda SHARED ${standin_sources})
target_include_directories(standin_cuda PRIVATE .)
target_include_directories(standin_cuda SYSTEM PUBLIC ${FRIT_CUDA_INCLUDE})
# Kernels are interpreted, so this is optimised in every kind of build.
target_compile_options(standin_cuda PRIVATE -O2 -frounding-math -fno-semantic-interposition)
target_link_libraries(standin_cuda PRIVATE Threads::Threads m)
target_link_options(standin_cuda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(standin_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

# An empty library, through which dlsym finds cuBLASLt's functions in the driver.
file(CONFIGURE OUTPUT empty.c CONTENT "extern int nothing;\n")
add_library(standin_blas SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(standin_blas PRIVATE -Wl,--no-as-needed standin_cuda)
set_target_properties(standin_blas PROPERTIES OUTPUT_NAME cublasLt SOVERSION ${cuda_major})

add_library(standin_nvrtc SHARED nvrtc.c)
target_include_directories(standin_nvrtc SYSTEM PRIVATE ${FRIT_CUDA_INCLUDE})
target_compile_definitions(standin_nvrtc PRIVATE REAL_NVRTC="${FRIT_NVRTC}")
target_link_libraries(standin_nvrtc PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(standin_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION ${cuda_major})

add_library(aware_mpi MODULE aware_mpi.c)
target_link_libraries(aware_mpi PRIVATE standin_cuda ${CMAKE_DL_LIBS})

# A program that links these has them loaded already when it asks dlopen for the real ones.
add_library(standin_libraries INTERFACE)
target_link_libraries(standin_libraries INTERFACE
  -Wl,--no-as-needed standin_cuda standin_blas standin_nvrtc)
add_custom_target(standin DEPENDS standin_cuda standin_blas standin_nvrtc)
