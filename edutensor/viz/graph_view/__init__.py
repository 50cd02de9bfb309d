"""`viz.graph`: from events to boxes, from boxes to a sequence of steps, and from that to marks."""

from edutensor.viz.graph_view.view import GraphView, graph

__all__ = ["GraphView", "graph"]
