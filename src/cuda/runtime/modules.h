/* The compiled kernels that the library holds. */
#ifndef RF_CUDA_RUNTIME_MODULES_H
#define RF_CUDA_RUNTIME_MODULES_H

typedef struct rf_module {
    const char *path; /* NULL ends the table */
    const unsigned char *image;
    struct CUlib_st *library; /* once loaded, it serves every GPU until the process ends */
} rf_module;

extern rf_module rf_modules[];

#endif
