"""Speed and memory beside other frameworks. `docs/performance.md` gives the method."""
