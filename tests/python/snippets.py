"""Runs a test's source text as a module of the user's."""

import array
import collections
import dataclasses
import functools
import random
import sys
import types
from typing import Any

import numpy as np
import pandas as pd

import frit


def run(source: str, namespace: dict[str, Any] | None = None) -> dict[str, Any]:
    modules = array, collections, dataclasses, frit, functools, random, sys, types
    names = {"np": np, "pd": pd} | {module.__name__: module for module in modules}
    namespace = {"__name__": __name__, **names} if namespace is None else namespace
    exec(source, namespace)
    return namespace
