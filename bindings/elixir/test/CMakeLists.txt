cmake_path(GET FRIT_MIX PARENT_PATH folder)
set(environment FRIT_LIBRARY=$<TARGET_FILE:frit> PATH=${folder}:$ENV{PATH})
if(TARGET standin_cuda)
  list(APPEND environment FRIT_TEST_STANDIN=1 LD_LIBRARY_PATH=$<TARGET_FILE_DIR:standin_cuda>)
endif()

# The last installs Nx and Axon, and is skipped where they cannot be had.
foreach(group native dependency nx)
  add_test(NAME elixir_${group}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${group} ${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(elixir_${group} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endforeach()
