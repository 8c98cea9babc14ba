# A user's project, which knows only the installed package.
cmake_minimum_required(VERSION 3.20)
project(user LANGUAGES C CXX)

find_package(frit 0.1 REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

# The same source serves as C and as C++.
configure_file(user.c user.cpp COPYONLY)
add_executable(user_c user.c)
add_executable(user_cpp ${PROJECT_BINARY_DIR}/user.cpp)
target_link_libraries(user_c PRIVATE frit::frit)
target_link_libraries(user_cpp PRIVATE frit::frit)
