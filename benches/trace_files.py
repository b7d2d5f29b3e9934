"""Simulates PyTorch traces, laid out as Kineto writes them.

Each layer is two nested operators with shapes, a launch, a kernel and their flows. One in ten
launches a labelled collective. Real traces have more names, and many have Python stacks too.
"""

import random
from pathlib import Path

BASE_TIME = 1_711_964_646_000_000_000
KERNELS = [
    f"void simulated::tiled_gemm<{tile}, 64, float, Policy<3>>(Params<float>, int, long)"
    for tile in range(40)
]
COLLECTIVE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*, unsigned long, ncclWork*)"
LABELS = (
    ', "Collective name": "allreduce", "In msg nelems": 4096, "Out msg nelems": 4096, '
    '"Group size": 8, "dtype": "Float", "Process Group Name": "0"'
)


def microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


def span(category: str, name: str, lane: str, start: int, length: int, args: str) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {lane},\n'
        f'    "ts": {microseconds(start)}, "dur": {microseconds(length)},\n'
        f'    "args": {{\n      {args}\n    }}\n  }},\n'
    )


def flow(phase: str, number: int, lane: str, start: int) -> str:
    return (
        f'  {{\n    "ph": "{phase}", "id": {number}, {lane}, "ts": {microseconds(start)},\n'
        f'    "cat": "ac2g", "name": "ac2g"\n  }},\n'
    )


def layer(number: int, pid: int, rng: random.Random) -> str:
    host = f'"pid": {pid}, "tid": {pid}'
    gpu = '"pid": 0, "tid": 7'
    start = 4_458_676_000_000_000 + number * 100_000 + rng.randrange(5000)
    rows = 64 * rng.randrange(1, 30)
    events = []
    for depth, name in enumerate(["aten::linear", "aten::addmm"]):
        index = 2 * number + depth
        args = (
            f'"External id": {index},"Record function id": 0, "Sequence number": {number}, '
            f'"Input type": ["float", "float", "float"], '
            f'"Input Dims": [[{rows}, 1024], [4096, 1024], [4096]], "Ev Idx": {index}'
        )
        length = 60_000 - 20_000 * depth - rng.randrange(4000)
        events.append(span("cpu_op", name, host, start + 5000 * depth, length, args))
    link = f'"External id": {2 * number + 1}, "correlation": {number}'
    launch = start + 10_000 + rng.randrange(2000)
    events.append(
        span("cuda_runtime", "cudaLaunchKernel", host, launch, 6000, f'{link}, "cbid": 211')
    )
    events.append(flow("s", number, host, launch))
    is_collective = number % 10 == 0
    args = (
        f'{link}, "queued": 0, "device": 0, "context": 1, "stream": 7, '
        f'"registers per thread": 86, "shared memory": 32768, "blocks per SM": {rows / 108:.6f}, '
        f'"grid": [{rows}, 1, 1], "block": [128, 1, 1]{LABELS if is_collective else ""}'
    )
    name = COLLECTIVE if is_collective else rng.choice(KERNELS)
    events.append(span("kernel", name, gpu, launch + 9000, rng.randrange(2000, 80_000), args))
    events.append(flow("f", number, gpu, launch + 9000))
    return "".join(events)


def write(folder: Path, rank: int, ranks: int, size: int) -> None:
    """One rank's trace, of at least `size` bytes."""
    rng = random.Random(rank)
    pid = 4000 + rank
    with (folder / f"node{rank // 8}_{pid}.1.pt.trace.json").open("w") as file:
        written = file.write(
            f'{{\n  "deviceProperties": [{{"id": 0, "name": "Simulated GPU"}}],\n'
            f'  "distributedInfo": {{"rank": {rank}, "world_size": {ranks}}},\n  "traceEvents": [\n'
        )
        number = 0
        while written < size:
            number += 1
            written += file.write(layer(number, pid, rng))
        file.write(
            '  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0}\n'
            f'  ],\n  "baseTimeNanoseconds": {BASE_TIME}\n}}'
        )
