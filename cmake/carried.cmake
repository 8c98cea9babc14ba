# libfrit carries the runtime's sources as text, to compile them into the libraries that it exports.
# This sets carried_source to a file that defines carried_files, as src/export/export.h has it.

file(GLOB_RECURSE carried CONFIGURE_DEPENDS
     include/frit/*.h src/base/* src/native/* src/runtime/* src/export/entries/*)
set(lines "")
foreach(file ${carried})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${file})
  string(APPEND lines "CARRY(\".asciz \\\"${name}\\\"; .incbin \\\"${file}\\\"; .byte 0\");\n")
endforeach()

set(carried_source ${PROJECT_BINARY_DIR}/carried.c)
file(CONFIGURE OUTPUT ${carried_source} @ONLY CONTENT [[
#define CARRY(line) __asm__(".pushsection .rodata.carried, \"a\"; " line "; .popsection")
CARRY(".globl carried_files; .hidden carried_files; carried_files:");
@lines@CARRY(".byte 0");
]])
set_source_files_properties(${carried_source} PROPERTIES OBJECT_DEPENDS "${carried}")
