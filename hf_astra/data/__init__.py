"""Users' files and datasets: readers, the schema of a task, splits and checks. Nothing here imports torch."""
