/* The devices that CUDA shows, one context, and the load that NVML then reports for it. */
#include "cuda_lab.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CONTEXT_MIB 512
#define SAMPLE_SECONDS 0.25

struct CUctx_st {
    struct place place;
    int slot;
    double busy_until, busy_seconds;
    pthread_mutex_t lock;
};

static struct place devices[MAX_GPUS];
static int device_count;
static struct CUctx_st primary = {.slot = NONE, .lock = PTHREAD_MUTEX_INITIALIZER};
static __thread CUcontext current;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static const struct model *model_at(struct place place) { return &models[state->gpus[place.gpu].model]; }

static void uuid_of(struct place place, char out[NVML_DEVICE_UUID_BUFFER_SIZE]) {
    if (place.gi == NONE) strcpy(out, state->gpus[place.gpu].uuid);
    else mig_uuid(place, out);
}

/* CUDA_VISIBLE_DEVICES is understood as a list of whole UUIDs. */
static bool is_chosen(struct place place) {
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    char uuid[NVML_DEVICE_UUID_BUFFER_SIZE];
    uuid_of(place, uuid);
    return !chosen || strstr(chosen, uuid);
}

/* A GPU in MIG mode is no device. Where there are slices, CUDA shows one of them and nothing else. */
static void find_devices(void) {
    for (int gpu = 0; gpu < (int)state->gpu_count; gpu++) {
        if (!gpu_visible(gpu) || state->gpus[gpu].faults.lost) continue;
        struct place whole = {gpu, NONE, NONE}, slices[MAX_SLICES];
        if (!state->gpus[gpu].mig_current && is_chosen(whole)) devices[device_count++] = whole;
        for (int slice = 0, count = mig_devices(gpu, slices); slice < count; slice++) {
            if (!is_chosen(slices[slice])) continue;
            devices[0] = slices[slice];
            device_count = 1;
            return;
        }
    }
}

CUresult cuInit(unsigned flags) {
    NEED(!flags, INVALID_VALUE);
    if (device_count) return CUDA_SUCCESS;
    nvmlReturn_t status = nvmlInit_v2();
    NEED(status != NVML_ERROR_LIB_RM_VERSION_MISMATCH, SYSTEM_DRIVER_MISMATCH);
    NEED(status == NVML_SUCCESS, NO_DEVICE);
    NEED(CUDA_WORKS, UNKNOWN);
    find_devices();
    NEED(device_count, NO_DEVICE);
    return CUDA_SUCCESS;
}

