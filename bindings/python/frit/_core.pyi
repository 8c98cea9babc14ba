"""The extension module: arrays, the ops of the C library, traces, and the call path.

An *operand* is a frit array, a host number (weakly typed), or anything with the buffer protocol or
`__dlpack__`, such as a NumPy array or scalar in any layout. Lists are not operands.
"""

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NoReturn, TypeVar, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

from frit._array import Array
from frit._semantics.views import Alias
from frit._state.guards import Guard

_Class = TypeVar("_Class", bound=type)

version: str
dtypes: tuple[np.dtype[Any], ...]
"""The element types, in the order of frit_dtype."""
weak_complex_dtype: np.dtype[Any]
weak_dtype: np.dtype[Any]
"""The float64 that weak arrays show. Ops that are given this very object make weak arrays."""

class TracerError(TypeError):
    """A traced array was asked for its contents, or used outside its trace."""

class ArrayBase:
    """The state of an array, which is concrete (it has memory) or traced (it is a graph's value).

    Whatever reads the contents evaluates a traced array if all that it depends on is known, and
    raises TracerError otherwise.
    """

    _alias: Alias | None
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]:
        """For a weak float, `weak_dtype`."""
    @property
    def _is_traced(self) -> bool: ...
    @property
    def _is_weak(self) -> bool:
        """Whether it is a traced host number, which takes the type of the array that it meets."""
    @property
    def _is_donated(self) -> bool: ...
    @property
    def _is_argument(self) -> bool:
        """Whether it stands for an argument of a compiled or differentiated function."""
    @property
    def _is_captured(self) -> bool:
        """Whether it was made outside the function, or the loop's body, that is being traced."""
    def _write(self, sides: list[tuple[int, int, int]], contents: ArrayBase, /) -> bool:
        """Stores into the part with this (start, step, length) on each axis, or gives False."""
    def _rebind(self, source: ArrayBase, /) -> None:
        """Makes this object hold what `source` holds. Exports keep the old contents.

        Raises TracerError for a captured array.
        """
    def _get_item(self, key: Any, /) -> Array:
        """self[key]. A view may be left pending, until its `_alias` is first read."""
    def _set_item(self, key: Any, values: Any, /) -> None: ...
    def _defer_view(self, view: ArrayBase, step: object, /) -> bool:
        """Leaves a new view of this array pending, or else gives False."""
    def _take_over(self, result: ArrayBase, /) -> bool:
        """Changes this array in place to a new result, which it spoils; or else gives False."""
    def _detach(self) -> None:
        """Gives it memory of its own."""
    def _make_views_known(self) -> None:
        """Gives each pending view of this base its `_alias`."""
    def _concrete(self) -> Array:
        """This array if it is concrete, or else its value."""
    def item(self) -> Any:
        """The only element, as a host number."""
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...
    def __index__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """A read-only view, unless a copy is asked for or needed."""
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

def array_class(cls: _Class, /) -> _Class:
    """Makes the class of every array, with the attributes of this subclass of ArrayBase."""

def to_array(operand: object, copy: bool = True, /) -> Array:
    """A new array object for an operand, of the operand's type; it is traced during a trace.

    Host memory is copied, or with `copy=False` borrowed for good. A frit array's is shared. A host
    float stays weak; so does any host number during a trace.
    """

def is_operand(candidate: object, /) -> bool:
    """Whether the object is of a kind that ops take; its element type is not looked at."""

def device_name(device: str, /) -> str:
    """The full name of a device. Raises if it cannot be used."""

def add_library_folder(path: bytes, /) -> None: ...
def cuda_device_count() -> int: ...
def synchronize(device: str, /) -> None: ...
def device_of(x: ArrayBase, /) -> str: ...
def place(x: Array, device: str, /) -> Array:
    """`x` if it is on the device, or else a copy that is. A trace runs on one device throughout."""

def unplace(x: Array, /) -> Array:
    """Lets a new array on the CPU follow the arrays that it meets, as a NumPy array does."""

def host_copy(host: NDArray[Any], /) -> Array:
    """A copy in the CPU's pool, unplaced, and not traced even during a trace."""

def fail(kind: type[Exception], message: str, /) -> NoReturn:
    """Raises an exception whose message ends with the user's line."""

def promote_types(a: DTypeLike, b: DTypeLike, /) -> np.dtype[Any]: ...

