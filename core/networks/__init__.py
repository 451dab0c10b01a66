"""Networks in and out: files, random networks and comparison of graphs."""
