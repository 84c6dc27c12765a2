"""The `pyhalide` command. Its flags, exit statuses and JSON keys are public; this code is not.

| File | Job |
|---|---|
| `main`, `command` | the list of subcommands, errors and exit statuses; what a subcommand is |
| `run`, `check`, `fuzz`, `tune`, `profile`, `show`, `info` | one subcommand each |
| `fuzz_summary`, `tune_summary`, `workers` | what the two searches show, and where they run |
| `source` | the options that name a pipeline and its arguments, as data |
| `loading`, `scripts`, `binding` | from those options to a Pipeline with its inputs bound |
| `outputs`, `completing` | the outputs' sizes and buffers, and making up what was left out |
| `files`, `images`, `archives` | arrays on disk |
| `describing` | the table of a pipeline's arguments |
"""
