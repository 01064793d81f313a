find_package(MPI COMPONENTS C QUIET)
if(NOT MPI_C_FOUND)
  message(STATUS "rowfold: building without MPI (it takes Open MPI or MPICH)")
  return()
endif()

add_library(rowfold_mpi SHARED rowfold_mpi.c)
add_library(rowfold::rowfold_mpi ALIAS rowfold_mpi)
target_include_directories(rowfold_mpi INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(rowfold_mpi PUBLIC rowfold MPI::MPI_C)
set_target_properties(rowfold_mpi PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

add_library(rowfold_mpi_engine STATIC command/engine.c command/keyed.c command/kmeans.c
            command/matches.c command/nearest.c command/partial.c command/reduce.c command/share.c
            command/communicator.c)
target_include_directories(rowfold_mpi_engine INTERFACE command)
target_link_libraries(rowfold_mpi_engine PUBLIC rowfold_cli MPI::MPI_C)

add_executable(rowfold_mpi_command command/main.c)
target_link_libraries(rowfold_mpi_command PRIVATE rowfold_mpi_engine)
set_target_properties(rowfold_mpi_command PROPERTIES OUTPUT_NAME rowfold-mpi)
