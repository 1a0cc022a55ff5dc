"""A metric is kept with its graph, through which backward never runs."""

import lightning
import torch
from parts import FIXED, QUIET_LIGHTNING, mlp
from torch.nn.functional import mse_loss


class Surrogate(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = mlp(64, 64, 4096)
        self.history = []

    def training_step(self, batch, index):
        x, target = batch
        prediction = self.net(x)  # here
        error = mse_loss(prediction[:, :8], target[:, :8])
        self.history.append(error.item() if FIXED else error)
        return mse_loss(prediction, target)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


data = torch.utils.data.TensorDataset(torch.randn(2560, 64), torch.randn(2560, 4096))
trainer = lightning.Trainer(max_epochs=1, **QUIET_LIGHTNING)
trainer.fit(Surrogate(), torch.utils.data.DataLoader(data, 64))
