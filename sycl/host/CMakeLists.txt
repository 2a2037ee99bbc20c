# The host loops, as one object library for each instruction set. Their own folder keeps the objects
# out of the top-level CMakeFiles, which scikit-build-core deletes whenever pip builds again.
set(instruction_sets baseline)
if(X86_64)
  list(APPEND instruction_sets avx2 avx512)
  target_compile_definitions(_native PRIVATE DPREDUCE_X86_VARIANTS)
endif()
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

list(TRANSFORM SOURCE_NAMES REPLACE "(.+)" "${GENERATED}/\\1_host.cpp" OUTPUT_VARIABLE sources)
foreach(isa ${instruction_sets})
  add_library(loops_${isa} OBJECT staging.cpp ${sources})
  target_include_directories(loops_${isa} PRIVATE . ../include)
  target_compile_definitions(loops_${isa} PRIVATE dpreduce=dpreduce_${isa} DPREDUCE_ISA="${isa}")
  # The loops are vectorised by hand, so -O3 would only lengthen the build. -fno-fast-math
  # overrides a user's CXXFLAGS, which would drop NaN checks and compensation.
  target_compile_options(loops_${isa} PRIVATE ${${isa}_flags} -O2 -fno-fast-math -fno-math-errno
                         -fno-trapping-math -Wall -Wno-psabi)
  target_link_libraries(_native PRIVATE loops_${isa})
endforeach()
