"""Figures from detections and truth, and the one page that shows them."""
