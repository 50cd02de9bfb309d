"""The ops, a file for each family. Every forward stands beside its derivative.

A function here whose first argument is a tensor is also a method: `Tensor` lists them.
"""
