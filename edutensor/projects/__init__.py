"""Four projects of about a week each. A student writes source files, and each stage has a check.

A project's package has its guide, its checks, and in `exercises/` the files that a student edits.
The repository has those files solved, and a wheel has them with the solutions cut out.
"""
