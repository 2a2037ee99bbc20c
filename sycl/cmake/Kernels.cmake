# Finds or fetches DPC++, and sets KERNEL_IMAGES_SOURCE to a source file with every kernel image.
set(scripts ${CMAKE_CURRENT_LIST_DIR})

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
  foreach(family spirv ptx simd)
    set(entry group.hpp)
    if(family STREQUAL "simd")
      set(entry simd.hpp)
    endif()
    foreach(operator ${OPERATORS})
      set(archive ${GENERATED}/${operator}_${family}.zip)
      add_custom_command(
        OUTPUT ${archive}
        COMMAND ${Python_EXECUTABLE} ${scripts}/compile_images.py
                ${icpx} ${family} ${GENERATED}/${operator}.cpp ${archive}
                -I${PROJECT_SOURCE_DIR}/sycl/include -I${PROJECT_SOURCE_DIR}/sycl/kernels
                "-DDPREDUCE_ENTRY_HEADER=\"${entry}\"" -MMD -MF ${archive}.d -MT ${archive}
        DEPENDS ${GENERATED}/${operator}.cpp ${scripts}/compile_images.py
        DEPFILE ${archive}.d
        COMMENT "Compiling the ${family} kernels of ${operator}"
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
