"""A process that is killed at any step of a save leaves the old or the new version, and no litter.

A preloaded library counts the calls that change a folder or reach the disk, and kills at the nth.
"""

import ctypes
import itertools
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import frit

KILLER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

int raise(int signal);

int steps_left;

#define WRAP(name)                                                                       \
    int name(long a, long b, long c, long d, long e) {                                   \
        if (steps_left && !--steps_left)                                                 \
            raise(9);                                                                    \
        return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(a, b, c, d, e);              \
    }
WRAP(fsync)
WRAP(linkat)
WRAP(rename)

/* Without /proc, files have names from the start, as on a file system that lacks O_TMPFILE. */
int access(const char *path, int mode) {
    if (getenv("HIDES_PROC") && !__builtin_strncmp(path, "/proc/", 6))
        return errno = ENOENT, -1;
    return ((__typeof__(&access))dlsym(RTLD_NEXT, "access"))(path, mode);
}
"""

# For each line "PATH VERSION STEPS", a child saves that version and is killed at that step.
SAVER = """
import ctypes, os, sys, test_kills
for line in sys.stdin:
    path, version, steps = line.split()
    if not os.fork():
        ctypes.c_int.in_dll(ctypes.CDLL(None), "steps_left").value = int(steps)
        test_kills.save(path, int(version))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def save(path, version):
    weights = np.full(100, version, np.float32)
    if path.endswith(".safetensors"):
        frit.save(path, weights)
    else:
        frit.compile(lambda x: x * weights).export(path, weights)


def version_of(path, copies):
    x, y = np.ones(100, np.float32), np.zeros(100, np.float32)
    if path.suffix == ".safetensors":
        y = frit.load(path)
    elif path.suffix == ".frit":
        (y,) = frit.load_graph(path)(x)
    else:  # under a new name, since the loader remembers a path
        copy = shutil.copy(path, copies / f"{len(os.listdir(copies))}.so")
        assert ctypes.CDLL(copy).m_run(x.ctypes, y.ctypes, None) == 0
    (version,) = set(y.tolist())
    return version


@pytest.fixture(params=[{}, {"HIDES_PROC": "1"}], ids=["nameless", "named"])
def is_killed(request, tmp_path):
    killer = tmp_path / "killer.so"
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", killer],
        input=KILLER.encode(),
        check=True,
    )
    (tmp_path / "out").mkdir()
    with subprocess.Popen(
        [sys.executable, "-B", "-c", SAVER],
        cwd=os.path.dirname(__file__),
        env=os.environ
        | request.param
        | {"LD_PRELOAD": str(killer), "TMPDIR": str(tmp_path / "out")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as saver:

        def is_killed(path, version, steps):
            print(path, version, steps, file=saver.stdin, flush=True)
            status = int(saver.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield is_killed


@pytest.mark.parametrize(
    "files", [["m.safetensors"], ["m.frit", "m.weights.safetensors"], ["m.so", "m.h"]], ids=str
)
def test_a_kill_at_each_step_in_turn(is_killed, tmp_path, files):
    path = tmp_path / "out" / files[0]
    assert not is_killed(path, 0, 0)
    present = 0
    for version in itertools.count(1):
        was_killed = is_killed(path, version, steps=version)
        previous, present = present, version_of(path, tmp_path)
        assert present in (previous, version)
        if not was_killed:
            break
    assert present == version > 3
    assert sorted(os.listdir(path.parent)) == sorted(files)
    if path.suffix == ".frit":
        assert len(frit.load(path.with_name(files[1]))) == 1


def test_what_a_compiler_leaves_goes_with_the_export_s_folder(tmp_path, monkeypatch):
    compiler, out = tmp_path / "cc", tmp_path / "out"
    compiler.write_text("#!/bin/sh\nmktemp\nkill -9 $$\n")
    compiler.chmod(0o700)
    out.mkdir()
    monkeypatch.setenv("FRIT_CC", str(compiler))
    monkeypatch.setenv("TMPDIR", str(out))
    with pytest.raises(OSError, match="cc failed"):
        save(str(out / "m.so"), 1)
    assert not os.listdir(out)
