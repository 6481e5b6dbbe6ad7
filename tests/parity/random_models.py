"""Draws a composed model, as gin text and as a function in PyTorch."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial, reduce

import torch
from mixing import attend, fractional_mix
from torch.nn import functional

ACTIVATIONS = {
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
MERGES = {"add": torch.add, "multiply": torch.mul, "concat": lambda a, b: torch.cat([a, b], 1)}
ROW_LAYERS = ["Dense", "Activation", "FeedForward", "GatedFeedForward", "LayerNorm", "RMSNorm"]
TOKEN_LAYERS = ["Attention", "LearnedPositions", "SinusoidalPositions", "Dropout"]
MIXERS = ["Fourier", "FractionalFourier", "LinearMixing", "RandomMixing"]
HOLDERS = ["Serial", "Residual", "Repeat", "Parallel"]


@dataclass
class Layer:
    kind: str
    reference: str
    width: int
    apply: object  # (path, x) -> y


def snake_case(kind):
    return re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", kind).lower()


def with_paths(layers, outer):
    seen = Counter()
    for layer in layers:
        count = seen[layer.kind]
        seen[layer.kind] += 1
        yield layer, f"{outer}.{snake_case(layer.kind)}" + f"_{count}" * (count > 0)


def in_turn(layers, outer, x):
    for layer, path in with_paths(layers, outer):
        x = layer.apply(path, x)
    return x


def angles_of(length, width):
    rates = 1e4 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    return torch.arange(length)[:, None] * rates


def rotated(x):
    angles, (a, b) = angles_of(*x.shape[-2:]), x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


class RandomModel:
    """Set `weights` before `encode`. Each draw_* returns settings, a width and a function."""

    def __init__(self, seed, pools=True, causal=False, dropout=0, aligned=False):
        self.aligned = aligned  # with sizes at which a GPU joins products and has flash attention
        self.rng, self.lines, self.scopes = random.Random(seed), [], 0
        self.causal_share, self.dropout, self.weights, self.real = causal or 0.3, dropout, {}, 0
        self.kinds = ROW_LAYERS + TOKEN_LAYERS + MIXERS * (not causal and self.rng.random() < 0.5)
        width = self.rng.choice([24, 32, 64] if aligned else [6, 12, 17, 20])
        self.layers = [Layer("Embedding", "@Embedding()", width, self.embed)]
        self.layers += self.draw_list(width, depth=3, count=3, keeps=not pools)
        if pools:
            self.layers.append(self.draw("Pooling", self.layers[-1].width, 0, True))
            self.kinds = ROW_LAYERS
            self.layers += self.draw_list(self.layers[-1].width, 1, self.rng.randrange(2), False)
        elif not causal:
            self.causal_share = 0  # a masked LM must see ahead somewhere
            self.layers.append(self.draw("Attention", width, 0, True))
        self.lines += ["train.model = @Serial()", f"Serial.layers = {self.listed(self.layers)}"]
        self.text = "\n".join([*self.lines, f"Embedding.hidden_size = {width}\n"])

    def encode(self, ids):
        self.real = sum(token != 0 for token in ids)
        return in_turn(self.layers, "encoder", ids)

    def embed(self, path, ids):
        return self.weights[f"{path}.weight"][ids]

    def dense(self, path, x):
        return functional.linear(
            x, self.weights[f"{path}.weight"], self.weights.get(f"{path}.bias")
        )

    def listed(self, layers):
        return f"[{', '.join(layer.reference for layer in layers)}]"

    def draw(self, kind, width, depth, keeps):
        """Settings are always written out, since a scope inherits those of the scopes around it."""
        self.scopes += 1
        name = f"s{self.scopes}/{kind}"
        settings, width, apply = getattr(self, f"draw_{snake_case(kind)}")(width, depth, keeps)
        self.lines += [f"{name}.{key} = {value}" for key, value in settings.items()]
        return Layer(kind, f"@{name}()", width, apply)

    def draw_any(self, width, depth, keeps):
        kinds = HOLDERS if depth and self.rng.random() < 0.5 else self.kinds
        return self.draw(self.rng.choice(kinds), width, depth - 1, keeps)

    def draw_list(self, width, depth, count, keeps):
        layers = []
        for _ in range(count):
            layers.append(self.draw_any(layers[-1].width if layers else width, depth, keeps))
        return layers

    def draw_serial(self, width, depth, keeps):
        layers = self.draw_list(width, depth, self.rng.randrange(3), keeps)
        width = layers[-1].width if layers else width
        return {"layers": self.listed(layers)}, width, partial(in_turn, layers)

    def draw_residual(self, width, depth, _):
        settings, _, inner = self.draw_serial(width, depth, True)
        return settings, width, lambda path, x: x + inner(path, x)

    def draw_repeat(self, width, depth, _):
        settings, _, inner = self.draw_serial(width, depth, True)
        times, shares = self.rng.choice([0, 1, 2, 2]), self.rng.random() < 0.5

        def apply(path, x):
            for turn in range(times):
                x = inner(path if shares else f"{path}.{turn}", x)
            return x

        return settings | {"times": times, "share_weights": shares}, width, apply

    def draw_parallel(self, width, depth, keeps):
        merge = self.rng.choice(list(MERGES)[: 2 if keeps else 3])
        count = self.rng.randint(1, 3)
        layers = [self.draw_any(width, depth, merge != "concat") for _ in range(count)]

        def apply(outer, x):
            return reduce(MERGES[merge], [it.apply(at, x) for it, at in with_paths(layers, outer)])

        width = sum(layer.width for layer in layers) if merge == "concat" else width
        return {"layers": self.listed(layers), "merge": repr(merge)}, width, apply

    def draw_activation(self, width, *_):
        name = self.rng.choice(list(ACTIVATIONS))
        return {"activation": repr(name)}, width, lambda _, x: ACTIVATIONS[name](x)

    def draw_dense(self, width, _, keeps):
        width = width if keeps else self.rng.choice([8, 32, 16] if self.aligned else [1, 5, 16])
        settings, _, activate = self.draw_activation(width)
        settings |= {"units": width, "use_bias": self.rng.random() < 0.5}
        return settings, width, lambda path, x: activate(path, self.dense(path, x))

    def draw_feed_forward(self, width, *_, is_gated=False):
        settings, _, activate = self.draw_activation(width)

        def apply(path, x):
            up = self.dense(f"{path}.up", x)
            x = (
                activate(path, self.dense(f"{path}.gate", x)) * up
                if is_gated
                else activate(path, up)
            )
            return self.dense(f"{path}.down", x)

        return (
            settings | {"intermediate_size": self.rng.choice([8, 40] if self.aligned else [1, 9])},
            width,
            apply,
        )

    def draw_gated_feed_forward(self, width, *_):
        return self.draw_feed_forward(width, is_gated=True)

    def draw_layer_norm(self, width, *_):
        def apply(path, x):
            gain, shift = self.weights[f"{path}.weight"], self.weights[f"{path}.bias"]
            return functional.layer_norm(x, [width], gain, shift, 0.01)

        return {"epsilon": 0.01}, width, apply

    def draw_rms_norm(self, width, *_):
        def apply(path, x):
            return functional.rms_norm(x, [width], self.weights[f"{path}.weight"], 0.01)

        return {"epsilon": 0.01}, width, apply

    def draw_dropout(self, width, *_):
        return {"rate": self.dropout}, width, lambda _, x: x

    def draw_attention(self, width, *_):
        heads = self.rng.choice([count for count in (1, 2, 3) if width % count == 0])
        causal = self.rng.random() < self.causal_share
        rotates = width // heads % 2 == 0 and self.rng.random() < 0.5

        def apply(path, x):
            def project(name, x):
                return self.dense(f"{path}.{name}", x)

            turn = rotated if rotates else torch.clone
            return project("output", attend(x, project, heads, self.real, causal, turn))

        settings = {"num_heads": heads, "causal": causal, "dropout": self.dropout}
        return settings | {"positions": "@RotaryPositions()" if rotates else None}, width, apply

    def draw_learned_positions(self, width, *_):
        return {}, width, lambda path, x: x + self.weights[f"{path}.weight"][: len(x)]

    def draw_sinusoidal_positions(self, width, *_):
        def apply(_, x):
            angles = angles_of(len(x), width)
            return x + torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :width]

        return {}, width, apply

    def draw_fourier(self, width, *_):
        return {}, width, lambda _, x: torch.fft.fft2(x).real

    def draw_fractional_fourier(self, width, *_):
        def apply(path, x):
            return fractional_mix(x, self.weights.get(f"{path}.order", 0.7))

        return {"order": 0.7, "trainable": self.rng.random() < 0.5}, width, apply

    def draw_linear_mixing(self, width, *_):
        def apply(path, x):
            down, across = (self.weights[f"{path}.{n}_matrix"] for n in ("sequence", "hidden"))
            return down @ x @ across

        return {}, width, apply

    draw_random_mixing = draw_linear_mixing

    def draw_pooling(self, width, *_):
        kind = self.rng.choice(["first", "last", "mean"])

        def apply(_, x):
            x = x[: self.real]
            return {"first": x[:1], "last": x[-1:], "mean": x.mean(0, keepdim=True)}[kind]

        return {"kind": repr(kind)}, width, apply
