from __future__ import annotations

import numpy as np
import pytest
import torch

import tabby_grammar as tg

KINDS = [
    *(pytest.param(lambda a, t=t: a.astype(t), id=f"numpy-{t}") for t in ("float16", "float32", "float64")),
    pytest.param(np.asfortranarray, id="numpy-strided"),
    *(
        pytest.param(lambda a, t=t, d=device: torch.tensor(a).to(d, t), id=f"{device}-{t}", marks=marks)
        for t in (torch.float32, torch.float16, torch.bfloat16)
        for device, marks in (("cpu", ()), ("cuda", pytest.mark.gpu))
    ),
]


def as_numpy(logits) -> np.ndarray:
    return logits.copy() if isinstance(logits, np.ndarray) else logits.double().cpu().numpy().copy()


@pytest.mark.parametrize("rows", [None, [2, 0]])
@pytest.mark.parametrize("width", [70, 96, 130])
@pytest.mark.parametrize("convert", KINDS)
def test_masks_match_the_definition(convert, width, rows):
    random = np.random.default_rng(width)
    values = random.normal(size=(3, width)).astype(np.float32)
    values[:, ::7], values[:, 1::7] = np.nan, np.inf
    logits = convert(values)
    masks = random.integers(-(2**31), 2**31, (len(rows or values), 3), dtype=np.int32)
    expected = as_numpy(logits)
    for row, mask in zip(rows or range(3), masks.tolist(), strict=True):
        expected[row, [i for i in range(width) if i >= 96 or not mask[i >> 5] >> (i & 31) & 1]] = -np.inf

    tg.apply_masks(logits, torch.from_numpy(masks) if rows else masks, rows=rows)
    np.testing.assert_array_equal(as_numpy(logits), expected)


@pytest.mark.parametrize("convert", KINDS)
def test_one_row(convert):
    logits = convert(np.zeros(4, np.float32))
    tg.apply_masks(logits, np.array([0b0110], np.int32))
    assert as_numpy(logits).tolist() == [-np.inf, 0, 0, -np.inf]


@pytest.mark.parametrize(
    ("logits", "masks", "rows", "error", "message"),
    [
        (np.zeros((2, 32)), np.zeros((1, 1), np.int32), None, ValueError, "1 masks for 2 rows"),
        (np.zeros((2, 32)), np.zeros((1, 1), np.int32), [2], ValueError, "between 0 and 1"),
        (np.zeros((1, 1, 32)), np.zeros((1, 1), np.int32), None, ValueError, "dimensions"),
        (np.zeros(32), np.zeros(1, np.int64), None, TypeError, "int32"),
        (np.zeros(32, int), np.zeros(1, np.int32), None, TypeError, "floating point"),
    ],
)
def test_mistakes_are_named(logits, masks, rows, error, message):
    with pytest.raises(error, match=message):
        tg.apply_masks(logits, masks, rows=rows)
