"""NumPy's own functions on frit arrays, through `__array_ufunc__` and `__array_function__`."""
