"""frit compiles NumPy-style functions, gradients included, into native programs."""

from frit._array import Array
from frit._core import TracerError
from frit._core import version as __version__

__all__ = ["Array", "TracerError", "__version__"]
