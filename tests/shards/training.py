"""Trains a tiny model on samples. As a program, it is one rank of two."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import arrowtok

VOCAB, LENGTH, WIDTH, BATCH = 32, 16, 8, 8


class Model(torch.nn.Module):
    """Attention stays within a document, which it knows by the positions."""

    def __init__(self):
        super().__init__()
        self.tokens = torch.nn.Embedding(VOCAB, WIDTH)
        self.positions = torch.nn.Embedding(LENGTH, WIDTH)
        self.head = torch.nn.Linear(WIDTH, VOCAB)

    def forward(self, input_ids, position_ids, labels):
        states = self.tokens(input_ids) + self.positions(position_ids)
        documents = (position_ids == 0).cumsum(1)
        mask = (documents[:, :, None] == documents[:, None]).tril()
        states = states + torch.nn.functional.scaled_dot_product_attention(*[states] * 3, mask)
        logits = self.head(states)[:, :-1].flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, labels[:, 1:].flatten(), reduction="sum")


def train(output, stop, state=None, rank=0, world_size=1):
    """Returns the state after `stop` steps, with the loss of each."""
    torch.manual_seed(0)
    model, losses = Model().double(), []
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    if state:
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        losses = list(state["losses"])
    parallel = torch.nn.parallel.DistributedDataParallel(model) if world_size > 1 else model
    samples = arrowtok.read(output).samples(LENGTH)
    while len(losses) < stop:
        epoch, step = divmod(len(losses), len(samples) // BATCH)
        batches = arrowtok.BatchSampler(
            len(samples), BATCH, epoch=epoch, start_step=step, rank=rank, world_size=world_size
        )
        loader = DataLoader(samples, batch_sampler=batches)
        for _, batch in zip(range(stop - len(losses)), loader, strict=False):
            loss = parallel(**batch)
            totals = torch.stack([loss.detach(), (batch["labels"] != -100).sum()])
            if world_size > 1:
                dist.all_reduce(totals)
            optimizer.zero_grad()
            (loss * world_size / totals[1]).backward()
            optimizer.step()
            losses.append(float(totals[0] / totals[1]))
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "losses": losses}


if __name__ == "__main__":
    output, stop, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    store = Path("rendezvous").absolute().as_uri()
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    torch.save(train(output, stop, rank=rank, world_size=2), f"rank-{rank}.pt")
    dist.destroy_process_group()
