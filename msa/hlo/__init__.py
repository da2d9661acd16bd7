"""HLO text to `Program`, and `Plan` to HLO text."""
