"""The array type: the extension's state, with NumPy's methods and operators."""

from frit import _core


@_core.array_class
class Array(_core.ArrayBase):
    __slots__ = ()
