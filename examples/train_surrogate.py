"""Fit a small network to the demo's temperature, from place, time and the run's parameters.

    simshard demo
    python examples/train_surrogate.py [DATASET]

DATASET is a folder or a URL. This needs PyTorch.
"""

import sys

import torch

import simshard

PARAMETERS = ["diffusivity", "speed", "angle"]
PROBLEM = {"input_features": ["GridCoordinates", *PARAMETERS], "output_features": ["temperature"]}


def loss_of(model, batch):
    batch = batch.to("cpu", torch.float32)
    # Coordinates are (item, node), and keep their units. Parameters and times are (item, 1).
    place = [6 * (batch.inputs[name] - 0.5) for name in ("CoordinateX", "CoordinateY")]
    parameters = [batch.inputs[name] for name in PARAMETERS]
    columns = torch.broadcast_tensors(*place, *parameters, batch.times)
    predicted = model(torch.stack(columns, dim=-1))[..., 0]
    errors = (predicted - batch.outputs["temperature"][:, 0]) ** 2
    counts = batch.masks["temperature"][:, 0] & batch.valid[:, None]
    # With several ranks, a last batch may hold nothing valid, and its mean would be NaN.
    return errors[counts].sum() / counts.sum().clamp(min=1)


def main(path="simshard-demo/dataset", epochs=6):
    dataset = simshard.open_dataset(path)
    # An item is one time step of one run. Both splits are scaled as the training split is.
    options = {"problem": PROBLEM, "window": 1, "stride": 4, "normalize": True}
    train = dataset["train"].loader(batch_size=4, **options)
    test = dataset["test"].loader(batch_size=16, shuffle=False, **options)

    torch.manual_seed(0)
    linear, relu = torch.nn.Linear, torch.nn.ReLU()
    model = torch.nn.Sequential(linear(6, 32), relu, linear(32, 32), relu, linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        total = 0.0
        for batch in train:
            loss = loss_of(model, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        with torch.no_grad():
            held_out = sum(loss_of(model, batch).item() for batch in test) / len(test)
        print(f"epoch {epoch}: training loss {total / len(train):.3f}, test loss {held_out:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
