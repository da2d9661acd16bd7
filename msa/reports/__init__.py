"""Answers about a plan, as plain results that print, show in a notebook and give records."""
