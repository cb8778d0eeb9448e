"""The twin of `../../chores`, for the chores whose cost depends on the language."""

from dataclasses import dataclass

import wharfie
from crunching import crunch


@dataclass
class Order:
    n: int
    pad: str = ""
    chore: str = ""
    times: int = 0


@wharfie.task
def work(ctx: wharfie.Context, order: Order) -> dict[str, int]:
    return {"n": order.n, "length": len(order.pad), "value": perform(ctx, order)}


def perform(ctx: wharfie.Context, order: Order) -> int:
    match order.chore:
        case "crunch":
            return crunch(order.times)
        case "state":
            return sum(2 * claim(ctx, f"{order.n}/{key}", order.n) for key in range(order.times // 2))
        case "call":
            reply = ctx.upstream("api").post("/greet", json={"name": str(order.n)}).json()
            return int(reply["greeting"] == f"Hello, {order.n}!")
    return 0


def claim(ctx: wharfie.Context, key: str, value: int) -> bool:
    was_free = ctx.state.get(key) is None
    ctx.state.set(key, value)
    return was_free
