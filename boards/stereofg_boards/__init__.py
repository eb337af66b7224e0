"""Top levels and links for real boards, and the tools that build, flash and export."""
