"""Train a convolutional network under Lightning to step the demo's temperature forward on a grid.

    python examples/train_grid.py [DATASET]

docs/training.md says how to make the dataset. This needs PyTorch and Lightning.
"""

import sys

import lightning
import torch

import simshard

FEATURES = ["temperature", "diffusivity", "speed", "angle"]


class Stepper(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Sequential(
            torch.nn.Conv2d(len(FEATURES), 16, 5, padding="same"),
            torch.nn.GELU(),
            torch.nn.Conv2d(16, 1, 5, padding="same"),
        )

    def training_step(self, batch):
        now, later = batch.stack(FEATURES).float().unbind(dim=1)  # (item, channel, x, y)
        loss = torch.nn.functional.mse_loss(self.network(now), later[:, :1])
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def on_train_epoch_end(self):
        print(f"epoch {self.current_epoch}: loss {self.trainer.callback_metrics['loss']:.4f}")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.005)


def main(path="demo-grid", epochs=5):
    train = simshard.open_dataset(path)["train"]
    loader = train.loader(batch_size=8, features=FEATURES, window=2, gap=2, normalize=True)
    torch.manual_seed(0)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=epochs, limit_train_batches=10, **quiet).fit(Stepper(), loader)


if __name__ == "__main__":
    main(*sys.argv[1:2])
