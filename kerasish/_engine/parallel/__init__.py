"""Data parallelism inside a step: what ranks exchange so that together they compute what one process would."""
