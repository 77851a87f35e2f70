"""DINO with Möbius views on Lightning. Only the transform's name differs from a stock Lightly script.

python examples/dino_mobius.py path/to/images
"""

import argparse

import pytorch_lightning as pl
import timm
import torch
from lightly.data import LightlyDataset
from lightly.loss import DINOLoss
from lightly.models.modules import DINOProjectionHead
from lightly.models.utils import update_momentum
from lightly.utils.scheduler import cosine_schedule

from mmcanon.ssl import MobiusDINOTransform


def network():
    vit = timm.create_model("vit_tiny_patch16_224", num_classes=0, dynamic_img_size=True, dynamic_img_pad=True)
    return torch.nn.Sequential(vit, DINOProjectionHead(vit.num_features, 512, 64, 2048, freeze_last_layer=1))


class DINO(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = network(), network().requires_grad_(False)
        self.teacher.load_state_dict(self.student.state_dict())
        self.criterion = DINOLoss(output_dim=2048)

    def training_step(self, batch):
        momentum = cosine_schedule(self.global_step, self.trainer.estimated_stepping_batches, 0.996, 1)
        update_momentum(self.student, self.teacher, momentum)
        views = batch[0]
        targets = [self.teacher(view) for view in views[:2]]
        loss = self.criterion(targets, [self.student(view) for view in views], epoch=self.current_epoch)
        self.log("loss", loss, prog_bar=True, on_step=False, on_epoch=True, batch_size=len(views[0]))
        return loss

    def on_after_backward(self):
        self.student[1].cancel_last_layer_gradients(self.current_epoch)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.student.parameters(), lr=1e-4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--size", type=int, default=96)
    arguments = parser.parse_args()

    transform = MobiusDINOTransform(arguments.size, local_crop_size=arguments.size // 2, mobius_prob=0.4)
    images = LightlyDataset(arguments.folder, transform=transform)
    trainer = pl.Trainer(max_epochs=arguments.epochs, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(DINO(), torch.utils.data.DataLoader(images, batch_size=32, shuffle=True))
    print(f"epoch {trainer.current_epoch}: loss {trainer.callback_metrics['loss']:.4f}")
