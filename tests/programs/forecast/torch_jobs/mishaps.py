"""One rank, which calls rocesw.enable() itself and meets the mishap that its argument names."""

import os
import sys
import threading

import torch
import torch.distributed as dist

import rocesw


def train():
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    for _ in range(15):
        model(torch.randn(4, 8)).sum().backward()
        dist.all_reduce(model.module.weight.grad)
    return model.module.weight.grad.tolist()


def broken(*_):
    raise ZeroDivisionError("on purpose")


def fault():
    rocesw._forecaster.Forecaster.plan = broken
    assert train() == expected


def own_error():
    try:
        torch.ones(2, requires_grad=True).backward()
    except RuntimeError as error:
        assert "scalar outputs" in str(error)
    else:
        raise AssertionError
    assert train() == expected


def new_group():
    first = rocesw._observer.session
    dist.destroy_process_group()
    torch.ones(1, requires_grad=True).backward()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    assert train() == expected
    assert rocesw._observer.session not in (None, first)


def fork():
    """A data loader's worker shares its parent's connection to the store, and must not use it."""
    if not os.fork():
        torch.ones(1, requires_grad=True).backward()
        os._exit(rocesw._observer.session is not None or threading.active_count() > 1)
    assert os.wait()[1] == 0
    assert train() == expected


def python_group():
    """C++ must not take a wrapper for an override, and call it without end."""
    class Group(dist.ProcessGroup):
        def getBackendName(self):
            return "nothing"

    try:
        Group(0, 1).allreduce([torch.ones(1)], dist.AllreduceOptions())
    except RecursionError:
        raise
    except RuntimeError as error:
        assert "recursion" not in str(error).lower()
    else:
        raise AssertionError


def scripting():
    model = torch.jit.script(torch.nn.Linear(2, 2))
    assert model(torch.ones(2)).shape == (2,)

    @torch.jit.script
    def backward(loss: torch.Tensor):
        torch.autograd.backward([loss])

    leaf = torch.ones(1, requires_grad=True)
    backward(3 * leaf)
    assert leaf.grad.item() == 3


def disabled():
    rocesw.disable()
    assert train() == expected and rocesw._observer.session is None


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
expected = train()
assert rocesw.enable(job="mishaps")
assert train() == expected and rocesw._observer.session is not None
for name in sys.argv[1:]:
    globals()[name]()
    assert rocesw.enable(job="mishaps")
    assert name == "fault" or train() == expected
    print(name, flush=True)
dist.destroy_process_group()
