"""Models backed by pyAgrum. Columns reach it as `v<position>`, and states as codes."""