static CUresult use_device(CUdevice device) {
    NEED(device_count, NOT_INITIALIZED);
    NEED(device >= 0 && device < device_count, INVALID_DEVICE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    PASS(use_device(ordinal));
    NEED(device, INVALID_VALUE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    PASS(use_device(device));
    NEED(length > 0 && nvmlDeviceGetName(handle_of(DEVICE, devices[device]), name, length) == NVML_SUCCESS, INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    PASS(use_device(device));
    NEED(uuid, INVALID_VALUE);
    char text[NVML_DEVICE_UUID_BUFFER_SIZE];
    uuid_of(devices[device], text);
    const char *digits = text + strlen("GPU");
    for (unsigned byte = 0; byte < sizeof uuid->bytes; byte++, digits += 2) {
        if (*digits == '-') digits++;
        sscanf(digits, "%2hhx", (unsigned char *)&uuid->bytes[byte]);
    }
    return CUDA_SUCCESS;
}

static int multiprocessors(struct place place) {
    const struct model *model = model_at(place);
    if (place.gi != NONE) return model->sms_per_slice * state->gpus[place.gpu].instances[place.gi].compute[place.ci].slices;
    unsigned slices = 1;
    for (const struct profile *profile = model->profiles; profile->name; profile++)
        if (profile->slices > slices) slices = profile->slices;
    return model->sms_per_slice * slices;
}

static int resident_threads(const struct model *model) {
    if (model->major == 7 && model->minor == 5) return 1024;
    return model->minor || model->major == 12 ? 1536 : 2048;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    PASS(use_device(device));
    NEED(value, INVALID_VALUE);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = multiprocessors(devices[device]); break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: *value = resident_threads(model_at(devices[device])); break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
    PASS(use_device(device));
    NEED(!(flags & ~CU_CTX_FLAGS_MASK), INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* The seconds for which kernels have run, without what is still ahead. */
static double busy_so_far(void) {
    pthread_mutex_lock(&primary.lock);
    double ahead = primary.busy_until - now();
    double busy = primary.busy_seconds - (ahead > 0 ? ahead : 0);
    pthread_mutex_unlock(&primary.lock);
    return busy;
}

/* Utilisation is the share of the time in which a kernel ran, so a context that launches nothing shows none. */
static void *sample_load(void *unused) {
    for (;;) {
        double start = now(), before = busy_so_far();
        usleep(SAMPLE_SECONDS * 1e6);
        double busy = busy_so_far() - before;
        state->contexts[primary.slot].load = 100 * busy / (now() - start) + 0.5;
    }
    return unused;
}

static CUresult create_context(struct place place) {
    for (int slot = 0; slot < MAX_CONTEXTS; slot++) {
        if (!take_lock(LOCK_CONTEXTS + slot, F_WRLCK, false)) continue;
        state->contexts[slot] = (struct context){place, CONTEXT_MIB, 0};
        primary.place = place;
        primary.slot = slot;
        pthread_t sampler;
        NEED(pthread_create(&sampler, NULL, sample_load, NULL) == 0, OPERATING_SYSTEM);
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    PASS(use_device(device));
    NEED(context, INVALID_VALUE);
    if (primary.slot == NONE) PASS(create_context(devices[device]));
    NEED(primary.place.gpu == devices[device].gpu, NOT_SUPPORTED); /* the stand-in has one context */
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    NEED(device_count, NOT_INITIALIZED);
    NEED(!context || context == &primary, INVALID_CONTEXT);
    current = context;
    return CUDA_SUCCESS;
}

CUresult use_context(void) {
    NEED(device_count, NOT_INITIALIZED);
    NEED(current, INVALID_CONTEXT);
    volatile struct faults *faults = &state->gpus[current->place.gpu].faults;
    while (faults->hangs) usleep(100000);
    NEED(!faults->lost, LAUNCH_FAILED);
    NEED(!faults->uncorrectable_errors, ECC_UNCORRECTABLE);
    return CUDA_SUCCESS;
}

const struct model *context_model(void) { return model_at(current->place); }

void occupy_gpu(double seconds) {
    pthread_mutex_lock(&primary.lock);
    double start = now();
    primary.busy_until = (primary.busy_until > start ? primary.busy_until : start) + seconds;
    primary.busy_seconds += seconds;
    pthread_mutex_unlock(&primary.lock);
}

void await_gpu(void) {
    for (double left; (left = primary.busy_until - now()) > 0;) usleep(left < 0.5 ? left * 1e6 : 5e5);
}

CUresult cuCtxSynchronize(void) {
    await_gpu();
    return use_context();
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAMED(code) \
    case CUDA_ERROR_##code: *name = "CUDA_ERROR_" #code; return CUDA_SUCCESS
    switch (error) {
        NAMED(ECC_UNCORRECTABLE);
        NAMED(INVALID_CONTEXT);
        NAMED(INVALID_DEVICE);
        NAMED(INVALID_HANDLE);
        NAMED(INVALID_PTX);
        NAMED(INVALID_VALUE);
        NAMED(LAUNCH_FAILED);
        NAMED(NOT_FOUND);
        NAMED(NOT_INITIALIZED);
        NAMED(NOT_SUPPORTED);
        NAMED(NO_DEVICE);
        NAMED(OPERATING_SYSTEM);
        NAMED(OUT_OF_MEMORY);
        NAMED(SYSTEM_DRIVER_MISMATCH);
        NAMED(UNKNOWN);
        NAMED(UNSUPPORTED_PTX_VERSION);
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}
