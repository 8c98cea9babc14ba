"""What whole training steps get from LLVM's register allocator."""

import re

import pytest

import frit

LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:\t.*\n)*?)\t\S+\t\1$", re.MULTILINE)
# For each target, a multiply-add and a vector that is stored on the stack.
PATTERNS = {
    "cpu:x86-64-v3": (r"vfmadd231p", r"mm\d+, -?\d*\(%r[sb]p\)"),
    "cpu:x86-64-v4": (r"vfmadd231p", r"mm\d+, -?\d*\(%r[sb]p\)"),
    "cpu:aarch64": (r"fmla", r"st[rp]\tq.*\[sp"),
}


def product_loops(assembly, multiply_add):
    bodies = (body for _, body in LOOP.findall(assembly))
    return [body for body in bodies if len(re.findall(multiply_add, body)) >= 8]


@pytest.mark.parametrize("target", PATTERNS)
@pytest.mark.parametrize(("batch", "rows", "columns"), [(512, 1024, 1024), (96, 600, 240)])
def test_sums_stay_in_registers_ahead_of_an_optimiser(target, batch, rows, columns):
    optimizer = frit.optim.adam(0.01)

    @frit.compile(donate_argnums=(0, 1))
    def update(w, state, x, dy):
        updates, state = optimizer.update(x.T @ dy, state)
        return w + updates, state

    w, x, dy = frit.zeros((rows, columns)), frit.zeros((batch, rows)), frit.zeros((batch, columns))
    assembly = update.explain(w, optimizer.init(w), x, dy, target=target).view("assembly")
    multiply_add, spill = PATTERNS[target]
    loops = product_loops(assembly, multiply_add)
    assert loops
    assert not [loop for loop in loops if re.search(spill, loop)]
