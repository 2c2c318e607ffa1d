"""A real Kubernetes cluster with stand-in GPUs, on one Linux machine. See docs/lab.md."""
