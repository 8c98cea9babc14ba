"""Callbacks on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import numpy as np
import pytest
from test_callbacks import (  # noqa: F401
    log,
    test_a_callback_may_call_the_same_function,
    test_an_exception_fails_the_call,
    test_idle_lanes_are_skipped,
    test_it_sees_an_argument_before_its_update,
    test_none_follows_a_failed_check,
    test_order_in_loops_and_branches,
    test_pure_results_are_trees,
    test_threads_call_back_at_once,
)
from test_cuda import no_faults, on_gpu  # noqa: F401

import frit


@pytest.fixture
def put():
    return lambda x: on_gpu(np.asarray(x))


def test_it_never_sees_the_result_of_a_failed_call(log, put):  # noqa: F811
    spoiled = frit.compile(lambda x, i: x[i])(put([1, 2]), put(5))
    with pytest.raises(IndexError):
        frit.compile(lambda x: log(x))(spoiled)
    assert log.take() == []
