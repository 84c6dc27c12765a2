"""Kernels as OpenCL C or CUDA. One emitter writes both, and a Dialect has the words that differ."""
