"""The planner's parts. docs/planner.md derives them."""
