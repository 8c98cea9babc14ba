# The frit command. The Python package holds all of it but `main`, and lends it an ONNX importer.
file(GLOB command_sources CONFIGURE_DEPENDS *.c)
list(FILTER command_sources EXCLUDE REGEX "/main[.]c$")
add_library(frit_command_objects OBJECT ${command_sources})
target_include_directories(frit_command_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)

add_executable(frit_command main.c)
target_link_libraries(frit_command PRIVATE frit_command_objects frit)
file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(frit_command PROPERTIES OUTPUT_NAME frit INSTALL_RPATH $ORIGIN/${to_library})
install(TARGETS frit_command)
