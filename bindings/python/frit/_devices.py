"""Where arrays live. A device is its name."""

from frit._types import Array

DEFAULT_DEVICE = "cpu"


def available_devices() -> tuple[str, ...]:
    return (DEFAULT_DEVICE,)


def check_device(device: str | None) -> None:
    if device is not None and device not in available_devices():
        raise ValueError(f"there is no device {device!r}; the devices are {available_devices()}")


def device_of(x: Array) -> str:
    return DEFAULT_DEVICE


def place(x: Array, device: str | None) -> Array:
    """`x` on the device, which is `x` itself if it is there already or the device is None."""
    check_device(device)
    return x
