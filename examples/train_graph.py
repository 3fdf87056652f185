"""Train a graph network to predict the change of the demo's temperature over one time step.

    simshard demo
    python examples/train_graph.py [DATASET]

This needs PyTorch and torch_geometric.
"""

import sys

import torch
from torch_geometric.nn import MessagePassing

import simshard

FEATURES = ["temperature", "diffusivity", "speed", "angle"]


class MeshNetwork(MessagePassing):
    """Each edge passes on the difference between its ends, by a weight that is learnt."""

    def __init__(self):
        super().__init__(aggr="sum")
        linear = torch.nn.Linear
        self.weigh = torch.nn.Sequential(linear(5, 32), torch.nn.GELU(), linear(32, 1))

    def forward(self, x, pos, edge_index):
        return self.propagate(edge_index, x=x, pos=pos)

    def message(self, x_i, x_j, pos_i, pos_j):
        direction = torch.nn.functional.normalize(pos_j - pos_i)
        weight = self.weigh(torch.cat([x_i[:, 1:], direction], dim=1))
        return 10 * weight * (x_j - x_i)[:, :1]


def main(path="simshard-demo/dataset", epochs=5):
    train = simshard.open_dataset(path)["train"]
    options = {"window": 2, "stride": 7, "collate": "concat", "normalize": True}
    loader = train.loader(batch_size=4, features=FEATURES, **options)
    deviation = loader.difference_stats("temperature")["variance"] ** 0.5

    torch.manual_seed(0)
    model = MeshNetwork()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        total = 0.0
        for batch in loader:
            # x and y are (node, step, channel).
            graph = batch.to(torch.float32).to_pyg(x=FEATURES, y=["temperature"])
            predicted = model(graph.x[:, 0], graph.pos, graph.edge_index)
            change = (graph.y[:, 1] - graph.y[:, 0]) / deviation
            loss = torch.nn.functional.mse_loss(predicted, change)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
