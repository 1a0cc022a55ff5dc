"""Trains models so small that the host's work for each operator is all of the time.

It builds the models named as arguments. turns.py then asks it for steps of them.
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from turns import serve

WIDTH, HEADS, TOKENS, CLASSES = 32, 4, 16, 256

Loss = Callable[[Tensor], Tensor]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        states = [x[:, 0]]
        for token in x.unbind(1):
            states.append(self.cell(token, states[-1]))
        return torch.stack(states[1:], 1)


def convolution() -> nn.Module:
    return Residual(nn.Conv1d(TOKENS, TOKENS, 3, padding=1), nn.BatchNorm1d(TOKENS), nn.ReLU())


def stacked(layer: Callable[[], nn.Module], count: int) -> tuple[nn.Module, Loss]:
    model = nn.Sequential(
        nn.Embedding(CLASSES, WIDTH), *(layer() for _ in range(count)), nn.Linear(WIDTH, CLASSES)
    )
    return model, lambda tokens: functional.cross_entropy(model(tokens)[0], tokens[0])


def llama() -> tuple[nn.Module, Loss]:
    from transformers import LlamaConfig, LlamaForCausalLM

    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=CLASSES,
            hidden_size=WIDTH,
            intermediate_size=2 * WIDTH,
            num_hidden_layers=8,
            num_attention_heads=HEADS,
            use_cache=False,
        )
    )
    return model, lambda tokens: model(tokens, labels=tokens).loss


def encoder_layer() -> nn.Module:
    return nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, batch_first=True)


MODELS: dict[str, Callable[[], tuple[nn.Module, Loss]]] = {
    "llama": llama,
    "encoder": lambda: stacked(encoder_layer, 8),
    "convnet": lambda: stacked(convolution, 24),
    "recurrent": lambda: stacked(Recurrent, 4),
}


def stepper(model: nn.Module, loss: Loss) -> Callable[[], None]:
    tokens = torch.randint(CLASSES, (1, TOKENS))
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        loss(tokens).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


torch.set_num_threads(1)
built = {name: MODELS[name]() for name in sys.argv[1:]}
serve(lambda name: stepper(*built[name]))
