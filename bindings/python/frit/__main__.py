"""The frit command. It is written in C, and asks Python only to read ONNX models."""

import os
import signal
import sys
from collections.abc import Iterable, Mapping

from frit import _core, onnx
from frit._export import dotted, leaves_by_path


def _trace_model(path: str, dims: Mapping[str, int]) -> _core.Trace:
    model = onnx.load(path)
    if missing := [name for name in model.dim_names if name not in dims]:
        flags = " ".join(f"--dim {name}=SIZE" for name in missing)
        raise ValueError(f"the model has dynamic dimensions; fix them with {flags}")
    examples = model.example_inputs(dims)
    with _core.Trace(path, False) as trace:
        outputs = model(*[trace.input(example, False) for example in examples])
        names = []
        for name, output in zip(model.output_names, outputs, strict=True):
            for inner, leaf in leaves_by_path(output).items():
                trace.output(leaf)
                names.append(dotted(name, *inner))
        trace.name(None, model.input_names, tuple(names))
    return trace


def _import_model(path: str, dims: Iterable[tuple[str, int]]) -> _core.Trace | None:
    try:
        return _trace_model(path, dict(dims))
    except Exception as error:
        reason = str(error) or type(error).__name__
        print(f"frit: {reason if path in reason else f'{path}: {reason}'}", file=sys.stderr)
        return None


def main() -> int:
    # As in a C program. Python's own handler would not run until the command had finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.command(tuple(bytearray(os.fsencode(word)) for word in sys.argv), _import_model)


if __name__ == "__main__":
    sys.exit(main())
