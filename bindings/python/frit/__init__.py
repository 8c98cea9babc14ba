"""frit compiles NumPy-style functions, gradients included, into native programs."""

from frit import memory, tree
from frit._array import Array
from frit._autodiff import grad, stop_gradient, value_and_grad, vjp
from frit._compile import compile, disable_compile
from frit._core import TracerError, get_threads, set_threads
from frit._core import version as __version__

__all__ = [
    "Array",
    "TracerError",
    "__version__",
    "compile",
    "disable_compile",
    "get_threads",
    "grad",
    "memory",
    "set_threads",
    "stop_gradient",
    "tree",
    "value_and_grad",
    "vjp",
]
