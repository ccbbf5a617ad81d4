"""Trains a small transformer with DDP, and prints each step's loss and times as JSON.

It knows nothing of rocesw: the launcher adds that. With --irregular a step has one to three
passes, a pass may skip a layer, and an evaluation follows some steps, all at random.
"""

import argparse
import contextlib
import json
import random
import time

import torch
import torch.distributed as dist
from torch import nn

WORDS, WIDTH, LAYERS, BATCH, LENGTH = 512, 192, 3, 8, 64


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH)
                                    for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, words, skipped=None):
        state = self.embed(words)
        for number, layer in enumerate(self.layers):
            if number != skipped:
                state = layer(state)
        return self.head(state)


def loss_of(model, skipped=None):
    words = torch.randint(WORDS, (LENGTH, BATCH))
    return nn.functional.cross_entropy(model(words, skipped).flatten(0, 1),
                                       (words.flatten() + 1) % WORDS)


def evaluate(model):
    model.eval()
    with torch.no_grad():
        total = loss_of(model) + loss_of(model)
    dist.all_reduce(total)
    model.train()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--irregular", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    torch.manual_seed(options.seed + dist.get_rank())
    dice = random.Random(options.seed)
    model = nn.parallel.DistributedDataParallel(Model(), bucket_cap_mb=1,
                                                find_unused_parameters=options.irregular)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    steps = []
    for _ in range(options.steps):
        step = {"began_ns": time.time_ns(), "passes_ns": []}
        cpu_ns = time.process_time_ns()
        optimizer.zero_grad()
        for left in reversed(range(dice.randint(1, 3) if options.irregular else 1)):
            step["passes_ns"].append(time.time_ns())
            skips = options.irregular and dice.random() < 0.4
            with model.no_sync() if left else contextlib.nullcontext():
                loss = loss_of(model, dice.randrange(LAYERS) if skips else None)
                loss.backward()
        optimizer.step()
        if options.irregular and dice.random() < 0.25:
            evaluate(model)
        steps.append({**step, "loss": loss.item(), "ended_ns": time.time_ns(),
                      "cpu_ns": time.process_time_ns() - cpu_ns})
    dist.barrier()
    print(json.dumps({"torch": torch.__version__, "steps": steps}))
    dist.destroy_process_group()


main()
