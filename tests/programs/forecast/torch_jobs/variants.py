"""Trains small models in each of DDP's manners. Prints when each had settled, and its losses."""

import copy
import json
import pickle
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

WIDTH, WARM_STEPS, STEPS = 256, 4, 7
CURRENT = not torch.__version__.startswith("1.")


class Model(nn.Module):
    def __init__(self, normed=False, checkpointed=False):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(6))
        self.norm = nn.BatchNorm1d(WIDTH) if normed else nn.Identity()
        self.checkpointed = checkpointed

    def forward(self, state, skipped=()):
        for number, layer in enumerate(self.layers):
            if number and self.checkpointed:
                state = checkpoint(layer, state, use_reentrant=True).tanh()
            elif number not in skipped:
                state = layer(state).tanh()
        return {"state": self.norm(state)}


def ddp(model=None, cap=0.4, **options):
    return DistributedDataParallel(Model() if model is None else model, bucket_cap_mb=cap,
                                   **options)


def loss_of(model, **keywords):
    return (model(torch.randn(32, WIDTH), **keywords)["state"] - 1).square().mean()


def plain(model, _):
    loss = loss_of(model)
    loss.backward()
    return loss


def accumulating(model, step):
    for _ in range(step % 3):
        with model.no_sync():
            plain(model, step)
    return plain(model, step)


def evaluating(model, step):
    if step % 2:
        model.eval()
        with torch.no_grad():
            loss_of(model)
        model.train()
    return plain(model, step)


def skipping(model, step):
    loss = loss_of(model, skipped=[(), (0, 1, 2), (4, 5)][step % 3])
    loss.backward()
    return loss


def averaging(model, step):
    loss = plain(model, step)
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
    return loss


def hooked():
    model = ddp()
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    return model


def built_in_hook():
    model = ddp()
    model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    return model


def frozen():
    model = Model()
    model.layers[2].requires_grad_(False)
    return ddp(model)


def copied():
    model = ddp()
    plain(model, 0)
    return pickle.loads(pickle.dumps(copy.deepcopy(model)))


def sharded():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    model, mesh = Model(), init_device_mesh("cpu", (dist.get_world_size(),))
    for part in (*model.layers, model):
        fully_shard(part, mesh=mesh)
    return model


CASES = {
    "plain": (ddp, plain),
    "no_sync": (ddp, accumulating),
    "evaluation": (ddp, evaluating),
    "unused parameters": (lambda: ddp(find_unused_parameters=True), skipping),
    "static graph": (lambda: ddp(static_graph=True), plain),
    "bucket views": (lambda: ddp(gradient_as_bucket_view=True), plain),
    "buffers": (lambda: ddp(Model(normed=True)), plain),
    "checkpoints": (lambda: ddp(Model(checkpointed=True)), plain),
    "frozen layer": (frozen, plain),
    "copied": (copied, plain),
    "hook": (hooked, plain),
    "built-in hook": (built_in_hook, plain),
    "no DDP": (Model, averaging),
}
if CURRENT:
    CASES.update({
        "compiled": (lambda: torch.compile(ddp(cap=1), backend="aot_eager"), plain),
        "compiled inside": (lambda: ddp(torch.compile(Model(), backend="aot_eager"), 1), plain),
        "FSDP": (sharded, plain)})

dist.init_process_group("gloo")
results = {}
for name, (make, train) in CASES.items():
    torch.manual_seed(dist.get_rank())
    model = make()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    result = results[name] = {"losses": []}
    for step in range(STEPS):
        dist.barrier()
        if step == WARM_STEPS:
            result["from_ns"] = time.time_ns()
        optimizer.zero_grad()
        result["losses"].append(train(model, step).item())
        optimizer.step()
    result["until_ns"] = time.time_ns()
    dist.barrier()
print(json.dumps(results))
dist.destroy_process_group()
