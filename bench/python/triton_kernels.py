"""Five Triton kernels, as people commonly write them."""

import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), column < width)


@triton.jit
def layer_norm(
    x: tl.tensor, scale: tl.tensor, bias: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr
) -> None:
    column = tl.arange(0, BLOCK)
    inside = column < width
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    result = normal * tl.load(scale + column, inside) + tl.load(bias + column, inside)
    tl.store(out + at, result, inside)


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: int, TILE: tl.constexpr, STEP: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows * n + inner[None, :], (rows < n) & (inner[None, :] < n), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < n) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(tl.float16), (rows < n) & (columns < n))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: int,
    HEAD: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Causal, with a running softmax. The length is a multiple of both tiles."""
    head = tl.program_id(1) * length * HEAD + tl.arange(0, HEAD)[None, :]
    rows = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    queries = tl.load(q + head + rows * HEAD)
    highest = tl.full((QUERIES,), -float("inf"), tl.float32)
    weight = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, HEAD), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * QUERIES, KEYS):
        keys = start + tl.arange(0, KEYS)
        scores = tl.dot(queries, tl.trans(tl.load(k + head + keys[:, None] * HEAD))) / HEAD**0.5
        scores = tl.where(keys[None, :] <= rows, scores, -1e6)
        raised = tl.maximum(highest, tl.max(scores, 1))
        powers, decay = tl.exp(scores - raised[:, None]), tl.exp(highest - raised)
        values = tl.load(v + head + keys[:, None] * HEAD)
        total = tl.dot(powers.to(tl.float16), values, total * decay[:, None])
        weight, highest = weight * decay + tl.sum(powers, 1), raised
    tl.store(out + head + rows * HEAD, (total / weight[:, None]).to(tl.float16))
