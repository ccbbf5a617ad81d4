# Synthetic flow sizes for the examples: made up, not measured on any network.
# Most flows are a few packets, and most bytes are in the few large ones. The mean is 40,540 bytes.
# BYTES, and the percentage of flows that are at most that large; linear between points.
1000 0
4000 40
16000 75
64000 90
256000 97
1000000 100
