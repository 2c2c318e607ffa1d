"""The part of the lab that runs on the user's machine: it builds, starts and stops the cluster."""
