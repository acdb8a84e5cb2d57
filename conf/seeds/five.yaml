# Seeds 0 to 4.
count: 5
