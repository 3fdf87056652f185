"""Train a network on random points of the demo's last time step, and evaluate it on all of them.

    python examples/train_points.py [DATASET]

docs/training.md says how to make the dataset. This needs PyTorch.
"""

import sys

import torch

import simshard

PARAMETERS = ["diffusivity", "speed", "angle"]


class PointNetwork(torch.nn.Module):
    """Predicts at each point from its own inputs, and from a summary of all the item's points."""

    def __init__(self):
        super().__init__()
        linear, gelu = torch.nn.Linear, torch.nn.GELU()
        self.encoder = torch.nn.Sequential(linear(2 + len(PARAMETERS), 64), gelu)
        self.decoder = torch.nn.Sequential(linear(128, 64), gelu, linear(64, 1))

    def forward(self, points, parameters):
        codes = self.encoder(torch.cat([8 * (points - 0.5), parameters], dim=-1))
        summary = codes.mean(dim=1, keepdim=True).expand_as(codes)
        return self.decoder(torch.cat([codes, summary], dim=-1))[..., 0]


def squared_errors(model, batch):
    batch = batch.to(torch.float32)
    inputs = batch.stack(["points", *PARAMETERS])  # (item, point, channel)
    errors = (model(inputs[..., :2], inputs[..., 2:]) - batch["temperature"]) ** 2
    return errors[batch.masks["temperature"]]


def main(path="demo-cloud", epochs=30):
    dataset = simshard.open_dataset(path)
    options = {"features": ["temperature", *PARAMETERS], "points": 256, "normalize": True}
    train = dataset["train"].loader(batch_size=4, **options)
    test = dataset["test"].loader(pieces=True, shuffle=False, **options)

    torch.manual_seed(0)
    model = PointNetwork()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        total = 0.0
        for batch in train:
            loss = squared_errors(model, batch).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(train):.4f}")
    with torch.no_grad():
        errors = torch.cat([squared_errors(model, batch) for batch in test])
    print(f"mean squared error at all {len(errors):,} test points: {errors.mean():.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
