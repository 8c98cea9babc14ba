"""One script in many processes, its ranks, which `mpirun` starts.

    frit.distributed.init()
    grads = frit.distributed.all_reduce(grads, "mean")  # in the compiled step

Every rank must make the same calls that hold collectives, in the same order. Such a call succeeds
on all ranks or on none.
"""

import contextlib
import os
import sys
import warnings
from types import TracebackType
from typing import Literal, NoReturn, TypeVar

from frit import _core
from frit import tree as trees
from frit._core import ops

__all__ = [
    "abort",
    "all_reduce",
    "broadcast",
    "finalize",
    "init",
    "local_rank",
    "local_size",
    "rank",
    "size",
]

Tree = TypeVar("Tree")

_REDUCE_OPS = ("sum", "mean", "max")  # in the order of frit_reduce_op
_BOUND_VARIABLES = {"OMPI_MCA_orte_bound_at_launch", "PRTE_LAUNCHED"}  # Open MPI 4, and 5
_BINDING_OPTIONS = (b"bind-to", b"map-by", b"cpu-list", b"cpu-set", b"rankfile")
_BINDING_VARIABLES = (
    "FRIT_THREADS",
    "OMPI_MCA_hwloc_base_binding_policy",
    "OMPI_MCA_rmaps_base_mapping_policy",
    "PRTE_MCA_hwloc_default_binding_policy",
    "PRTE_MCA_rmaps_default_mapping_policy",
)


class _EndJob:
    """Reports an uncaught exception as before, and then ends the job.

    An ordinary exit would first wait for other threads, and perhaps for the other ranks.
    """

    def __init__(self) -> None:
        self.report = sys.excepthook

    def __call__(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        try:
            self.report(kind, error, traceback)
        finally:
            abort()


def _binding_was_chosen() -> bool:
    """Open MPI 4 passes its options on as variables, and 5 has them only on its command line."""
    if any(map(os.getenv, _BINDING_VARIABLES)):
        return True
    with contextlib.suppress(OSError), open(f"/proc/{os.getppid()}/cmdline", "rb") as file:
        return any(
            word.lstrip(b"-").startswith(_BINDING_OPTIONS) for word in file.read().split(b"\0")
        )
    return False


def _is_confined() -> bool:
    """Whether mpirun, unasked, has bound the ranks here to fewer cores than it has itself."""
    if not os.environ.keys() & _BOUND_VARIABLES or _binding_was_chosen():
        return False
    return len(os.sched_getaffinity(0)) * local_size() < len(os.sched_getaffinity(os.getppid()))


def init() -> None:
    """Joins the job that mpirun started, or without mpirun makes this process the only rank.

    From here on, the default thread count is this rank's share of its machine's cores, "cuda" is
    its own GPU, and an uncaught exception ends every rank. A second call does nothing.
    """
    _core.distributed_init()
    if size() > 1 and not isinstance(sys.excepthook, _EndJob):
        sys.excepthook = _EndJob()
    if rank() == 0 and _is_confined():
        message = "mpirun's binding leaves cores idle; pass it --bind-to none to share them out"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def finalize() -> None:
    """Leaves the job for good, once all ranks do. The end of the script does this by itself."""
    _core.distributed_finalize()


def abort(status: int = 1) -> NoReturn:
    """Ends every rank at once, this one too, with the exit status."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    _core.distributed_abort(status)


def rank() -> int:
    """This process's number in the job, from 0."""
    return _core.distributed_place()[0]


def size() -> int:
    """The number of ranks in the job."""
    return _core.distributed_place()[1]


def local_rank() -> int:
    """This process's number among the ranks on its machine."""
    return _core.distributed_place()[2]


def local_size() -> int:
    """The number of ranks on this machine."""
    return _core.distributed_place()[3]


def all_reduce(tree: Tree, op: Literal["sum", "mean", "max"] = "sum") -> Tree:
    """Combines each array of the tree with the other ranks', element by element."""
    if op not in _REDUCE_OPS:
        _core.fail(ValueError, f'all_reduce: the op must be "sum", "mean" or "max", not {op!r}')
    leaves, structure = trees.flatten(tree)
    if not leaves:
        return tree
    combined: Tree = trees.unflatten(structure, ops.all_reduce(leaves, _REDUCE_OPS.index(op)))
    return combined


def broadcast(tree: Tree, root: int = 0) -> Tree:
    """The tree of rank `root`. The other ranks' arrays supply only types and shapes."""
    leaves, structure = trees.flatten(tree)
    copy: Tree = trees.unflatten(structure, ops.broadcast_from(leaves, root) if leaves else [])
    return copy
