"""The command line. It holds no logic: each command calls operations and shows their answers."""
