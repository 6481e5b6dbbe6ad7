"""The mixers written plainly in PyTorch, from their papers."""

import torch


def fractional_matrix(size, order):
    """Candan, Kutay and Ozaktas's, times the root of its size."""
    unit = torch.eye(size, dtype=torch.float64)
    angles = 2 * torch.pi * torch.arange(size, dtype=torch.float64) / size
    commuting = torch.diag(2 * angles.cos()) + unit.roll(1, 0) + unit.roll(-1, 0)
    mirrored, matrix = unit.flip(0).roll(1, 0), 0
    families = [(unit + mirrored)[: size // 2 + 1], (unit - mirrored)[1 : (size + 1) // 2]]
    for parity, family in enumerate(families):
        family = torch.nn.functional.normalize(family)
        vectors = family.T @ torch.linalg.eigh(family @ commuting @ family.T)[1].flip(1)
        numbers = 2 * torch.arange(len(family), dtype=torch.float64) + parity
        matrix += (vectors * torch.exp(-0.5j * torch.pi * order * numbers)) @ (vectors.T + 0j)
    return size**0.5 * matrix


def fractional_mix(x, order):
    length, width = x.shape[-2:]
    return (fractional_matrix(length, order) @ (x + 0j) @ fractional_matrix(width, order)).real


def attend(x, project, heads, real, causal=False, turn=lambda x: x):
    """One example, whose first `real` rows are not padding."""
    q, k, v = (
        project(name, x).unflatten(1, (heads, -1)).transpose(0, 1)
        for name in ("query", "key", "value")
    )
    mixed = torch.nn.functional.scaled_dot_product_attention(
        turn(q), turn(k)[:, :real], v[:, :real], is_causal=causal
    )
    return mixed.transpose(0, 1).flatten(1)
