"""frit compiles NumPy-style functions, gradients included, into native programs.

The module is also an array API standard namespace.
"""

import sys as _sys

from frit import cache as cache
from frit import debug as debug
from frit import distributed as distributed
from frit import fft as fft
from frit import linalg as linalg
from frit import memory as memory
from frit import nn as nn
from frit import ode as ode
from frit import onnx as onnx
from frit import optim as optim
from frit import random as random
from frit import sde as sde
from frit import special as special
from frit import tree as tree
from frit._array import Array as Array
from frit._associative import associative_scan as associative_scan
from frit._autodiff import grad as grad
from frit._autodiff import hessian as hessian
from frit._autodiff import jacfwd as jacfwd
from frit._autodiff import jacrev as jacrev
from frit._autodiff import jvp as jvp
from frit._autodiff import stop_gradient as stop_gradient
from frit._autodiff import value_and_grad as value_and_grad
from frit._autodiff import vjp as vjp
from frit._base.libraries import add_environment_folders as _add_environment_folders
from frit._callbacks import ShapeDtypeStruct as ShapeDtypeStruct
from frit._callbacks import pure_callback as pure_callback
from frit._compile import compile as compile
from frit._compile import disable_compile as disable_compile
from frit._control import checkpoint as checkpoint
from frit._control import cond as cond
from frit._control import fori_loop as fori_loop
from frit._control import scan as scan
from frit._control import while_loop as while_loop
from frit._core import RecompileError as RecompileError
from frit._core import RecompileWarning as RecompileWarning
from frit._core import TracerError as TracerError
from frit._core import get_debug_nans as get_debug_nans
from frit._core import get_threads as get_threads
from frit._core import set_debug_nans as set_debug_nans
from frit._core import set_threads as set_threads
from frit._core import version as _version
from frit._custom_jvp import custom_jvp as custom_jvp
from frit._custom_vjp import custom_vjp as custom_vjp
from frit._devices import devices as devices
from frit._devices import synchronize as synchronize
from frit._diagnostics import debug_nans as debug_nans
from frit._files import load as load
from frit._files import save as save
from frit._functions.info import __array_api_version__ as __array_api_version__
from frit._functions.info import __array_namespace_info__ as __array_namespace_info__
from frit._functions.namespace import *  # noqa: F403
from frit._graph_files import load_graph as load_graph
from frit._library import Library as Library
from frit._vmap import vmap as vmap

__version__ = _version

Array._namespace = _sys.modules[__name__]
_add_environment_folders()
