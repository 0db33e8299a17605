import lightning


class Hooked(lightning.LightningModule):
    def __init__(self, target):
        super().__init__()
        self.target = target

    def validation_step(self, batch):
        self.target()
