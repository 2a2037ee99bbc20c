# Headers that have moved since a release keep their old paths, as one-line files.
function(forward_header old new)
  file(CONFIGURE OUTPUT ${GENERATED}/former/dpreduce/${old}.hpp
       CONTENT "#include <dpreduce/${new}.hpp>\n")
endfunction()

forward_header(reduce reduce/group)
foreach(name cooperative_columns item read_budget short_rows)
  forward_header(${name} reduce/${name})
endforeach()
foreach(name group_rows simd_rows)
  forward_header(rows/${name} normalise/${name})
endforeach()
install(DIRECTORY ${GENERATED}/former/ DESTINATION dpreduce/include)
