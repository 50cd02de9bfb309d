"""PyTorch's wider set of tensor functions, written in the core's ops, a file for each family.

They need no kernel of their own, so every device has them. `edutensor.on_demand` lists them, and
imports a file when one of its names is first used.
"""
