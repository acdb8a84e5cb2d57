# Slice sampling of real variables.
kind: slice
width: 2