class _Ops:
    grad: Callable[..., list[Array]]
    vjp: Callable[..., list[Array]]
    jvp: Callable[..., list[Array]]
    jacfwd: Callable[..., list[Array]]
    jacrev: Callable[..., list[Array]]
    vmap: Callable[..., list[Array]]
    dependents: Callable[..., list[Array]]
    custom_jvp: Callable[..., list[Array]]
    custom_vjp: Callable[..., list[Array]]
    batch_norm_train: Callable[..., list[Array]]
    optimizer_init: Callable[..., list[Array]]
    optimizer_update: Callable[..., list[Array]]
    graph_call: Callable[..., list[Array]]
    scan: Callable[..., list[Array]]
    associative_scan: Callable[..., list[Array]]
    top_k: Callable[..., list[Array]]
    pure_callback: Callable[..., list[Array]]
    unique: Callable[..., list[Array]]
    for_loop: Callable[..., list[Array]]
    while_loop: Callable[..., list[Array]]
    cond: Callable[..., list[Array]]
    checkpoint: Callable[..., list[Array]]
    ode_solve: Callable[..., list[Array]]
    sde_solve: Callable[..., list[Array]]
    fit: Callable[..., list[Array]]
    def __getattr__(self, name: str) -> Callable[..., Array]: ...

ops: _Ops
"""The C library's ops, without the prefix `frit_`: every elementwise function, and a row each of
core/op/ops.def, which gives their parameters. Arguments are positional, and none is optional.

During a trace an op adds to the graph. Otherwise it runs at once, and gives concrete arrays.
"""

elementwise: dict[str, int]
"""The name and arity of each elementwise function in `ops`."""

@final
class Trace:
    """A graph that is being recorded. Ops add to it on the thread that is inside `with trace:`.

    An eager trace knows the contents of all its inputs, so each of its values can be evaluated. It
    may be entered again after it was left.
    """

    def __new__(cls, name: str, eager: bool, flush_subnormals: bool = False, /) -> Trace: ...
    def __enter__(self) -> Trace: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def input(self, like: object, donate: bool, /) -> Array:
        """Adds an argument of the program, with the type and shape of an operand."""
    def known_input(self, operand: object, /) -> Array:
        """The same, but it borrows the contents, so that what depends on it can be evaluated."""
    def evaluate(self, operands: Sequence[object], /) -> list[Array]:
        """Runs the trace's checks and computes these, all in one go."""
    def compile(self, results: object, target: str | None, keep_source: bool, /) -> Program:
        """Compiles the graph, with a tree of operands as its results."""
    def output(self, operand: object, /) -> None:
        """Adds the graph's next result."""
    def name(
        self, function: str | None, arguments: tuple[str, ...], results: tuple[str, ...], /
    ) -> None:
        """Names the graph, and the arguments and results that it has so far."""
    def explain(self, view: str, target: str | None, /) -> str:
        """frit_explain, for a trace that has ended."""
    def profile(
        self, operands: tuple[object, ...], calls: int, /
    ) -> tuple[float, tuple[RowFields, ...], tuple[RowFields, ...], str, str]:
        """For a trace that has ended: the seconds, kernels, kinds, report and trace."""

def set_indexing(
    get_item: Callable[[Array, Any], Array],
    set_item: Callable[[Array, Any, Any], None],
    adopt: Callable[[Array, Any, Array], object],
    /,
) -> None:
    """The first two index where the extension cannot. The last learns of a pending view."""

def set_hooks(
    plain_array: Callable[[Any], Any],
    refuse: Callable[[Array, Any], NoReturn],
    weak_array: Callable[[Any], Array],
    /,
) -> None:
    """Gives the extension the package's functions that core/trace/hooks.c calls."""

def watch_captures(trace: Trace, on_capture: Callable[[Any], Array | None] | None, /) -> bool:
    """Has the trace show each concrete array that it meets to `on_capture`, which may give a traced
    one to use instead. Returns whether any value of the trace has been evaluated so far.
    """
@final
class Library:
    """frit_library, for one thread at a time."""

    def __new__(cls, target: str, threads: int, flush_subnormals: bool = False, /) -> Library: ...
    def add(self, trace: Trace, name: str | None, /) -> None:
        """For a trace that has ended."""
    def save(self, path: bytes, /) -> None: ...

# As frit_kernel_info and frit_profile_row have them.
KernelFields = tuple[str, str, tuple[str, ...], tuple[tuple[str, int], ...], int, float, float]
RowFields = tuple[str, KernelFields | None, float, float, float, float, float]

