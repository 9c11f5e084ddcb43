"""The detector presets."""
