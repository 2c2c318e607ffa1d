"""Stands in for the GPU Operator's driver container, which loads a module that is not on the node's disk.

Takes its version.
"""

import shutil
import sys

import kmod

if __name__ == "__main__":
    for module in kmod.LOADED.glob("nvidia*"):
        shutil.rmtree(module)
    kmod.insert_driver({"version": sys.argv[1], "license": "Dual MIT/GPL"})
