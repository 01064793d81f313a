target_sources(rowfold_objects PRIVATE matmul/entry.c matmul/large.c matmul/launch.c matmul/plan.c
               matmul/upload.c)
list(APPEND modules matmul/copy matmul/direct matmul/finish matmul/lifted matmul/tiles)
