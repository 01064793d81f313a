# Peers written in C or CUDA. Each peers/NAME.cmake builds libbench_NAME.so, which an area loads
# with peer_library("NAME"). `make bench` asks for them; other builds leave them out.
add_custom_target(rowfold_bench_peers)

function(rowfold_bench_peer name)
  add_library(bench_${name} MODULE EXCLUDE_FROM_ALL ${ARGN})
  set_target_properties(bench_${name} PROPERTIES C_VISIBILITY_PRESET default)
  add_dependencies(rowfold_bench_peers bench_${name})
endfunction()

file(GLOB fragments CONFIGURE_DEPENDS peers/*.cmake)
foreach(fragment ${fragments})
  include(${fragment})
endforeach()
