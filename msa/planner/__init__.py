"""From a program and a target to a plan. Nothing here is shared with the verifier."""