def save_archive(path: bytes, arrays: dict[str, Any], metadata: dict[str, str], /) -> None: ...
def load_archive(path: bytes, /) -> tuple[dict[str, Array], dict[str, str]]: ...
def load_array(path: bytes, /) -> Array: ...
def save_graph(path: bytes, trace: Trace, name: str | None, /) -> None: ...

# A name, an element type, a shape, and whether the graph updates it.
InputFields = tuple[str | None, np.dtype[Any], tuple[int, ...], bool]

def load_graph(
    path: bytes, /
) -> tuple[object, str | None, tuple[InputFields, ...], tuple[str | None, ...]]:
    """What `ops.graph_call` takes, the graph's name, its inputs, and the names of its results."""

def command(
    words: tuple[bytearray, ...],
    importer: Callable[[str, tuple[tuple[str, int], ...]], Trace | None],
    /,
) -> int:
    """Runs the frit command. The importer reads an ONNX model, or says why not and gives None."""

def get_debug_nans() -> bool: ...
def set_debug_nans(on: bool, /) -> None: ...
def current_trace() -> Trace | None: ...
def as_argument(operand: object, /) -> Array:
    """As to_array, but the new array's `_is_argument` is true."""
@final
class Layout:
    """The containers of a tree, without its leaves. Dicts keep their order."""

    def rebuild(self, leaves: Sequence[object], /) -> Any: ...

def flatten(tree: object, /) -> tuple[tuple[Any, ...], Layout]:
    """The leaves, in the order in which a call passes them to its program."""
@final
class Program:
    @property
    def kernels(self) -> tuple[KernelFields, ...]: ...
    @property
    def peak_bytes(self) -> int: ...
    @property
    def report(self) -> str: ...
    @property
    def source(self) -> str: ...

missing: object

def version_of(x: ArrayBase, /) -> int:
    """A number that changes when the array is assigned to or donated."""
@final
class Check:
    """Guards, in the form in which a call checks them."""

    def __new__(cls, guards: Sequence[Guard], /) -> Check: ...
    def failures(self) -> list[Guard]: ...

class RecompileWarning(RuntimeWarning):
    """A compiled function keeps meeting new signatures."""

class RecompileError(ValueError):
    """A compiled function met a new signature, and may not compile again."""

class Dispatcher:
    """The call path of a compiled function: flatten, look up, run, rebuild.

    A subclass supplies these. `stale` is a Version for the call's signature whose guards fail.

    _describe(args, kwargs): the Call for a call that has no program.
    _reason(call, previous, stale or None): the function's name, and what has changed or None.
    _compile(args, kwargs): a new Version, and the Call as it was traced.
    _is_obsolete(stale): whether to drop it.
    _call_uncompiled(args, kwargs): takes the calls during a trace or while compiling is disabled.
    """

    _attributes: frozenset[str] | None
    """Those that ordinary objects among the arguments are opened for, or None for all."""

    def __init__(self, statics: frozenset[int | str], policy: int, /) -> None:
        """`statics` has the static arguments' positions and names. `policy` is a frit_recompile."""
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _stats(self) -> tuple[int, int, int]:
        """The compiles, the disk hits and the calls."""

def compile_disabled() -> bool: ...
def set_compile_disabled(disabled: bool, /) -> bool:
    """Sets this thread's switch, and returns what it was."""

def set_threads(threads: int, /) -> None:
    """Sets the threads that later calls use. 0 restores the default."""

def get_threads() -> int:
    """The threads that calls use."""

def distributed_init() -> None: ...
def distributed_finalize() -> None: ...
def distributed_abort(status: int, /) -> NoReturn: ...
def distributed_place() -> tuple[int, int, int, int]:
    """The rank and the size: in the job, and then on this machine."""

def memory_stats(device: str, /) -> tuple[int, int, int]: ...
def memory_set_limit(device: str, limit: int, /) -> None: ...
def memory_set_fraction(device: str, fraction: float, /) -> None: ...
def memory_release(device: str, /) -> None: ...
def cache_set_enabled(enabled: bool, /) -> None: ...
def cache_set_directory(path: object, /) -> None: ...
def cache_set_limit(limit: int, /) -> None: ...
def cache_stats() -> tuple[bool, str, int, int, int]: ...
def cache_clear() -> None: ...
def cache_set_programs(count: int, /) -> None: ...
def cache_set_recompile(policy: int, /) -> None: ...
