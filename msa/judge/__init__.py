"""The clock and the verifier, which judge any plan, whoever made it."""
