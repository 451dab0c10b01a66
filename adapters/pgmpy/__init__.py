"""Models backed by pgmpy. Columns reach it as positions, and states as codes."""
