"""What the core reports as it works, and the line that caused it. This imports nothing of ours."""
