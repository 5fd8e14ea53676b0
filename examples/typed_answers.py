"""An image in the prompt, and a pydantic model for structured output."""

from pydantic import BaseModel

from harness import Image, Session
from harness.testing import Simulator


class Picture(BaseModel):
    colour: str
    pixels: int


# One black pixel. Image.from_file(path) reads a real picture, and a tool can return one too.
dot = Image.from_bytes(bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b"))
with Simulator() as sim, Session("gpt-6.2-sol", **sim.connection) as session:
    sim.script('{"colour": "black", "pixels": 1}')
    print(repr(session.run(["Describe this.", dot], output=Picture).output))

# Prints:
# Picture(colour='black', pixels=1)
