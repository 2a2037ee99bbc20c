# The host loops, as one object library for each instruction set. Their own folder keeps the objects
# out of the top-level CMakeFiles, which scikit-build-core deletes whenever pip builds again.
set(instruction_sets baseline)
set(baseline_target portable)
if(X86_64)
  set(baseline_target baseline)
  set(baseline_flags -O1)  # few processors run it, and -O2 takes half as long again
  list(APPEND instruction_sets avx2 avx512)
  target_compile_definitions(_native PRIVATE DPREDUCE_X86_VARIANTS)
endif()
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

set(avx2_target avx2)
set(avx512_target avx512)

foreach(isa ${instruction_sets})
  generate_sources(${${isa}_target} sources)
  add_library(loops_${isa} OBJECT staging.cpp ${sources})
  target_include_directories(loops_${isa} PRIVATE . ../include)
  target_compile_definitions(loops_${isa} PRIVATE dpreduce=dpreduce_${isa} DPREDUCE_ISA="${isa}"
                             DPREDUCE_FLATTENED)
  # The loops are vectorised by hand, so -O3 would only lengthen the build. -fno-fast-math
  # overrides a user's CXXFLAGS, which would drop NaN checks and compensation.
  target_compile_options(loops_${isa} PRIVATE -O2 ${${isa}_flags} -fno-fast-math -fno-math-errno
                         -fno-trapping-math -Wall -Wno-psabi)
  # With the usual limit, GCC inlines too late to keep a batch of values in registers.
  target_compile_options(loops_${isa} PRIVATE
                         $<$<CXX_COMPILER_ID:GNU>:--param=early-inlining-insns=200>)
  target_link_libraries(_native PRIVATE loops_${isa})
endforeach()
