"""T5X's network, packing, loss and Adafactor in plain PyTorch. It works on whole packed rows."""

import itertools

import torch
from torch.nn import functional

# The least distance of each bucket that widens.
ENCODER_BORDERS = [8, 12, 16, 23, 32, 46, 64, 91]
DECODER_BORDERS = [16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]


def byte_ids(text, length):
    return [byte + 3 for byte in text.encode()][: length - 1] + [1]


def rows_of(pairs, lengths, packs=True):
    """Endlessly. A row is a list of examples."""
    row = []
    for count, pair in enumerate(itertools.cycle(pairs), 1):
        example = [byte_ids(text, length) for text, length in zip(pair, lengths, strict=True)]
        if any(sum(len(e[i]) for e in [*row, example]) > lengths[i] for i in (0, 1)):
            yield row
            row = []
        row.append(example)
        if not packs or count % max(lengths) == 0:
            yield row
            row = []


def bucket(back, is_causal):
    borders = DECODER_BORDERS if is_causal else ENCODER_BORDERS
    distance = max(back, 0) if is_causal else abs(back)
    wide = len(borders) - 1 + sum(distance >= border for border in borders)
    return min(distance, wide) if distance >= len(borders) else distance


def bias_of(table, length, is_causal):
    index = [
        [bucket(q - k, is_causal) + 16 * (k > q and not is_causal) for k in range(length)]
        for q in range(length)
    ]
    return table[torch.tensor(index)].permute(2, 0, 1)


def logits_of(weights, row, heads):
    def norm(name, x):
        return weights[name + ".weight"] * x / (x.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt()

    def dense(name, x):
        return x @ weights[name + ".weight"].T

    def attend(name, x, memory, bias):
        q, k, v = (
            dense(f"{name}.{part}", rows).unflatten(1, (heads, -1)).transpose(0, 1)
            for part, rows in zip("qkv", (x, memory, memory), strict=True)
        )
        return dense(name + ".o", ((q @ k.mT + bias).softmax(-1) @ v).transpose(0, 1).flatten(1))

    def stack(name, ids, segments, encoded=None, sources=None):
        is_causal = encoded is not None
        allowed = segments[:, None] == segments
        table = weights[f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        bias = bias_of(table, len(ids), is_causal) - 1e10 * ~(
            allowed.tril() if is_causal else allowed
        )
        x = weights["shared.weight"][ids]
        for layer in (f"{name}.block.{i}.layer" for i in range(2)):
            y = norm(f"{layer}.0.layer_norm", x)
            x = x + attend(f"{layer}.0.SelfAttention", y, y, bias)
            if is_causal:
                y, mask = norm(f"{layer}.1.layer_norm", x), segments[:, None] != sources
                x = x + attend(f"{layer}.1.EncDecAttention", y, encoded, -1e10 * mask)
            mlp = f"{layer}.{1 + is_causal}"
            y = norm(f"{mlp}.layer_norm", x)
            gate, up = (dense(f"{mlp}.DenseReluDense.wi_{i}", y) for i in (0, 1))
            x = x + dense(
                f"{mlp}.DenseReluDense.wo", functional.gelu(gate, approximate="tanh") * up
            )
        return norm(f"{name}.final_layer_norm", x)

    sources, targets = (
        torch.tensor([n for n, example in enumerate(row) for _ in example[side]]) for side in (0, 1)
    )
    encoded = stack("encoder", [token for inputs, _ in row for token in inputs], sources)
    shifted = [token for _, target in row for token in [0, *target[:-1]]]
    return dense("lm_head", stack("decoder", shifted, targets, encoded, sources))


def loss_of(weights, rows, heads, target_length, z_loss=0.0, smoothing=0.0, factor=None):
    losses = []
    for row in rows:
        logits = logits_of(weights, row, heads)
        labels = torch.tensor([token for _, target in row for token in target])
        wanted = torch.full_like(logits, smoothing / (logits.shape[1] - 1))
        wanted[range(len(labels)), labels] = 1 - smoothing
        each = (torch.xlogy(wanted, wanted) - wanted * logits.log_softmax(-1)).sum(-1)
        each = each + z_loss * logits.logsumexp(-1) ** 2
        losses += each.split([len(target) for _, target in row])
    if factor == "AVERAGE_PER_SEQUENCE":
        return sum(loss.mean() for loss in losses) / len(losses)
    named = {"NUM_REAL_TARGET_TOKENS": sum(map(len, losses))}
    named["NUM_TOTAL_TARGET_TOKENS"] = len(rows) * target_length
    return torch.cat(losses).sum() / named.get(factor, factor or 1)


def adafactor(weight, gradient, state, step, rate, least_side, decay):
    def rms(x):
        return x.pow(2).mean().sqrt()

    def track(name, new):
        beta = 1 - (step + 1) ** -0.8
        state[name] = beta * state.get(name, 0) + (1 - beta) * new
        return state[name]

    squares = gradient**2 + 1e-30
    if weight.dim() == 2 and min(weight.shape) >= least_side:
        rows, columns = track("rows", squares.mean(1)), track("columns", squares.mean(0))
        direction = gradient * (rows / rows.mean()).rsqrt()[:, None] * columns.rsqrt()
    else:
        direction = gradient * track("all", squares).rsqrt()
    direction = direction / rms(direction).clamp(min=1)
    return (1 - decay) * weight - rate * rms(weight).clamp(min=1e-3) * direction
