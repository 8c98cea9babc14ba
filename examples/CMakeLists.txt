find_package(ZLIB REQUIRED)

foreach(name quickstart regression fashion_mnist)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE frit::frit m)
endforeach()
target_sources(regression PRIVATE network.c)
target_sources(fashion_mnist PRIVATE network.c idx.c)
target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB)

# Each must end with a loss under 1e-3.
if(FRIT_TESTS)
  foreach(name quickstart regression)
    add_test(NAME example_${name} COMMAND ${name})
    set_tests_properties(example_${name} PROPERTIES
      PASS_REGULAR_EXPRESSION "final loss [0-9.]+e-0[4-9]"
      FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
  endforeach()
endif()
