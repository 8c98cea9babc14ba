# The Python package. In a wheel, the extension module holds the whole library. Otherwise it links
# to libfrit, and <build>/python/frit is a package to put on PYTHONPATH. The module is also the
# PJRT plugin, so that JAX needs no second copy of the library.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.c ../pjrt/*.c)
Python_add_library(frit_python MODULE WITH_SOABI ${core_sources})
target_include_directories(frit_python PRIVATE core)
target_link_libraries(frit_python PRIVATE frit_command_objects)
set(package ${PROJECT_BINARY_DIR}/python/frit)
set(module_exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(frit_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package}
  C_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${module_exports})
target_link_options(frit_python PRIVATE LINKER:--version-script=${module_exports})

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
else()
  target_link_libraries(frit_python PRIVATE frit)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*)
  list(REMOVE_ITEM modules __pycache__)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/jax_plugins ${package}/../jax_plugins SYMBOLIC)
endif()
