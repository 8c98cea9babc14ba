"""ONNX Runtime: a thread for each core, every dimension fixed, and its arrays bound beforehand."""

import os
from pathlib import Path

import numpy as np
import onnxruntime

from systems import Runner
from workloads import Array


def run_onnx(path: Path, inputs: dict[str, Array], dims: dict[str, int]) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    for name, extent in dims.items():
        options.add_free_dimension_override_by_name(name, extent)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    binding, output = session.io_binding(), session.get_outputs()[0]
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    result = np.zeros(output.shape, np.float32)
    binding.bind_output(output.name, "cpu", 0, np.float32, result.shape, result.ctypes.data)
    return Runner(lambda: session.run_with_iobinding(binding), lambda: result)
