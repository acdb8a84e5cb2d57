# Seeds 0 to 99.
count: 100
