add_executable(frit_bench main.c machine.c models.c scaling.c sharing.c timing.c workload.c)
target_link_libraries(frit_bench PRIVATE frit::frit OpenMP::OpenMP_C m)

# For cores.py. It looks inside a program, as only tests may.
add_executable(frit_tasks ${PROJECT_SOURCE_DIR}/tests/teams/tasks.c)
target_include_directories(frit_tasks PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(frit_tasks PRIVATE frit::frit)

# Peak speed is measured with the widest fused multiply-add that this processor has.
set_source_files_properties(machine.c PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast")

if(FRIT_TESTS)
  add_test(NAME bench COMMAND frit_bench tiny --widths 5,7,3 --loss cross_entropy --seconds 0.01)
  add_test(NAME bench_compile COMMAND frit_bench compile --nodes 1000)
endif()
