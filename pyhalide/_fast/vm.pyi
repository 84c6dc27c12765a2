ENTRY: int
KERNELS: dict[str, int]
