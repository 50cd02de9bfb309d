"""Four projects of about a week each. A student writes source files, and each stage has a check.

A project's package has its guide, the files to start from, and the checks. It has no solutions.
"""
