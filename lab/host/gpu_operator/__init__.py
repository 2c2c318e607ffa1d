"""A stand-in for NVIDIA's GPU Operator, its MIG manager and its upgrade controller."""
