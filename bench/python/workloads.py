"""Prints each workload's name, a hash of its result, and the microseconds that a warm step takes.

    python workloads.py [--small] [--seconds S] [NAME ...]

Run it natively and under each checker: the hashes must be equal. `--small` suits the software GPU.
"""

import argparse
import hashlib
import time
from collections.abc import Callable
from typing import Any

import torch
import triton_kernels as kernels

Step = Callable[[], Any]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape).to(dtype).cuda()


def into_new(like: torch.Tensor, launch: Callable[[torch.Tensor], Any]) -> Step:
    def step() -> torch.Tensor:
        out = torch.empty_like(like)
        launch(out)
        return out

    return step


def add(size: int) -> Step:
    n = size * size + 5
    x, y = random(n), random(n)
    return into_new(x, lambda out: kernels.add[(-(-n // 1024),)](x, y, out, n, 1024))


def softmax(size: int) -> Step:
    x = random(size, size - 16)
    return into_new(x, lambda out: kernels.softmax[(size,)](x, out, size - 16, size, num_warps=8))


def layer_norm(size: int) -> Step:
    x, scale, bias = (random(*it, dtype=torch.half) for it in [(size, size), (size,), (size,)])
    launch = kernels.layer_norm[(size,)]
    return into_new(x, lambda out: launch(x, scale, bias, out, size, size, num_warps=8))


def matmul(size: int) -> Step:
    a, b = (random(size, size, dtype=torch.half) for _ in range(2))
    launch = kernels.matmul[(size // 128, size // 128)]
    return into_new(a, lambda out: launch(a, b, out, size, 128, 64, num_warps=8, num_stages=3))


def attention(size: int) -> Step:
    heads = size // 128
    q, k, v = (random(heads, size, 64, dtype=torch.half) for _ in range(3))
    launch = kernels.attention[(size // 128, heads)]
    return into_new(q, lambda out: launch(q, k, v, out, size, 64, 128, 64, num_warps=8))


def training(size: int) -> Step:
    """A compiled block of a network, its gradients, and AdamW."""
    nn, width = torch.nn, size // 4
    layers = [nn.LayerNorm(width), nn.Linear(width, size), nn.GELU(), nn.Linear(size, width)]
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    x, labels = random(2 * size, width), torch.randint(width, (2 * size,)).cuda()

    @torch.compile(options={"deterministic": True})
    def loss_of(x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            return nn.functional.cross_entropy(x + model(x), labels)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss_of(x).backward()
        optimizer.step()
        return layers[1].weight.detach()

    return step


def cupy(size: int) -> Step:
    """Heat flow: slices, a kernel of the user's, and reductions."""
    import cupy as cp

    start = cp.asarray(torch.rand(size, size).numpy())
    limit = cp.ElementwiseKernel("T x", "T y", "y = min(x, T(0.9))", "limit")

    def step() -> Any:
        grid = start.copy()
        around = start[:-2, 1:-1] + start[2:, 1:-1] + start[1:-1, :-2] + start[1:-1, 2:]
        grid[1:-1, 1:-1] = limit(0.25 * around)
        return grid - grid.mean(axis=0)

    return step


def seconds_for(step: Step, count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def main() -> None:
    known = {
        it.__name__: it for it in [add, softmax, layer_norm, matmul, attention, training, cupy]
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--seconds", type=float, default=0.1)
    parser.add_argument("names", nargs="*", default=list(known))
    options = parser.parse_args()
    for name in options.names:
        torch.manual_seed(0)
        step = known[name](128 if options.small else 4096)
        result = [step() for _ in range(3)][-1]
        on_host = result.cpu().numpy() if isinstance(result, torch.Tensor) else result.get()
        digest = hashlib.sha256(on_host.tobytes()).hexdigest()[:12]
        count = max(1, int(options.seconds / seconds_for(step, 1)))
        median = (
            sorted(seconds_for(step, count) for _ in range(3))[1]
            if count > 1
            else seconds_for(step, 1)
        )
        print(f"{name} {digest} {median * 1e6:.1f}", flush=True)


if __name__ == "__main__":
    main()
