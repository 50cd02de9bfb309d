"""edutensor beside its peers, in one run. `python -m tools.benchmarks --help` lists the parts."""
