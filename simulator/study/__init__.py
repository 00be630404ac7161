"""From names and settings to arms. `plan` expands a `Study` into a grid, and builds an arm of each cell."""
