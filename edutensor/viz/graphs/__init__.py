"""The parts of `viz.graph`: from events to boxes, from boxes to a story, and from that to marks."""
