/* MIG mode and GPU instances. */
#include "lab.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

const struct profile *profile_at(struct place place) {
    const struct gpu *gpu = &state->gpus[place.gpu];
    return &models[gpu->model].profiles[gpu->instances[place.gi].profile];
}

/* As on real GPUs, the id is the instance's position in the tree of halvings. */
unsigned instance_id(struct place place) {
    const struct gpu *gpu = &state->gpus[place.gpu];
    unsigned size = profile_at(place)->size;
    return models[gpu->model].units / size - 1 + gpu->instances[place.gi].start / size;
}

static nvmlReturn_t resolve_mig_gpu(nvmlDevice_t device, struct gpu **gpu) {
    TRY(resolve_gpu(device, gpu));
    REQUIRE(models[(*gpu)->model].units, NOT_SUPPORTED);
    return NVML_SUCCESS;
}

static nvmlReturn_t resolve_profile(nvmlDevice_t device, unsigned id, struct gpu **gpu, const struct profile **profile) {
    TRY(resolve_mig_gpu(device, gpu));
    for (*profile = models[(*gpu)->model].profiles; (*profile)->name; ++*profile)
        if ((*profile)->id == id) return NVML_SUCCESS;
    return NVML_ERROR_NOT_SUPPORTED;
}

static struct place slot_of(const struct gpu *gpu, int slot) { return (struct place){gpu - state->gpus, slot, NONE}; }

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    struct gpu *gpu;
    TRY(resolve_mig_gpu(device, &gpu));
    REQUIRE(current && pending, INVALID_ARGUMENT);
    *current = gpu->mig_current;
    *pending = gpu->mig_pending;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetMigMode(nvmlDevice_t device, unsigned mode, nvmlReturn_t *activation) {
    struct gpu *gpu;
    TRY(resolve_mig_gpu(device, &gpu));
    REQUIRE(activation && mode <= NVML_DEVICE_MIG_ENABLE, INVALID_ARGUMENT);
    REQUIRE(has_capability(CAP_CONFIG), NO_PERMISSION);
    for (int slot = 0; slot < MAX_SLICES; slot++) REQUIRE(mode || !gpu->instances[slot].serial, IN_USE);
    bool held = lock_holder(LOCK_CLIENTS + (gpu - state->gpus)) != NONE;
    gpu->mig_pending = mode;
    if (!held) gpu->mig_current = mode;
    *activation = gpu->mig_current == mode ? NVML_SUCCESS : NVML_ERROR_IN_USE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned index, nvmlGpuInstanceProfileInfo_v2_t *info) {
    struct gpu *gpu;
    TRY(resolve_mig_gpu(device, &gpu));
    REQUIRE(info && index < NVML_GPU_INSTANCE_PROFILE_COUNT, INVALID_ARGUMENT);
    REQUIRE(info->version == nvmlGpuInstanceProfileInfo_v2, ARGUMENT_VERSION_MISMATCH);
    REQUIRE(gpu->mig_current || !gpu->faults.old_driver, NOT_SUPPORTED);
    for (const struct profile *profile = models[gpu->model].profiles; profile->name; profile++) {
        if (profile->index != index) continue;
        *info = (nvmlGpuInstanceProfileInfo_v2_t){
            .version = info->version,
            .id = profile->id,
            .sliceCount = profile->slices,
            .instanceCount = profile->max_count,
            .multiprocessorCount = profile->slices * models[gpu->model].sms_per_slice,
            .copyEngineCount = profile->slices,
            .memorySizeMB = profile->memory_mib,
        };
        snprintf(info->name, sizeof info->name, "MIG %s", profile->name);
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t device, unsigned index, nvmlGpuInstanceProfileInfo_t *info) {
    nvmlGpuInstanceProfileInfo_v2_t full = {.version = nvmlGpuInstanceProfileInfo_v2};
    TRY(nvmlDeviceGetGpuInstanceProfileInfoV(device, index, &full));
    REQUIRE(info, INVALID_ARGUMENT);
    *info = (nvmlGpuInstanceProfileInfo_t){
        .id = full.id,
        .sliceCount = full.sliceCount,
        .instanceCount = full.instanceCount,
        .multiprocessorCount = full.multiprocessorCount,
        .copyEngineCount = full.copyEngineCount,
        .memorySizeMB = full.memorySizeMB,
    };
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(
    nvmlDevice_t device, unsigned id, nvmlGpuInstancePlacement_t *placements, unsigned *count) {
    struct gpu *gpu;
    const struct profile *profile;
    TRY(resolve_profile(device, id, &gpu, &profile));
    REQUIRE(count, INVALID_ARGUMENT);
    REQUIRE(gpu->mig_current || !gpu->faults.old_driver, NOT_SUPPORTED);
    *count = 0;
    for (unsigned start = 0; start < models[gpu->model].units; start++) {
        if (!(profile->starts >> start & 1)) continue;
        if (placements) placements[*count] = (nvmlGpuInstancePlacement_t){start, profile->size};
        ++*count;
    }
    return NVML_SUCCESS;
}

static bool has_room(const struct gpu *gpu, const struct profile *profile, unsigned start) {
    unsigned alike = 0;
    for (int slot = 0; slot < MAX_SLICES; slot++) {
        if (!gpu->instances[slot].serial) continue;
        const struct profile *other = profile_at(slot_of(gpu, slot));
        unsigned other_start = gpu->instances[slot].start;
        if (start < other_start + other->size && other_start < start + profile->size) return false;
        alike += other == profile;
    }
    return alike < profile->max_count;
}

/* Takes the highest of `starts` that is free. Callers must not rely on the driver's choice. */
static nvmlReturn_t place_instance(struct gpu *gpu, const struct profile *profile, unsigned starts, nvmlGpuInstance_t *made) {
    if (gpu->faults.failing_creation) REQUIRE(--gpu->faults.failing_creation, UNKNOWN);
    for (int start = models[gpu->model].units - 1; start >= 0; start--) {
        if (!(starts >> start & 1) || !has_room(gpu, profile, start)) continue;
        int slot = 0;
        while (gpu->instances[slot].serial) slot++;
        gpu->instances[slot] = (struct gpu_instance){
            .serial = ++state->last_serial, .profile = profile - models[gpu->model].profiles, .start = start};
        *made = handle_of(GPU_INSTANCE, slot_of(gpu, slot));
        return NVML_SUCCESS;
    }
    return NVML_ERROR_INSUFFICIENT_RESOURCES;
}

static nvmlReturn_t create(nvmlDevice_t device, unsigned id, const nvmlGpuInstancePlacement_t *at, nvmlGpuInstance_t *made) {
    struct gpu *gpu;
    const struct profile *profile;
    TRY(resolve_profile(device, id, &gpu, &profile));
    REQUIRE(gpu->mig_current, NOT_SUPPORTED);
    REQUIRE(has_capability(CAP_CONFIG), NO_PERMISSION);
    REQUIRE(made, INVALID_ARGUMENT);
    REQUIRE(!at || (at->size == profile->size && at->start < 32 && profile->starts >> at->start & 1), INVALID_ARGUMENT);
    take_lock(LOCK_CHANGE, F_WRLCK, true);
    nvmlReturn_t status = place_instance(gpu, profile, at ? 1u << at->start : profile->starts, made);
    take_lock(LOCK_CHANGE, F_UNLCK, false);
    return status;
}

nvmlReturn_t nvmlDeviceCreateGpuInstance(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *made) {
    return create(device, id, NULL, made);
}

nvmlReturn_t nvmlDeviceCreateGpuInstanceWithPlacement(
    nvmlDevice_t device, unsigned id, const nvmlGpuInstancePlacement_t *placement, nvmlGpuInstance_t *made) {
    REQUIRE(placement, INVALID_ARGUMENT);
    return create(device, id, placement, made);
}

nvmlReturn_t nvmlGpuInstanceDestroy(nvmlGpuInstance_t handle) {
    struct place place;
    TRY(resolve(GPU_INSTANCE, handle, &place));
    REQUIRE(has_capability(CAP_CONFIG), NO_PERMISSION);
    struct gpu_instance *instance = &state->gpus[place.gpu].instances[place.gi];
    for (int slot = 0; slot < MAX_SLICES; slot++) REQUIRE(!instance->compute[slot].serial, IN_USE);
    memset(instance, 0, sizeof *instance);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *found, unsigned *count) {
    struct gpu *gpu;
    const struct profile *profile;
    TRY(resolve_profile(device, id, &gpu, &profile));
    REQUIRE(gpu->mig_current, NOT_SUPPORTED);
    REQUIRE(has_capability(CAP_CONFIG), NO_PERMISSION); /* nvml.h: it requires a privileged user */
    REQUIRE(found && count, INVALID_ARGUMENT);
    *count = 0;
    for (int slot = 0; slot < MAX_SLICES; slot++)
        if (gpu->instances[slot].serial && profile_at(slot_of(gpu, slot)) == profile)
            found[(*count)++] = handle_of(GPU_INSTANCE, slot_of(gpu, slot));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *found) {
    struct gpu *gpu;
    TRY(resolve_mig_gpu(device, &gpu));
    REQUIRE(gpu->mig_current, NOT_SUPPORTED);
    REQUIRE(may_monitor(), NO_PERMISSION);
    REQUIRE(found, INVALID_ARGUMENT);
    for (int slot = 0; slot < MAX_SLICES; slot++) {
        if (!gpu->instances[slot].serial || instance_id(slot_of(gpu, slot)) != id) continue;
        *found = handle_of(GPU_INSTANCE, slot_of(gpu, slot));
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t handle, nvmlGpuInstanceInfo_t *info) {
    struct place place;
    TRY(resolve(GPU_INSTANCE, handle, &place));
    REQUIRE(info, INVALID_ARGUMENT);
    *info = (nvmlGpuInstanceInfo_t){
        .device = handle_of(DEVICE, (struct place){place.gpu, NONE, NONE}),
        .id = instance_id(place),
        .profileId = profile_at(place)->id,
        .placement = {state->gpus[place.gpu].instances[place.gi].start, profile_at(place)->size},
    };
    return NVML_SUCCESS;
}
