"""Where tasks run. One file per kind."""
