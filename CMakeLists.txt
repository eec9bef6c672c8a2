cmake_minimum_required(VERSION 3.18...4.1)
project(feedline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# For `make fuzz`, with Clang. The sanitizer's runtime is not linked in: Python preloads it.
set(FEEDLINE_SANITIZE "" CACHE STRING "A list for -fsanitize, such as address,undefined")
if(FEEDLINE_SANITIZE)
  add_compile_options(-fsanitize=${FEEDLINE_SANITIZE} -fno-sanitize=vptr,function
                      -fno-sanitize-recover=all -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
# nanobind takes the stable ABI from Python 3.12 on, except where there is no GIL.
nanobind_add_module(_native NOMINSIZE STABLE_ABI FREE_THREADED NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_native PRIVATE native)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
# No fused multiply-add: results must be the same bits on every processor.
# No errno from a square root and no traps, which would keep loops from using vectors.
target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off -fno-math-errno
                                       -fno-trapping-math)

install(TARGETS _native LIBRARY DESTINATION feedline)
