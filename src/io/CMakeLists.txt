add_library(rowfold_io STATIC
  bytes.c decimal.c parse.c print.c remark.c
  read.c source.c gzip.c array.c parts.c npy.c npz.c scipy.c raw.c vecs.c mtx.c sparse.c encoding.c chunks.c names.c
  text/cells.c text/columns.c text/layout.c text/rows.c text/sample.c text/text.c
  write.c file.c csv_out.c mtx_out.c npz_out.c png_out.c)
target_link_libraries(rowfold_io PUBLIC rowfold_static PRIVATE Threads::Threads m)

# Each library is optional: without it, its format is refused with a word on what to install.
option(ROWFOLD_ZLIB "Read gzipped files, if zlib is found" ON)
option(ROWFOLD_LIBZIP "Read and write .npz files, if libzip is found" ON)
option(ROWFOLD_LIBPNG "Write heat maps, if libpng is found" ON)

function(rowfold_io_use name header library)
  if(NOT ROWFOLD_${name})
    return()
  endif()
  find_path(ROWFOLD_${name}_INCLUDE ${header})
  find_library(ROWFOLD_${name}_LIBRARY ${library})
  if(ROWFOLD_${name}_INCLUDE AND ROWFOLD_${name}_LIBRARY)
    target_include_directories(rowfold_io SYSTEM PRIVATE ${ROWFOLD_${name}_INCLUDE})
    target_link_libraries(rowfold_io PRIVATE ${ROWFOLD_${name}_LIBRARY})
    target_compile_definitions(rowfold_io PRIVATE RF_HAVE_${name})
  else()
    message(STATUS "rowfold: no ${header} or lib${library}, so its file format is left out")
  endif()
endfunction()

rowfold_io_use(ZLIB zlib.h z)
rowfold_io_use(LIBZIP zip.h zip)
rowfold_io_use(LIBPNG png.h png)
