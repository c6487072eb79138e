"""A stand-in for a GPU: it computes on the CPU, and refuses to mix devices as CUDA does.

It shows that every tensor is where it should be. It shows nothing of CUDA's kernels, their
rounding or their speed.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, _Generator = torch.device("cuda", 0), torch.Generator
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
# These take only a shape or a type from their other arguments, or copy between devices.
_FIRST_ONLY = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "tensor_split"}
_FIRST_ONLY |= {"__set__", "backward", "grad", "_has_compatible_shallow_copy_type"}


def _storage(tensor):
    return (tensor._values() if tensor.is_sparse else _dense(tensor)).untyped_storage()


def _dense(tensor):
    return tensor if tensor.layout == torch.strided else tensor.detach().values()


def _on_gpu(tensor):
    return not tensor.is_mkldnn and getattr(_storage(tensor), "on_gpu", False)


def _placed(result, on_gpu):
    for tensor in filter(torch.is_tensor, tree_leaves(result) if on_gpu else ()):
        _storage(tensor).on_gpu = True
    return result


def _is_gpu(device):
    return torch.device(device).type == "cuda"


class Generator(_Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = _is_gpu(device)

    @property
    def device(self):
        return GPU if self.on_gpu else torch.device("cpu")


def _move(name, tensor, args, kwargs):
    target, rest = {"cuda": True, "cpu": False}.get(name, _on_gpu(tensor)), []
    for each in (*args, kwargs.pop("device", None)):
        if torch.is_tensor(each):
            target, rest = _on_gpu(each), [each.dtype]
        elif isinstance(each, str | torch.device):
            target = _is_gpu(each)
        elif isinstance(each, torch.dtype):
            rest = [each]
    moved = tensor.to(*rest or [kwargs.pop("dtype", None) or tensor.dtype], **kwargs)
    return _placed(moved if target == _on_gpu(tensor) else moved.clone(), target)


class _Devices(TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name in ("to", "cuda", "cpu", "type_as"):
            return _move(name, args[0], args[1:], kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        places = [_on_gpu(each) for each in tensors]
        if name == "__get__" and places[0]:
            facts = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (field := getattr(function.__self__, "__name__", "")) in facts:
                return facts[field]
        if name in ("numpy", "__array__") and places[0] and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        if name in _INDEXING:
            _check_indexing(args, places)
        elif name not in _FIRST_ONLY and any(places):
            stray = [t for t, there in zip(tensors, places, strict=True) if t.ndim and not there]
            if stray:
                raise RuntimeError(f"{name} got tensors on two devices, cuda:0 and cpu.")
        on_gpu = places[0] if name in _INDEXING | _FIRST_ONLY else any(places)
        if kwargs.get("device") is not None and str(kwargs["device"]) != "meta":
            on_gpu, kwargs["device"] = _is_gpu(kwargs["device"]), "cpu"
        if (generator := kwargs.get("generator")) and _is_gpu(generator.device) != on_gpu:
            raise RuntimeError(f"{name} got a generator for {generator.device}, the wrong device.")
        result = function(*args, **kwargs)
        if name == "grad":  # each gradient is where its input is
            pairs = zip(result, args[1], strict=True)
            return tuple(g if g is None else _placed(g.clone(), _on_gpu(x)) for g, x in pairs)
        if name in ("as_tensor", "asarray") and on_gpu != any(places):
            result = result.clone()
        return _placed(result, on_gpu)


def _check_indexing(args, places):
    """A tensor on the GPU takes indices from either device, and one on the CPU only its own."""
    indices = [each for each in tree_leaves(args[1]) if torch.is_tensor(each)]
    if not places[0] and any(_on_gpu(each) and each.ndim for each in indices):
        raise RuntimeError("indices should be either on cpu or on the same device as the tensor.")
    if len(args) > 2 and torch.is_tensor(values := args[2]) and values.ndim:
        copies = not any(each.ndim for each in indices)
        if not copies and _on_gpu(values) != places[0]:
            raise RuntimeError("index_put got tensors on two devices, cuda:0 and cpu.")


@contextmanager
def simulated_gpu():
    """Within this, the current thread sees one CUDA device."""
    fork, autocast = torch.random.fork_rng, torch.autocast
    replacements = {
        "torch.Generator": Generator,
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda.is_current_stream_capturing": lambda: False,
        "torch.accelerator.current_accelerator": lambda *_, **__: None,
        "torch.random.fork_rng": lambda *_, **__: fork([]),
        "torch.autocast": lambda device_type, *args, **kwargs: autocast("cpu", *args, **kwargs),
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        stack.enter_context(_Devices())
        yield
