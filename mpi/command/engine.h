/* The command, run by every rank of an MPI job. */
#ifndef RF_MPI_ENGINE_H
#define RF_MPI_ENGINE_H

#include "communicator.h"

/* Runs one command line. The root's exit status is the job's; the others give 0. */
int shared_main(int argc, char **argv);

#endif
