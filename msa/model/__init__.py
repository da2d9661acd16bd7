"""The plain data that every stage passes to the next."""
