# Tile coding
_target_: valueq.Tile
tilings: 8
tiles: 8
low: null # null takes the bounds from the observation space
high: null
