# Makes the extension module self-contained: it holds the library, LLVM and what LLVM needs, and has
# OpenMP's runtime beside it.

target_sources(frit_python PRIVATE $<TARGET_OBJECTS:frit_objects>)
target_include_directories(frit_python PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(frit_python PRIVATE ${dependencies})
target_link_options(frit_python PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)

# Where the system has an archive of one of LLVM's dependencies, that is linked instead.
get_target_property(llvm_libraries frit_llvm INTERFACE_LINK_LIBRARIES)
foreach(name stdc++ z zstd tinfo)
  find_library(archive_${name} lib${name}.a HINTS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  if(archive_${name})
    string(REPLACE "+" "[+]" pattern ${name})
    list(TRANSFORM llvm_libraries REPLACE "^(-l)?${pattern}$" ${archive_${name}})
  endif()
endforeach()
set_target_properties(frit_llvm PROPERTIES INTERFACE_LINK_LIBRARIES "${llvm_libraries}")

# OpenMP's archive cannot go into a shared object. Its copy has a name of its own, so that no other
# package in the process is given this version in place of the one that it was built for.
find_program(PATCHELF patchelf REQUIRED)
list(GET OpenMP_C_LIBRARIES 0 openmp)
file(REAL_PATH ${openmp} openmp)
execute_process(COMMAND ${PATCHELF} --print-soname ${openmp} OUTPUT_VARIABLE openmp_soname
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE ".so" "-frit.so" private_soname ${openmp_soname})
add_custom_command(TARGET frit_python POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy ${openmp} ${package}/${private_soname}
  COMMAND ${PATCHELF} --set-soname ${private_soname} ${package}/${private_soname}
  COMMAND ${CMAKE_STRIP} $<TARGET_FILE:frit_python>
  COMMAND ${PATCHELF} --replace-needed ${openmp_soname} ${private_soname} $<TARGET_FILE:frit_python>
  VERBATIM)
set_target_properties(frit_python PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

# As plain files, since stripping again would undo patchelf's work.
install(PROGRAMS $<TARGET_FILE:frit_python> ${package}/${private_soname}
        DESTINATION frit COMPONENT python)
