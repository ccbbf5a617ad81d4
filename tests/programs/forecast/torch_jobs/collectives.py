"""Calls each collective that this release's gloo has, between barriers, and prints when."""

import json
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
group = dist.new_group([0, 2, 3])
N = 100_003


def ones(count=N, dtype=torch.float32):
    return torch.ones(count, dtype=dtype)


def each():
    return [ones() for _ in range(ranks)]


def shift():
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, ones(), (rank + 1) % ranks),
                                        dist.P2POp(dist.irecv, ones(), (rank - 1) % ranks)]):
        work.wait()


def uneven_all_to_all():
    sent = [1000 * (rank + 2 * peer) for peer in range(ranks)]
    received = [1000 * (peer + 2 * rank) for peer in range(ranks)]
    dist.all_to_all_single(torch.ones(sum(received), 3), torch.ones(sum(sent), 3), received, sent)


def loop():
    """What a script does that averages its own gradients."""
    time.sleep(0.05)
    dist.all_reduce(ones())
    time.sleep(0.05)
    dist.all_gather(each(), ones())


CASES = {
    "all_reduce": lambda: dist.all_reduce(ones()),
    "all_reduce of one": lambda: dist.all_reduce(ones(1)),
    "all_reduce of many segments": lambda: dist.all_reduce(ones(1_200_001, torch.float64)),
    "all_reduce in a group": lambda: rank != 1 and dist.all_reduce(ones(), group=group),
    "all_reduce, asynchronous": lambda: dist.all_reduce(ones(), async_op=True).wait(),
    "all_reduce_coalesced": lambda: dist.all_reduce_coalesced(each()),
    "broadcast": lambda: dist.broadcast(ones(), 1),
    "broadcast in a group": lambda: rank != 1 and dist.broadcast(ones(), 3, group=group),
    "reduce": lambda: dist.reduce(ones(), 2),
    "all_gather": lambda: dist.all_gather(each(), ones()),
    "all_gather_object": lambda: dist.all_gather_object([None] * ranks, "x" * 5000 * (rank + 1)),
    "gather": lambda: dist.gather(ones(), each() if rank == 3 else None, 3),
    "scatter": lambda: dist.scatter(ones(), each() if rank == 1 else None, 1),
    "all_to_all_single": lambda: dist.all_to_all_single(ones(ranks * N), ones(ranks * N)),
    "all_to_all_single, uneven": uneven_all_to_all,
    "send": lambda: (rank == 0 and dist.send(ones(), 2, tag=1 << 24),
                     rank == 2 and dist.recv(ones(), 0, tag=1 << 24)),
    "batch_isend_irecv": shift,
    "all_to_all": lambda: dist.all_to_all(each(), each()),
    "all_gather_into_tensor": lambda: dist.all_gather_into_tensor(ones(ranks * N), ones()),
    "reduce_scatter": lambda: dist.reduce_scatter(ones(), each()),
    "reduce_scatter_tensor": lambda: dist.reduce_scatter_tensor(ones(), ones(ranks * N)),
}

began = {}
dist.all_to_all_single(ones(ranks), ones(ranks))  # so that all addresses are asked for
time.sleep(1)
for name, case in [*CASES.items(), *((f"loop {n}", loop) for n in range(6))]:
    dist.barrier()
    began[name] = time.time_ns()
    try:
        case()
    except RuntimeError as error:
        assert "support" in str(error), error
        del began[name]
dist.barrier()
print(json.dumps(began))
dist.destroy_process_group()
