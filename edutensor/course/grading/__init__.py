"""Marks a class's notebooks: each is run in order, in a sandbox, with the staff's checks.

`downloads` says whose files are whose, and `submissions` which lesson they answer. `marking` starts
`runner` in a `sandbox` for each, and `reports` writes the results.
"""
