/* What the parts of the stand-in for libcuda.so.1 share. */
#ifndef CUDA_LAB_H
#define CUDA_LAB_H

#include <cuda.h>

#include "lab.h"

#define NEED(condition, error) \
    do { \
        if (!(condition)) return CUDA_ERROR_##error; \
    } while (0)
#define PASS(call) \
    do { \
        CUresult result_ = (call); \
        if (result_ != CUDA_SUCCESS) return result_; \
    } while (0)

struct extent {
    unsigned x, y, z;
};

/* A kernel of the load program, compiled for the CPU. */
struct CUfunc_st {
    const char *name;
    void (*run)(struct extent grid, struct extent block, void **parameters);
};
extern PRIVATE struct CUfunc_st kernels[]; /* ended by an entry with no name */

/* Fails unless this thread has a context, on a GPU that answers. */
PRIVATE CUresult use_context(void);
PRIVATE const struct model *context_model(void);
PRIVATE void occupy_gpu(double seconds);
PRIVATE void await_gpu(void);

#endif
