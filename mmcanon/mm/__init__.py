"""All that imports the MM stack. Configs reach it through `type='mmcanon.X'`."""
