"""What is on disk: checkpoints, and the folders of runs and exports."""
