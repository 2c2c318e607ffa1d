"""AKS inside the lab: the pools of the stand-in for Azure have real nodes."""
