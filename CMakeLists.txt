cmake_minimum_required(VERSION 3.26)
project(dpreduce LANGUAGES CXX)

option(DPREDUCE_HOST_ONLY "Build without SYCL and CUDA kernels" OFF)
set(DPREDUCE_ICPX "" CACHE STRING "An icpx to use in place of the pinned one")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(X86_64 ON)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Threads REQUIRED)
find_package(nanobind CONFIG REQUIRED)

set(GENERATED ${PROJECT_BINARY_DIR}/generated)
set(generator ${PROJECT_SOURCE_DIR}/sycl/cmake/generate_sources.py)
set(catalogue catalogue.py framed_catalogue.py matrix_shapes.py operators.py structs.py)
list(TRANSFORM catalogue PREPEND ${PROJECT_SOURCE_DIR}/dpreduce/_kernels/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator} ${catalogue})

# Writes one target's source files, and lists them.
function(generate_sources target result)
  execute_process(COMMAND ${Python_EXECUTABLE} -B ${generator} ${target} ${GENERATED}
                  OUTPUT_VARIABLE sources COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

include(sycl/cmake/Kernels.cmake)

nanobind_add_module(_native NOMINSIZE sycl/host/module.cpp sycl/host/catalog.cpp
                    sycl/host/threads.cpp)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(_native PRIVATE sycl/include sycl/host)
target_compile_options(_native PRIVATE -Wall -Wno-psabi)
# The images are a library of their own, so that the other sources need not wait for the kernels.
add_library(images OBJECT ${KERNEL_IMAGES_SOURCE})
target_include_directories(images PRIVATE sycl/include sycl/host)
target_link_libraries(_native PRIVATE Python::NumPy Threads::Threads)
target_sources(_native PRIVATE $<TARGET_OBJECTS:images>)
add_subdirectory(sycl/host)

install(TARGETS _native LIBRARY DESTINATION dpreduce)
install(DIRECTORY sycl/include DESTINATION dpreduce)
