"""Shapes inside a box. Each corner is a pair of indices into (left, right, bottom, top)."""

Outline = tuple[tuple[int, int], ...]

_LEFT, _RIGHT, _BOTTOM, _TOP = range(4)

RECTANGLE: Outline = ((_LEFT, _BOTTOM), (_RIGHT, _BOTTOM), (_RIGHT, _TOP), (_LEFT, _TOP))
ARRIVING: Outline = ((_LEFT, _BOTTOM), (_RIGHT, _TOP), (_LEFT, _TOP))
"""What is still empty of a buffer that is being filled."""
LEAVING: Outline = ((_RIGHT, _BOTTOM), (_RIGHT, _TOP), (_LEFT, _TOP))
"""What has been copied out of a buffer that is being read."""
