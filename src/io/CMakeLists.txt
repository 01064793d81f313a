add_library(rowfold_io STATIC
  bytes.c libzip.c number.cpp message.c diagnosis_out.c
  read.c source.c gzip.c array.c input.c sparse.c encoding.c chunks.c names.c select.c
  base_file.c metric_names.c mtx.c npy.c npz.c raw.c safetensors.c scipy.c vecs.c
  fbin.c svmlight.c word2vec.c helper.c helper_in.c
  text/cells.c text/columns.c text/comments.c text/header.c text/labels.c text/layout.c
  text/messages.c text/numeric_header.c text/quantity.c text/rows.c text/sample.c text/delimited.c
  text/totals.c text/word_vectors.c
  write.c values.c file.c csv_out.c mtx_out.c npz_out.c png_out.c parquet_out.c
  safetensors_out.c)
target_link_libraries(rowfold_io PUBLIC rowfold_static PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})

# Loading the shared C++ library would slow every start of the command, which uses little of it.
set_target_properties(rowfold_io PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF
                      CXX_VISIBILITY_PRESET hidden)
target_compile_options(rowfold_io PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions>)
target_link_options(rowfold_io INTERFACE -static-libstdc++ -static-libgcc)

# The command carries the helper as a zip archive.
set(helper __main__.py arrow_columns.py arrow_files.py channel.py choice.py gather.py hdf5.py
    json_lines.py parquet_out.py)
list(TRANSFORM helper PREPEND helper/ OUTPUT_VARIABLE helper_sources)
set(archive ${CMAKE_CURRENT_BINARY_DIR}/helper.zip)
add_custom_command(OUTPUT ${archive} DEPENDS ${helper_sources} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E tar cf ${archive} --format=zip ${helper}
                   WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/helper)
set_source_files_properties(helper.c PROPERTIES OBJECT_DEPENDS ${archive} COMPILE_DEFINITIONS
                            "RF_HELPER_ARCHIVE=\"${archive}\"")

# Each library is optional: without it, its format is refused with a word on what to install.
option(ROWFOLD_ZLIB "Read gzipped files, if zlib is found" ON)
option(ROWFOLD_LIBZIP "Read and write .npz files, if libzip is found" ON)
option(ROWFOLD_LIBPNG "Write heat maps, if libpng is found" ON)
option(ROWFOLD_JANSSON "Read safetensors files, and write bases and JSON, if Jansson and zlib are found" ON)

# Sets `found` to the library's path, or to nothing.
function(rowfold_io_find name header library)
  set(found "" PARENT_SCOPE)
  if(NOT ROWFOLD_${name})
    return()
  endif()
  find_path(ROWFOLD_${name}_INCLUDE ${header})
  find_library(ROWFOLD_${name}_LIBRARY NAMES ${library})
  if(ROWFOLD_${name}_INCLUDE AND ROWFOLD_${name}_LIBRARY)
    target_include_directories(rowfold_io SYSTEM PRIVATE ${ROWFOLD_${name}_INCLUDE})
    target_compile_definitions(rowfold_io PRIVATE RF_HAVE_${name})
    set(found ${ROWFOLD_${name}_LIBRARY} PARENT_SCOPE)
  else()
    message(STATUS "rowfold: ${name} is not installed, so its file format is left out")
  endif()
endfunction()

# A manylinux wheel can rely on zlib alone, and auditwheel would put a command that needs more behind
# a Python script, which is slow to start. So a wheel's command holds the others.
if(SKBUILD)
  set(static_png libpng.a)
  set(static_jansson libjansson.a)
endif()
rowfold_io_find(LIBPNG png.h "${static_png};png")
target_link_libraries(rowfold_io PRIVATE ${found})
rowfold_io_find(JANSSON jansson.h "${static_jansson};jansson")
target_link_libraries(rowfold_io PRIVATE ${found})

# A shared libzip is loaded at run time, under its name up to the major version. `make dist` names a
# static one, which needs only zlib.
rowfold_io_find(LIBZIP zip.h libzip.so)
if(found MATCHES "\\.a$")
  target_link_libraries(rowfold_io PRIVATE ${found})
elseif(found)
  file(REAL_PATH ${found} path)
  cmake_path(GET path PARENT_PATH folder)
  string(REGEX MATCH "libzip\\.so(\\.[0-9]+)?" file ${path})
  set_source_files_properties(libzip.c PROPERTIES COMPILE_DEFINITIONS
                              "RF_LIBZIP_FOLDER=\"${folder}\";RF_LIBZIP_FILE=\"${file}\"")
endif()

rowfold_io_find(ZLIB zlib.h z)
target_link_libraries(rowfold_io PRIVATE ${found})
