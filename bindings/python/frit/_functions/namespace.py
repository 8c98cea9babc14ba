"""The functions of this package under one name, for `frit` and for the modules below it."""

from frit._functions.creation import *  # noqa: F403
from frit._functions.dtypes import *  # noqa: F403
from frit._functions.elementwise import *  # noqa: F403
from frit._functions.info import *  # noqa: F403
from frit._functions.joining import *  # noqa: F403
from frit._functions.products import *  # noqa: F403
from frit._functions.reductions import *  # noqa: F403
from frit._functions.shapes import *  # noqa: F403
from frit._functions.sorting import *  # noqa: F403
