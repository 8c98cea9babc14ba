"""The node tests of the onnx package: a model is run rightly, or refused, and never run wrongly."""

import collections
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import frit

# These graphs take log(1 + tiny) in a type that rounds it to log(1), yet expect the exact value.
UNATTAINABLE = re.compile(r"small_log_probability_float(16|32|64)_axis_-?\d_expanded(_ver18)?$")
# This one expects a softmax that rounds to float16 at each step, where frit's rounds once.
ROUNDED_WITHIN = "test_attention_4d_causal_fp16"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the expected values overflow on purpose
        return collect_testcases(None)


@pytest.fixture(scope="module")
def attainable(cases):
    return [case for case in cases if not UNATTAINABLE.search(case.name)]


def decoded(values):
    return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


def assert_matches(actual, expected, case):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, decoded(expected), strict=True):
            assert_matches(*pair, case)
    elif np.asarray(expected).dtype == frit.bfloat16 or case.name.startswith(ROUNDED_WITHIN):
        # Two steps, as onnx's own runner allows for bfloat16.
        assert actual.dtype == expected.dtype
        pair = (np.asarray(x).astype(np.float32) for x in (actual, expected))
        np.testing.assert_allclose(*pair, 2 * frit.finfo(expected).eps, case.atol, strict=True)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(np.asarray(actual), expected, case.rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def outcome(case, prepare=lambda model: model):
    """Whether it passed or was refused, or else what went wrong."""
    try:
        function = prepare(frit.onnx.load(case.model))
        for inputs, outputs in case.data_sets:
            assert_matches(function(*decoded(inputs)), list(outputs), case)
    except (NotImplementedError, frit.TracerError):
        return "refused"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "passed"


def check(outcomes, least):
    assert {name: how for name, how in outcomes.items() if how not in ("passed", "refused")} == {}
    counts = collections.Counter(outcomes.values())
    print(f"{counts['passed']} of {len(outcomes)} passed, and {counts['refused']} were refused")
    assert counts["passed"] >= least


def test_every_case(attainable):
    check({case.name: outcome(case) for case in attainable}, 1885)


def compiled(model):
    """Many cases pass a shape or an axis as a later input, which must then be a constant."""

    def function(*inputs):
        try:
            return frit.compile(model)(*inputs)
        except frit.TracerError:
            return frit.compile(lambda first: model(first, *inputs[1:]))(inputs[0])

    return function


def test_a_case_of_each_operator_compiled(attainable):
    sample = {}
    for case in attainable:
        if len(case.model.graph.node) == 1 and outcome(case) == "passed":
            sample[case.model.graph.node[0].op_type] = case
    check({case.name: outcome(case, compiled) for case in sample.values()}, 160)


def test_unattainable_cases_give_what_the_reference_evaluator_does(cases):
    for case in cases:
        if UNATTAINABLE.search(case.name):
            (([x], stated),) = case.data_sets
            reference = ReferenceEvaluator(case.model).run(None, {"x": x})
            assert not np.allclose(reference[0], stated[0], case.rtol, case.atol)
            assert_matches(frit.onnx.load(case.model)(x), reference, case)
