---
minor_changes:
  - >-
    The probe runs a load program of our own in a stock Python image, ``gpufleet_images.load``, instead of dcgmproftester in DCGM's image.
    It checks every result that the GPU computes, does not run as root, and is admitted by the restricted Pod Security level.
  - >-
    **If you use a mirror, add** ``docker.io/library/python:3.13.15-slim-bookworm`` to it, or name your copy in ``gpufleet_images.load``.
    With ``gpufleet_images.registry`` it is pulled as ``REGISTRY/library/python:3.13.15-slim-bookworm``. DCGM's image is no longer pulled, unless you name it.
  - >-
    If you name ``gpufleet_images.probe``, dcgmproftester stays the probe on whole GPUs. MIG slices and vGPUs get ``gpufleet_images.load``.
  - "``make test-gpu`` runs the NVML readers and the load on a machine's own GPUs, with no root and no cluster."
bugfixes:
  - >-
    The probe could not start on a MIG slice. ``site`` failed on an idle MIG pool, ``upgrade`` rolled a good driver back, and the AKS canary failed.
  - On a vGPU the probe ran no CUDA, and maintenance reported that the node runs CUDA. That now takes a result that was checked.
  - A probe image that lacks the probe's command no longer counts as a failure of the node, and no driver is rolled back for it.
  - Where a namespace has OpenShift's range of user ids, the CUDA and network probes take their user from it.
