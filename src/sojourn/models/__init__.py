"""One file per kind of model. Files whose names begin with `_` hold what several kinds share."""
