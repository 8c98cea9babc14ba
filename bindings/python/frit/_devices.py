"""Where arrays live. A device is its name: "cpu", "cuda:0", or "cuda" for that."""

from frit import _core
from frit._base.types import Array

DEFAULT_DEVICE = "cpu"

device_of = _core.device_of


def devices() -> tuple[str, ...]:
    """The devices that can be used. Asking starts NVIDIA's driver, where there is one."""
    return (DEFAULT_DEVICE, *(f"cuda:{i}" for i in range(_core.cuda_device_count())))


def synchronize(device: str = "cuda") -> None:
    """Waits for the work that is queued on a device, and raises a failure that no read has."""
    _core.synchronize(device)


def check_device(device: str | None) -> None:
    if device is not None:
        _core.device_name(device)


def beside(x: Array, model: Array) -> Array:
    """`x` on the device of `model`."""
    return _core.place(x, device_of(model))


def place(x: Array, device: str | None) -> Array:
    """`x` on the device, which is `x` itself if it is there already or the device is None."""
    return x if device is None else _core.place(x, device)
