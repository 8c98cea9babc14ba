"""What to tell a user whose code needs the contents of a traced array, by what it does."""

import itertools
import sys
import traceback
from typing import Literal, NoReturn

from frit import _core
from frit._base.types import Array
from frit._introspection.authors import NUMPY_USERS

Use = Literal["numpy", "index", "number", "text"]

_TABLE = "To index a NumPy array or a list by it, write frit.asarray(table)[i]"
_ADVICE = {
    "numpy": "NumPy cannot hold them in an array of its own. Write frit.asarray for np.asarray, "
    "np.stack for np.array, and frit.zeros for an array that is to be assigned to",
    "index": f"it cannot be an index of Python's, a size or a count. {_TABLE}; for x[i:i + n], "
    "x[i + frit.arange(n)]; and for a loop over range(n), frit.fori_loop",
    "number": "it cannot become a Python number, as float(x) and the functions of `math` need. "
    "Keep it an array, and use the function of frit or NumPy that has the same name. "
    "To assign it to an element, make the array with frit.zeros",
    "text": "they cannot be formatted. Return the array, and format it after the call",
}
_REPLACEMENTS = {
    "numpy.r_ or numpy.c_": "numpy.hstack, numpy.concatenate or numpy.column_stack",
    "scipy.special.logsumexp": "frit.nn.logsumexp",
    "scipy.special.softmax": "frit.nn.softmax",
    "scipy.special.log_softmax": "frit.nn.log_softmax",
    "scipy.integrate.solve_ivp": "frit.ode.solve",
    "scipy.integrate.odeint": "frit.ode.solve",
}


def _asker() -> tuple[str | None, str]:
    """The function of a library that the user called, if it is that which asks; and their line."""
    called = None
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__")).split(".")
        if module[0] not in ("frit", "numpy", *NUMPY_USERS):
            return called, f" (at {frame.f_code.co_filename}:{line})"
        if module[-1] == "_index_tricks_impl" and frame.f_code.co_name == "__getitem__":
            called = "numpy.r_ or numpy.c_"
        elif module[0] != "frit":
            public = itertools.takewhile(lambda part: not part.startswith("_"), module)
            called = ".".join([*public, frame.f_code.co_name])
    return called, ""


def refuse(x: Array, use: Use) -> NoReturn:
    advice = _ADVICE[use]
    called, place = _asker()
    if called:
        replacement = _REPLACEMENTS.get(called, "the same with frit's functions")
        advice = f"{called} cannot make the NumPy array that it needs. Write {replacement}"
    elif use == "numpy" and x.dtype.kind in "iu":
        advice += f". {_TABLE}"
    raise _core.TracerError(
        f"the contents of this traced {x.dtype} array of shape {x.shape} are not known until the "
        f"compiled function runs, so {advice}. Otherwise choose between values with frit.where, "
        "name a setting in static_argnums or static_argnames, or debug under "
        f"frit.disable_compile(){place}"
    ) from None
