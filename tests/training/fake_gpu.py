"""A fake GPU that computes on the CPU. Its tensors cannot be mixed with host tensors or converted to NumPy.

It detects device placement errors, and does not test CUDA kernels, speed or memory.

`python -m tests.training.fake_gpu RECIPE` trains on it as `python -m parlour_training` would on a GPU. It patches torch
for the whole process, so no test imports it.
"""

from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from parlour_games.inference import model_loader, sampling
from parlour_training import learner
from parlour_training.__main__ import main

_setup_privateuseone_for_python_backend("card")
torch.card.get_amp_supported_dtype = lambda: [torch.bfloat16]
FAKE_GPU, HOST = torch.device("card", 0), torch.device("cpu")
aten = torch.ops.aten
COPY_OPS = {aten.copy_, aten._to_copy}
INDEXING_OPS = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
"""Operators that accept host index tensors, as on a real GPU."""


class FakeGpuTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, host_tensor):
        layout = {
            "strides": host_tensor.stride(),
            "storage_offset": host_tensor.storage_offset(),
            "dtype": host_tensor.dtype,
        }
        tensor = torch.Tensor._make_wrapper_subclass(cls, host_tensor.shape, device=FAKE_GPU, **layout)
        tensor.host_tensor = host_tensor
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return dispatch_op(op, *args, **kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.host_tensor.untyped_storage()

    def __reduce_ex__(self, protocol):
        return self.host_tensor.__reduce_ex__(protocol)


def unwrap_to_host(value):
    return value.host_tensor if isinstance(value, FakeGpuTensor) else HOST if isinstance(value, torch.device) else value


def dispatch_op(op, *args, **kwargs):
    kind = op.overloadpacket
    if kind is aten._copy_from:
        return dispatch_op(aten.copy_.default, args[1], args[0])
    checked = () if kind in COPY_OPS else (args[0], args[2:]) if kind in INDEXING_OPS else (args, kwargs)
    if any(isinstance(leaf, torch.Tensor) and leaf.device == HOST and leaf.dim() for leaf in tree_leaves(checked)):
        raise RuntimeError(f"{op} was given tensors of two devices.")
    returns_to_host = (kwargs.get("device") or args[0].device if kind in COPY_OPS else kwargs.get("device")) == HOST
    result = op(*tree_map(unwrap_to_host, args), **tree_map(unwrap_to_host, kwargs))
    if op._schema.is_mutable and result is not None:
        return kwargs.get("out", args[0])
    return result if returns_to_host else tree_map_only(torch.Tensor, FakeGpuTensor, result)


library = torch.library.Library("aten", "IMPL")
for op in aten.empty.memory_format, aten.empty_strided.default, aten._copy_from.default, aten.arange.start_step:
    library.impl(op, partial(dispatch_op, op), "PrivateUse1")

if __name__ == "__main__":
    model_loader.select_device = learner.select_device = lambda: FAKE_GPU
    sampling.ROWS_PER_CALL[FAKE_GPU.type] = sampling.ROWS_PER_CALL["cuda"]
    main()
