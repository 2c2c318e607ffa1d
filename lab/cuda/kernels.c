/* The load program's own CUDA source, as C. One thread runs after another, which suits kernels whose threads never meet. */
#include "cuda_lab.h"

#include <stddef.h>

static struct extent gridDim, blockDim, blockIdx, threadIdx;

#define __global__ static inline
#include "kernels.inc"

#define EACH_THREAD(grid, block) \
    gridDim = grid, blockDim = block; \
    for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) \
        for (threadIdx.x = 0; threadIdx.x < block.x; threadIdx.x++)
#define PARAMETER(index, type) (*(type *)parameters[index])

static void run_steady(struct extent grid, struct extent block, void **parameters) {
    EACH_THREAD(grid, block)
    steady(PARAMETER(0, unsigned *), PARAMETER(1, unsigned), PARAMETER(2, unsigned), PARAMETER(3, unsigned), PARAMETER(4, unsigned));
}

struct CUfunc_st kernels[] = {{"steady", run_steady}, {NULL, NULL}};
