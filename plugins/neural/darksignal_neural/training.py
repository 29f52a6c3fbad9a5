"""What the networks share: a device, a seed, one thread and an optimiser."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Ge, Gt, Interval

from darksignal_cli import InputError

if TYPE_CHECKING:
    from torch import Tensor

Count = Annotated[int, Ge(1)]
Width = Annotated[int, Interval(ge=1, le=1024)]
Depth = Annotated[int, Interval(ge=1, le=32)]
Rate = Annotated[float, Gt(0)]


@contextmanager
def seeded_torch(device: str, seed: int) -> Iterator[Callable[[Any], "Tensor"]]:
    """Yields a function that puts an array on the device. The caller's random state and threads are restored.

    Draw random numbers on the CPU, so that a seed means the same on every device.
    """
    import torch

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"torch cannot use the device {device!r}: {cause}. Try --param device=cpu.") from None
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        # By default cuDNN sums in any order, and rounds a convolution's inputs to three digits.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), exact:
            torch.default_generator.manual_seed(seed)
            yield lambda array: torch.tensor(array, dtype=torch.float32, device=device)
    finally:
        torch.set_num_threads(threads)


def minimise(loss: Callable[[], "Tensor"], parameters: Iterable["Tensor"], steps: int, learning_rate: float) -> None:
    import torch

    optimiser = torch.optim.Adam(parameters, learning_rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
