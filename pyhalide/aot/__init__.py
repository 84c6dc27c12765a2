"""Ahead-of-time compiling: a pipeline as C with the interface of a function that Halide built.

The statements come from the emitter in `codegen/c`. This package gives them names, replaces the
native engine's runtime, and writes what surrounds them.

| File | Job |
|---|---|
| `library` | what is to be compiled, as data |
| `source`, `header` | the two files; start here |
| `programs` | the statements: the pipeline's, and those that answer a bounds query |
| `entry`, `metadata` | the exported functions |
| `functions` | OpenMP loops, workspaces and failures, in place of the runtime's |
| `messages`, `externs` | error codes, printing, and calls of extern stages |
| `names`, `spelling`, `tidy` | identifiers, strings and expressions for people to read |
| `toolchain` | objects and archives |
| `c/` | the C that is the same for every pipeline |
"""
