"""The planner's hot loops. Each `.pxd` gives the C types of the `.py` beside it."""
