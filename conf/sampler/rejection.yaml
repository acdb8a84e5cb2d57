# Independent draws: uniform proposals, kept by density.
kind: rejection
