"""Tells the C library where pip and conda put NVRTC, cuBLASLt, LAPACK and MPI."""

import importlib.util
import os
import sys

from frit import _core

# NVIDIA's wheels share one folder from CUDA 13 on, and had one each before.
_NVIDIA_FOLDERS = ("cu13", "cuda_nvrtc", "cublas")


def add_environment_folders() -> None:
    roots = [os.path.join(entry, "nvidia") for entry in sys.path if isinstance(entry, str)]
    prefixes = [
        os.path.join(root, name)
        for root in roots
        if os.path.isdir(root)
        for name in _NVIDIA_FOLDERS
    ]
    # It is not imported, since that would load it, and start its threads.
    if openblas := importlib.util.find_spec("scipy_openblas32"):
        prefixes += openblas.submodule_search_locations or []
    for prefix in dict.fromkeys([*prefixes, sys.prefix, sys.base_prefix]):
        _core.add_library_folder(os.fsencode(os.path.abspath(os.path.join(prefix, "lib"))))
