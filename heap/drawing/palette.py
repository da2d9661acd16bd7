"""The one colour scheme: Okabe and Ito's, whose hues colour-blind readers can tell apart."""

BLUE = "#0072b2"
SKY = "#56b4e9"
ORANGE = "#e69f00"
VERMILLION = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"

INK = "#22272e"
SLATE = "#6b7683"
GREY = "#c8ced6"

SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILLION)


def tint(colour: str, share: float) -> str:
    """A colour mixed with a share of white."""
    return "#" + bytes(round(level + (255 - level) * share) for level in _levels(colour)).hex()


def shade(colour: str, share: float) -> str:
    """A colour mixed with a share of black."""
    return "#" + bytes(round(level * (1 - share)) for level in _levels(colour)).hex()


def ink_on(colour: str) -> str:
    """The colour of text that can be read on this one."""
    red, green, blue = _levels(colour)
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 135 else "#ffffff"


def _levels(colour: str) -> bytes:
    return bytes.fromhex(colour.removeprefix("#"))
