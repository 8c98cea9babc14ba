find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
if(support)
  add_library(test_support STATIC ${support})
  target_include_directories(test_support PUBLIC .)
  target_link_libraries(test_support PUBLIC frit_internal PkgConfig::criterion)
endif()

# One program for each test_*.c; tests/ir/test_graph.c is the target ir_graph.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${tests})
  string(REGEX REPLACE "test_|\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:test_support> frit_internal PkgConfig::criterion)
  add_test(NAME ${name} COMMAND ${name})
  # Criterion succeeds when it finds no tests, and when a leak is reported after a test has ended.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Tested: 0 ;ERROR: [A-Za-z]+Sanitizer")
endforeach()

# A sanitized library loads only into a sanitized program.
if(NOT FRIT_SANITIZE)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check
           ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
endif()
