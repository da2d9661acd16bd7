"""The anytime search: lanes that each improve a packing in their own way, run in rounds."""
