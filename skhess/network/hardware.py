"""Devices, and the matrix product that is fastest on each."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

Operation = Callable[[], object]

# Stacks beyond a processor's cache gain nothing from being longer.
_CPU_STACK_BYTES = 2**24
_WITHOUT_FLOAT64 = {"mps"}


def resolve_device(device: Any) -> torch.device:
    """Return the device asked for, or say why it cannot be used."""
    if device == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=torch.device(device)).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(
            f"device={device!r} is not available here ({str(error).splitlines()[0][:120]}). "
            "Use 'cpu', 'auto', or a torch device that this machine has, such as 'cuda:0'."
        ) from error


def stack_budget(device: torch.device) -> int:
    """Return the bytes that one stack of networks may fill."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 4
    return _CPU_STACK_BYTES


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type in _WITHOUT_FLOAT64 else torch.float64


def uses_numpy(tensor: Tensor) -> bool:
    """On the CPU, NumPy's BLAS has less overhead than torch's, and is faster on some AMDs."""
    return tensor.is_cpu


def bind_matmul(left: Tensor, right: Tensor, out: Tensor) -> Operation:
    """Return a call that writes ``left @ right`` into `out`."""
    if left.shape[-1] == 1:  # an outer product, which BLAS does slowly
        return partial(torch.mul, left, right, out=out)
    if uses_numpy(out):
        return partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    return partial(torch.matmul, left, right, out=out)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return ``left @ right``, by the route of `bind_matmul`."""
    if left.shape[-1] == 1:
        return left * right
    if uses_numpy(left):
        return torch.from_numpy(left.numpy() @ right.numpy())
    return left @ right


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def fast_arithmetic() -> Iterator[None]:
    """Leave the cores to BLAS and flush denormals, in this thread and for this block only.

    Torch's idle OpenMP threads spin, and would fight BLAS's threads for the cores. Overflow is
    silent here because callers test their results for it.
    """
    torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the limit
    was_flushing = sys.float_info.min / 2 == 0  # torch has no getter for this
    with _openmp().limit(limits=1), np.errstate(all="ignore"):
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(was_flushing)
