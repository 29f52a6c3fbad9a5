"""The optical depth to reionization from 21 cm maps, and what the foreground cut costs."""
