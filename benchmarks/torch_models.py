"""The workloads as a PyTorch user would write them, with the settings that are fastest on a CPU."""

import torch
from torch import nn
from torch.nn import functional


class Recurrent(nn.Module):
    def __init__(self, recurrent, sparse):
        super().__init__()
        self.words, self.recurrent, self.head = nn.Embedding(20_000, 128, sparse=sparse), recurrent, nn.Linear(128, 2)

    def forward(self, ids):
        _, state = self.recurrent(self.words(ids))
        return self.head(torch.cat([state[0][-2], state[0][-1]], -1) if isinstance(state, tuple) else state[-1])


def normalised(before, after, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.path = nn.Sequential(normalised(before, after, stride), nn.ReLU(True), normalised(after, after))
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(before, after, 1, stride, bias=False)

    def forward(self, x):
        return functional.relu(self.path(x) + self.shortcut(x), True)


class Mean(nn.Module):
    def forward(self, x):
        return x.mean(1)


def adam(parameters):
    return torch.optim.Adam(parameters, eps=1e-7, fused=True)


def build(name):
    """The model, which gives logits, and its optimizer."""
    relu, optimizer = nn.ReLU(True), adam
    if name == "tabular":
        model = nn.Sequential(nn.Linear(30, 64), relu, nn.Linear(64, 64), relu, nn.Linear(64, 2))
    elif name == "mlp":
        hidden = [nn.Linear(784, 512), relu, nn.Dropout(0.2), nn.Linear(512, 512), relu, nn.Dropout(0.2)]
        model = nn.Sequential(*hidden, nn.Linear(512, 10))
    elif name == "convnet":
        features = [nn.Conv2d(1, 32, 3), relu, nn.MaxPool2d(2), nn.Conv2d(32, 64, 3), relu, nn.MaxPool2d(2)]
        model = nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.5), nn.Linear(1600, 10))
        optimizer = lambda parameters: torch.optim.Adadelta(parameters, 1.0, rho=0.95, eps=1e-7)
    elif name == "gru":
        model = Recurrent(nn.GRU(128, 128, batch_first=True), sparse=True)
        optimizer = lambda parameters: torch.optim.Adagrad(parameters, 0.01, initial_accumulator_value=0.1)
    elif name == "bilstm":
        model = Recurrent(nn.LSTM(128, 64, 2, batch_first=True, bidirectional=True), sparse=False)
    elif name == "resnet":
        blocks = [Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)]
        model = nn.Sequential(
            normalised(3, 16), relu, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
        )
        optimizer = lambda parameters: torch.optim.SGD(parameters, 0.01, momentum=0.9, fused=True)
    else:
        blocks = [nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True) for _ in range(2)]
        model = nn.Sequential(nn.Embedding(20_000, 64), *blocks, Mean(), nn.Linear(64, 2))
    model = model.to(memory_format=torch.channels_last)
    return model, optimizer(model.parameters())
