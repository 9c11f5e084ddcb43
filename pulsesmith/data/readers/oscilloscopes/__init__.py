"""The text and binary exports of oscilloscopes."""
