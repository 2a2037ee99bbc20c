"""The `dpreduce` command."""
