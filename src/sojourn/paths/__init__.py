"""The tile loop, and one watcher for each kind of random variable."""
