/* Modules, memory and launches. */
#include "cuda_lab.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The GPU is this many times slower than the CPU that does its work, so that a full load costs little. */
#define SLOWNESS 100
#define LATEST_PTX 90 /* of CUDA 13.0 */
#define MAX_ALLOCATIONS 64

struct CUmod_st {
    char *ptx;
};

static struct {
    CUdeviceptr start;
    size_t size;
} allocations[MAX_ALLOCATIONS];
static int allocation_count;

/* Of the PTX, only the header and the names of the entries are read. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    PASS(use_context());
    NEED(module && image, INVALID_VALUE);
    const char *header = strstr(image, ".version");
    unsigned major, minor, target;
    NEED(header && sscanf(header, ".version %u.%u .target sm_%u", &major, &minor, &target) == 3, INVALID_PTX);
    NEED(10 * major + minor <= LATEST_PTX, UNSUPPORTED_PTX_VERSION);
    NEED(target <= 10 * context_model()->major + context_model()->minor, INVALID_PTX);
    NEED(*module = malloc(sizeof **module), OUT_OF_MEMORY);
    NEED((*module)->ptx = strdup(image), OUT_OF_MEMORY);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    PASS(use_context());
    NEED(module, INVALID_HANDLE);
    NEED(function && name, INVALID_VALUE);
    char entry[256];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    NEED(strstr(module->ptx, entry), NOT_FOUND);
    for (*function = kernels; (*function)->name; ++*function)
        if (strcmp((*function)->name, name) == 0) return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    PASS(use_context());
    NEED(address && size, INVALID_VALUE);
    NEED(allocation_count < MAX_ALLOCATIONS, OUT_OF_MEMORY);
    void *memory = malloc(size);
    NEED(memory, OUT_OF_MEMORY);
    *address = (CUdeviceptr)memset(memory, 0xa5, size); /* CUDA does not clear it */
    allocations[allocation_count].start = *address;
    allocations[allocation_count++].size = size;
    return CUDA_SUCCESS;
}

static bool is_allocated(CUdeviceptr start, size_t size) {
    for (int index = 0; index < allocation_count; index++)
        if (start >= allocations[index].start && start + size <= allocations[index].start + allocations[index].size) return true;
    return false;
}

CUresult cuMemcpyDtoH(void *host, CUdeviceptr address, size_t size) {
    PASS(cuCtxSynchronize());
    NEED(host && is_allocated(address, size), INVALID_VALUE);
    memcpy(host, (void *)address, size);
    return CUDA_SUCCESS;
}

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

CUresult cuLaunchKernel(
    CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
    unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
    PASS(use_context());
    NEED(function && !stream, INVALID_HANDLE);
    NEED(grid_x && block_x && block_x <= 1024 && parameters && !extra, INVALID_VALUE);
    NEED(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && !shared_bytes, NOT_SUPPORTED);
    double start = cpu_seconds();
    function->run((struct extent){grid_x, 1, 1}, (struct extent){block_x, 1, 1}, parameters);
    occupy_gpu(SLOWNESS * (cpu_seconds() - start));
    return CUDA_SUCCESS;
}
