cmake_minimum_required(VERSION 3.18...4.1)
project(dscli LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -fwrapv -DNDEBUG")
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all")
# On ARM, compilers would fuse a * b + c, which moves a last bit, and make char unsigned.
add_compile_options(-ffp-contract=off -fsigned-char)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(--param=ggc-min-heapsize=400000) # collecting garbage is a tenth of GCC's work
endif()

# The hot loops are inlined into the bindings, so those must not be optimised for size.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
nanobind_add_module(_native NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_native PRIVATE .)
target_precompile_headers(_native PRIVATE bindings/python.hpp)

# nanobind's runtime runs once per batch, so it is compiled as cheaply as possible.
get_target_property(runtime _native LINK_LIBRARIES)
set_target_properties(${runtime} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(${runtime} PRIVATE -O1)

# glibc ends a thread with GCC's unwinder, and libc++ would crash on that with its own (see gil.hpp).
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_libraries(_native PRIVATE gcc_s)
endif()

install(TARGETS _native LIBRARY DESTINATION dscli/kernel)
