"""ResNet-18 (He et al., 2016) in PyTorch, with the names of timm's checkpoint."""

import torch
from safetensors.torch import load_file
from torch import nn

from benchmarks.published import resnet_weights


class Block(nn.Module):
    def __init__(self, n_in, n_out):
        super().__init__()
        self.conv1 = nn.Conv2d(n_in, n_out, 3, n_out // n_in, 1, bias=False)
        self.conv2 = nn.Conv2d(n_out, n_out, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(n_out), nn.BatchNorm2d(n_out)
        self.downsample = nn.Sequential()
        if n_in != n_out:
            self.downsample.append(nn.Conv2d(n_in, n_out, 1, 2, bias=False))
            self.downsample.append(nn.BatchNorm2d(n_out))

    def forward(self, x):
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (self.downsample(x) + change).relu()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for i, (n_in, n) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)]):
            self.add_module(f"layer{i + 1}", nn.Sequential(Block(n_in, n), Block(n, n)))
        self.fc = nn.Linear(512, 1000)
        self.load_state_dict(load_file(resnet_weights()))
        self.eval()

    def features(self, x):
        x = torch.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3))

    def forward(self, x):
        return self.fc(self.features(x))
