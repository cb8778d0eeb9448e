"""Greets whoever a job names: `{"name": "Ada"}` gives `{"greeting": "Hello, Ada!"}`."""

from dataclasses import dataclass

import wharfie


@dataclass
class Person:
    name: str


# For state, further jobs or HTTP, take `ctx: wharfie.Context` as a first parameter.
@wharfie.task
def greet(person: Person) -> dict[str, str]:
    return {"greeting": f"Hello, {person.name}!"}
