# Finds or fetches DPC++, and sets KERNEL_IMAGES_SOURCE to a source file with every kernel image.
set(scripts ${CMAKE_CURRENT_LIST_DIR})
set(headers ${PROJECT_SOURCE_DIR}/sycl/include)
set(entries ${PROJECT_SOURCE_DIR}/sycl/kernels)

# The given files and the project's headers that they reach. A DEPFILE would put the path of cmake in
# each command, and as pip fetches cmake to a new folder every time, every kernel would be rebuilt.
function(with_their_headers result)
  set(unread ${ARGN})
  set(found)
  while(unread)
    list(POP_FRONT unread file)
    if(NOT file IN_LIST found)
      list(APPEND found ${file})
      file(STRINGS ${file} included REGEX "^#include (<dpreduce/|\")")
      list(TRANSFORM included REPLACE "#include \"(.*)\".*" "${entries}/\\1")
      list(TRANSFORM included REPLACE "#include <(.*)>.*" "${headers}/\\1")
      list(APPEND unread ${included})
    endif()
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

if(DPREDUCE_HOST_ONLY)
  message(NOTICE "dpreduce: DPREDUCE_HOST_ONLY is set, so this build has no SYCL or CUDA kernels.")
elseif(DPREDUCE_ICPX)
  find_program(icpx ${DPREDUCE_ICPX} NO_CACHE)
  if(NOT icpx)
    message(FATAL_ERROR "DPREDUCE_ICPX is '${DPREDUCE_ICPX}', which is not a program.")
  endif()
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND X86_64)
  execute_process(COMMAND ${Python_EXECUTABLE} ${scripts}/fetch_dpcpp.py
                  OUTPUT_VARIABLE icpx RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "DPC++ could not be fetched. Set DPREDUCE_ICPX to an installed icpx, "
                        "or DPREDUCE_HOST_ONLY=1 to build without kernels.")
  endif()
else()
  message(NOTICE "dpreduce: DPC++ does not exist for ${CMAKE_SYSTEM_NAME} on "
                 "${CMAKE_SYSTEM_PROCESSOR}, so this build is host-only: no SYCL or CUDA kernels.")
endif()

set(archives)
if(icpx)
  message(STATUS "dpreduce: building kernels with ${icpx}")
  foreach(target ptx spirv simd xe)
    generate_sources(${target} sources)
    foreach(source ${sources})
      cmake_path(GET source STEM name)
      set(archive ${GENERATED}/${target}/${name}.zip)
      with_their_headers(inputs ${source})
      add_custom_command(
        OUTPUT ${archive}
        COMMAND ${Python_EXECUTABLE} -B ${scripts}/compile_images.py
                ${icpx} ${target} ${source} ${archive} -I${headers} -I${entries}
        DEPENDS ${inputs} ${scripts}/compile_images.py ${scripts}/mend_spirv.py
        COMMENT "Compiling the ${target} kernels of ${name}"
        VERBATIM)
      list(APPEND archives ${archive})
    endforeach()
  endforeach()
endif()

set(KERNEL_IMAGES_SOURCE ${GENERATED}/images.cpp)
add_custom_command(
  OUTPUT ${KERNEL_IMAGES_SOURCE}
  COMMAND ${Python_EXECUTABLE} ${scripts}/embed_images.py ${KERNEL_IMAGES_SOURCE} ${archives}
  DEPENDS ${archives} ${scripts}/embed_images.py
  COMMENT "Embedding the kernel images"
  VERBATIM)
