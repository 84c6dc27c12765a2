"""From GPU loops to kernels: the rules of nesting, the grid, memory, barriers and copies."""
