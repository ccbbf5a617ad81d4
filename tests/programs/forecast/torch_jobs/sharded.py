"""Trains with FSDP, and prints each step's loss and times as JSON."""

import json
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

WIDTH, LAYERS = 512, 3


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    torch.manual_seed(1)
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    model = nn.Sequential(*(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU())
                            for _ in range(LAYERS)))
    for module in *model, model:
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(dist.get_rank())
    steps = []
    for _ in range(int(sys.argv[1])):
        began_ns = time.time_ns()
        optimizer.zero_grad()
        loss = model(torch.randn(256, WIDTH)).square().mean()
        loss.backward()
        optimizer.step()
        steps.append({"began_ns": began_ns, "loss": loss.item(), "ended_ns": time.time_ns()})
    dist.barrier()
    print(json.dumps({"torch": torch.__version__, "steps": steps}))
    dist.destroy_process_group()


main()
