# Tuned for the machine that builds it, as a programmer's own loop would be.
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native ROWFOLD_HAS_MARCH_NATIVE)
rowfold_bench_peer(plain_loops peers/plain_loops.c)
target_compile_options(bench_plain_loops PRIVATE -O3 -ffp-contract=fast
                       $<$<BOOL:${ROWFOLD_HAS_MARCH_NATIVE}>:-march=native>)
target_link_libraries(bench_plain_loops PRIVATE Threads::Threads)
