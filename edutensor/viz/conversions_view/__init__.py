"""`viz.conversions`: each conversion's cards, above a table of their totals by line."""

from edutensor.viz.conversions_view.view import ConversionsView, conversions

__all__ = ["ConversionsView", "conversions"]
