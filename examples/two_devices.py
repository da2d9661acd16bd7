"""Plan a small mixture-of-experts layer for two devices, then run it in real arenas.

Each device holds eight tokens and one expert. A ragged-all-to-all takes each token to its expert,
and a collective-permute swaps the two results while other work goes on.
"""

import numpy as np

import msa

TOKENS, WIDTH = 8, 64
ROW = 4 * WIDTH

b = msa.ProgramBuilder("experts", replicas=2)
tokens = b.parameter("tokens", size=TOKENS * ROW)
weights = b.parameter("weights", size=WIDTH * ROW)
routing = [b.parameter(name, size=16) for name in ("starts", "sent", "landings", "received")]

scaled = b.step("scaled", reads=[tokens], size=TOKENS * ROW, seconds=20e-6)
empty = b.step("empty", size=2 * TOKENS * ROW)
routed = b.ragged_all_to_all("routed", scaled, empty, *routing)
hidden = b.step("hidden", reads=[routed, weights], size=2 * TOKENS * ROW, seconds=2e-6)
theirs = b.collective_permute("theirs", hidden, pairs=[(0, 1), (1, 0)], asynchronous=True)
active = b.step("active", reads=[hidden], size=2 * TOKENS * ROW, seconds=2e-6)
result = b.step("result", reads=[active, b.wait(theirs)], size=2 * TOKENS * ROW)

target = msa.Target(alternate_bytes=28 << 10, default_bandwidth=1e9, link_bandwidth=1e9)
plan = msa.assign(b.build(outputs=[result]), target)

kernels = {
    "scaled": lambda tokens: tokens / 2,
    "empty": lambda: np.zeros((2 * TOKENS, WIDTH), np.float32),
    "hidden": lambda routed, weights: routed @ weights,
    "active": lambda hidden: np.maximum(hidden, 0),
    "result": lambda active, theirs: active + theirs,
}

rng = np.random.default_rng(0)
x = rng.standard_normal((2, TOKENS, WIDTH), np.float32)
w = rng.standard_normal((2, WIDTH, WIDTH), np.float32)
counts = np.array([[3, 5], [6, 2]])  # counts[d, e] of device d's tokens, in order, go to expert e
inputs = [
    {
        "tokens": x[d],
        "weights": w[d],
        "starts": [0, counts[d, 0]],
        "sent": counts[d],
        "landings": counts[:d].sum(axis=0),
        "received": counts[:, d],
    }
    for d in range(2)
]
replay = msa.replay(plan, inputs=inputs, kernels=kernels)

# The same layer in plain numpy.
h = np.zeros((2, 2 * TOKENS, WIDTH), np.float32)
h[0, :9] = np.concatenate([x[0, :3], x[1, :6]]) / 2 @ w[0]
h[1, :7] = np.concatenate([x[0, 3:], x[1, 6:]]) / 2 @ w[1]
from_arenas = [outputs["result"] for outputs in replay.outputs]
np.testing.assert_allclose(from_arenas, np.maximum(h, 0) + h[::-1], atol=1e-4)

print(plan, replay, msa.profile(plan), sep="\n\n")
print("\nThe arenas hold numpy's numbers on both devices.")
