"""Validation outputs are not cleared at the end of each of three epochs."""

import lightning
import torch
from parts import FIXED, QUIET_LIGHTNING, mlp


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = mlp(256, 1024, 1024)
        self.outputs = []

    def training_step(self, batch, index):
        return self.net(batch).pow(2).mean()

    def validation_step(self, batch, index):
        self.outputs.append(self.net(batch))  # here

    def on_validation_epoch_end(self):
        if FIXED:
            self.outputs.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


loaders = [torch.utils.data.DataLoader(torch.randn(rows, 256), 256) for rows in (2560, 1024)]
lightning.Trainer(max_epochs=3, **QUIET_LIGHTNING).fit(Model(), *loaders)
