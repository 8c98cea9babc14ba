"""Installs the peers for the CPU, and gives each process of the benchmark its environment."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from runners import BASELINE

BUILD = Path(__file__).resolve().parent.parent / "build"
FRIT_BENCH = os.environ.get("FRIT_BENCH", str(BUILD / "release" / "bench" / "frit_bench"))
# conda-forge's JAX is releases behind, and up to three times as slow. Only its PyTorch is used,
# which is small.
FROM_PYPI = [
    "jax",
    "diffrax",
    "flax",
    "numpyro",
    "optax",
    "numba",
    "onnxruntime",
    "scipy-openblas32",
]


def install_peers() -> Path:
    """Makes a private environment, unless it is there already, and returns its Python."""
    prefix, wanted = BUILD / "peers", " ".join(FROM_PYPI)
    python, finished = prefix / "bin" / "python", prefix / "finished"
    if finished.exists() and finished.read_text() == wanted:
        return python
    print(f"Installing the peers in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    install = [str(python), "-m", "pip", "install", "--quiet", *FROM_PYPI]
    if conda:
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        packages = ["python=3.13", "pytorch-cpu", "pip"]
        subprocess.run([conda, "create", "--prefix", prefix, *options, *packages], check=True)
    else:
        print(
            "The default torch may bring several GB of CUDA libraries. To avoid them, set "
            "PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds. pip takes the newest JAX that "
            "this Python can run, which on an old Python is an old and slower one.",
            file=sys.stderr,
        )
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        install += ["torch", "setuptools"]
    subprocess.run(install, check=True)
    finished.write_text(wanted)
    return python


def peer_environment(python: Path, peer: str) -> dict[str, str]:
    """Each peer in its best form."""
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    environment["TORCHINDUCTOR_CACHE_DIR"] = str(BUILD / "inductor")
    sleef = python.parent.parent / "lib" / "libsleef.so"
    if peer == "torch.compile" and sleef.exists():  # or conda-forge's build emits scalar code
        environment["LD_PRELOAD"] = str(sleef)
    return environment


def process_of(options: argparse.Namespace, name: str) -> tuple[str, str, dict[str, str]]:
    """The Python, the system and the environment that run frit or a peer."""
    if name == BASELINE:
        return sys.executable, "frit", os.environ | {"PYTHONPATH": str(options.baseline)}
    if name == "frit":
        return sys.executable, "frit", dict(os.environ)
    return str(options.python), name, peer_environment(options.python, name)


def program(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return Path(found).absolute()


def folder_with_frit(name: str) -> Path:
    if not (Path(name) / "frit" / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{name} has no Python package frit")
    return Path(name).absolute()


def add_peer_options(parser: argparse.ArgumentParser, peers: list[str]) -> None:
    rivals = parser.add_mutually_exclusive_group()
    rivals.add_argument("--peers", nargs="*", choices=peers, default=peers)
    rivals.add_argument(
        "--baseline",
        type=folder_with_frit,
        metavar="FOLDER",
        help="in place of the peers, another build of frit, as in other/build/release/python",
    )
    parser.add_argument("--python", type=program, help="a Python that has the peers already")


def chosen_peers(options: argparse.Namespace) -> list[str]:
    return [BASELINE] if options.baseline else list(options.peers)


def python_with_peers(options: argparse.Namespace) -> Path:
    if options.baseline:
        return Path(sys.executable)
    try:
        return options.python or install_peers()
    except subprocess.CalledProcessError:
        sys.exit("Could not install the peers. Pass --python with a Python that has them.")


if __name__ == "__main__":
    print(install_peers())
