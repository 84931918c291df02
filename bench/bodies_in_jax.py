"""The operators of docs/examples/loop_bodies.hpp, as one would write them in JAX."""

from typing import Any

WORKLOADS = ["energy", "gaussian", "wave", "selective_scan", "delta_rule", "deposit"]


def squared_distances(x: Any, z: Any) -> Any:
    """Written out, since XLA fuses that better than a sum over an axis of 3."""
    return sum((x[:, None, axis] - z[None, :, axis]) ** 2 for axis in range(3))


def energy(x: Any, m: Any) -> Any:
    import jax

    depth = m * jax.lax.rsqrt(0.01 + squared_distances(x, x))
    return -m * jax.numpy.where(jax.numpy.eye(len(m), dtype=bool), 0, depth).sum(axis=1) / 2


def gaussian(x: Any, z: Any, w: Any) -> Any:
    import jax.numpy as jnp

    return (jnp.exp(-squared_distances(x, z)) * w).sum(axis=1)


def wave(start: Any, c: Any) -> Any:
    """Of its 2,000 steps, the gradient keeps every 40th, as Tenon's keeps about every 45th."""
    import jax

    def step(state: Any, _: None) -> Any:
        old, u = state
        padded = jax.numpy.pad(u, 1)
        around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        return (u, 2 * u - old + c * c * (around - 4 * u)), None

    def steps(state: Any, _: None) -> Any:
        return jax.lax.scan(step, state, length=40, unroll=2)[0], None

    return jax.lax.scan(jax.checkpoint(steps), (start, start), length=50)[0][1]


def selective_scan(x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    import jax

    def step(h: Any, inputs: Any) -> Any:
        x, dt, b, c = inputs
        h = jax.numpy.exp(dt * a.T) * h + (dt * x) * b[:, None]
        return h, c @ h

    return jax.lax.scan(step, jax.numpy.zeros_like(a.T), (x, dt, b, c))[1]


def delta_rule(*inputs: Any) -> Any:
    import jax

    def step(s: Any, inputs: Any) -> Any:
        q, k, v, decay, rate = inputs
        s = decay * s + k[:, None] * (rate * (v - decay * (k @ s)))
        return s, q @ s

    size = inputs[0].shape[-1]
    return jax.vmap(lambda *x: jax.lax.scan(step, jax.numpy.zeros((size, size)), x)[1])(*inputs)


def deposit(x: Any, y: Any, mass: Any) -> Any:
    import jax.numpy as jnp

    i, j = jnp.floor(x).astype(int), jnp.floor(y).astype(int)
    u, v = x - jnp.floor(x), y - jnp.floor(y)
    density = jnp.zeros((256, 256))
    for di in (0, 1):
        for dj in (0, 1):
            share = mass * (u if di else 1 - u) * (v if dj else 1 - v)
            density = density.at[(i + di) % 256, (j + dj) % 256].add(share)
    return density
