# Independent draws, as a function of standard normals.
kind: box_muller
