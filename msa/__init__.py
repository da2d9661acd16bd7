"""Assign the buffers of a scheduled program to default and alternate memory."""
