"""Softmax, layer norm and an autotuned matrix product with over 48 KiB of shared memory."""
# needs: torch
# devices: cpu gpu

import torch
import triton
import triton.language as tl


@triton.jit
def compute_softmax(output: tl.tensor, source: tl.tensor, row_count: int, column_count: int, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    mask = columns < column_count
    for row in tl.range(tl.program_id(0), row_count, tl.num_programs(0), num_stages=2):
        values = tl.load(source + row * column_count + columns, mask, -float("inf"))
        powers = tl.exp(values - tl.max(values, 0))
        tl.store(output + row * column_count + columns, powers / tl.sum(powers, 0), mask)


@triton.jit
def normalize_rows(output: tl.tensor, source: tl.tensor, column_count: int, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    mask, offsets = columns < column_count, tl.program_id(0) * column_count + columns
    values = tl.load(source + offsets, mask, 0.0)
    centered = tl.where(mask, values - tl.sum(values, 0) / column_count, 0.0)
    variance = tl.sum(centered * centered, 0) / column_count
    tl.store(output + offsets, centered / tl.sqrt(variance + 1e-5), mask)


CONFIGS = [triton.Config({"TILE": tile, "STEP": 64}, num_stages=3) for tile in (64, 128)]


@triton.autotune(CONFIGS, key=["side"])
@triton.jit
def multiply_matrices(product: tl.tensor, left: tl.tensor, right: tl.tensor, side: int, TILE: tl.constexpr, STEP: tl.constexpr) -> None:
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, side, STEP):
        inner = start + tl.arange(0, STEP)
        total = tl.dot(tl.load(left + rows * side + inner[None, :]), tl.load(right + inner[:, None] * side + columns), total)
    tl.store(product + rows * side + columns, total)


torch.manual_seed(0)
source = torch.randn(37, 200)
output = torch.empty(source.shape, device="cuda")
compute_softmax[(8,)](output, source.cuda(), 37, 200, BLOCK=256)
torch.testing.assert_close(output.cpu(), source.softmax(1))
normalize_rows[(37,)](output, source.cuda(), 200, BLOCK=256)
torch.testing.assert_close(output.cpu(), torch.nn.functional.layer_norm(source, (200,)))

left, right = torch.randn(2, 256, 256).half()
product = torch.empty(256, 256, device="cuda")
multiply_matrices[lambda config: (256 // config["TILE"],) * 2](product, left.cuda(), right.cuda(), 256)
torch.testing.assert_close(product.cpu(), left.float() @ right.float(), atol=1e-3, rtol=1e-3)
print("ok")
