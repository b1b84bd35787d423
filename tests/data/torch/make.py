"""Export small PyTorch networks and record their outputs and gradients.

Run ``python tests/data/torch/make.py`` with torch and onnxscript installed. For each
network it writes one model per exporter and an archive that holds:

- ``input/<name>``: the inputs
- ``output``: the output
- ``seed``: a random array of the output's shape
- ``weight/<name>``: each parameter
- ``gradient/<name>``: its gradient of ``sum(seed * output)``
"""

import copy
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

HERE = Path(__file__).parent
ROWS = 5


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(6, 8)
        self.norm = nn.LayerNorm(8)
        self.up = nn.Linear(8, 12)
        self.down = nn.Linear(12, 8)
        self.batch_norm = nn.BatchNorm1d(8)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        h = functional.silu(self.stem(x))
        h = h + self.down(self.dropout(functional.gelu(self.up(self.norm(h)))))
        h = functional.gelu(self.batch_norm(h), approximate="tanh")
        return self.head(h).squeeze(-1)

    @staticmethod
    def example():
        return {"x": torch.randn(ROWS, 6)}


class Embedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(7, 3)
        self.hidden = nn.Linear(2 * 3 + 4, 8)
        self.activation = nn.PReLU()
        self.head = nn.Linear(8, 1)

    def forward(self, codes, numbers):
        h = torch.cat([self.table(codes).flatten(1), numbers], dim=1)
        return self.head(self.activation(self.hidden(h)))

    @staticmethod
    def example():
        return {"codes": torch.randint(7, (ROWS, 2)), "numbers": torch.randn(ROWS, 4)}


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(2, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 6, 3, padding=1, groups=2, padding_mode="reflect")
        self.third = nn.Conv1d(6, 4, 2, stride=2)
        self.head = nn.Linear(4 + 6, 3)

    def forward(self, x):
        h = functional.max_pool2d(self.norm(functional.relu(self.first(x))), 2)
        h = functional.avg_pool2d(functional.hardswish(self.second(h)), 2)
        pooled = functional.adaptive_avg_pool2d(h, 1).view(h.size(0), -1)
        h = functional.elu(self.third(h.flatten(2))).amax(dim=2)
        return self.head(torch.cat([h, pooled], dim=1))

    @staticmethod
    def example():
        return {"x": torch.randn(ROWS, 2, 8, 8)}


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(3, 8)
        self.position = nn.Parameter(torch.randn(4, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
        self.qkv = nn.Linear(8, 3 * 8)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        h = self.layer(self.stem(x) + self.position)
        rows, length, _ = h.shape
        q, k, v = (
            part.view(rows, length, 2, 4).transpose(1, 2)
            for part in self.qkv(h).chunk(3, dim=-1)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = h + mixed.transpose(1, 2).reshape(rows, length, 8)
        return self.head(h.mean(dim=1) + h[:, -1]).squeeze(1)

    @staticmethod
    def example():
        return {"x": torch.randn(ROWS, 4, 3)}


def build(network_class):
    """Return a network in which no two tensors are equal, and inputs for it."""
    torch.manual_seed(0)
    network = network_class().eval()
    with torch.no_grad():
        for tensor in network.state_dict().values():
            if tensor.is_floating_point():
                tensor += 0.2 * torch.rand_like(tensor) - 0.1
    return network, network_class.example()


def record(network, inputs, path):
    output = network(*inputs.values())
    seed = torch.randn_like(output)
    output.backward(seed)
    arrays = {"output": output, "seed": seed}
    arrays |= {f"input/{name}": x for name, x in inputs.items()}
    for name, parameter in network.named_parameters():
        arrays |= {f"weight/{name}": parameter, f"gradient/{name}": parameter.grad}
    np.savez_compressed(path, **{k: x.detach().numpy() for k, x in arrays.items()})


def export(network, inputs, path, *, dynamo, dynamic=True):
    options = {}
    if dynamic and dynamo:
        options["dynamic_shapes"] = [{0: torch.export.Dim("batch")}] * len(inputs)
    elif dynamic:
        options["dynamic_axes"] = {name: {0: "batch"} for name in inputs}
    torch.onnx.export(
        copy.deepcopy(network),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamo=dynamo,
        external_data=False,
        verbose=False,
        **options,
    )
    # Stack traces make up most of the file, and hold local paths.
    model = onnx.load(path)
    graph = model.graph
    values = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for item in [graph, *graph.node, *values]:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    onnx.save(model, path)


def main():
    for network_class in (Residual, Embedding, Convolutional, Transformer):
        name = network_class.__name__.lower()
        network, inputs = build(network_class)
        export(network, inputs, HERE / f"{name}_dynamo.onnx", dynamo=True)
        export(network, inputs, HERE / f"{name}_legacy.onnx", dynamo=False)
        if network_class in (Residual, Transformer):
            path = HERE / f"{name}_fixed_batch.onnx"
            export(network, inputs, path, dynamo=True, dynamic=False)
        record(network, inputs, HERE / f"{name}.npz")


if __name__ == "__main__":
    main()
