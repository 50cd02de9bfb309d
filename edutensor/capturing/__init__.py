"""A small compiler. `capture` keeps the launches of a call, rewrites them, and replays them.

Read `program`, then the passes (`dead_launches`, `fusion`, `buffers`), then `captured`.
`signature`, with `mentions`, `classes`, `known` and `watch`, decides whether a replay is right.
"""
