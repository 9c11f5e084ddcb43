"""The HLS emitter of each stage."""
