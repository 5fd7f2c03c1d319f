"""The calling convention of timm's `NativeScaler`, over a real `GradScaler`."""

import torch


class NativeScaler:
    def __init__(self, device):
        self.scaler = torch.amp.GradScaler(device)

    def __call__(self, loss, optimizer, clip_grad=None, *, parameters=None, need_update=True):
        self.scaler.scale(loss).backward()
        if not need_update:
            return
        if clip_grad is not None:
            self.scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, clip_grad)
        self.scaler.step(optimizer)
        self.scaler.update()
