"""The process of the `smdrepro` command, which checks a request and runs its notebooks."""
